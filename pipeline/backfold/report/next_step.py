"""What to do after a run: the first thing that stands between its model and use."""

from backfold.metrics.registry import metrics_named
from backfold.report import wording as say
from backfold.report.brief import Line, baseline_of, is_of_returns, unbeaten_baseline
from backfold.report.lead_interval import is_gain_uncertain
from backfold.report.shown_metric import ShownMetric
from backfold.stats.inference import LEVEL
from backfold.store.summary import Summary

_REPEATING = ("last_value", "seasonal", "moving_average", "entity_mean")


def next_step(summary: Summary, folder: str) -> Line:
    """`folder` is the run's, as a shell takes it."""
    if summary.verdict != "skill":
        return Line("What to do next", _without_skill(summary))
    if obstacle := _obstacle(summary):
        return Line("What to do next", obstacle)
    text, command = _with_skill(summary, folder)
    if is_gain_uncertain(summary):
        text = f"Do not count on a gain over the baseline yet. {text}"
    if any(finding.severity == "warning" for finding in summary.audit):
        text = f"Read the leak audit's warnings below first. {text}"
    return Line("What to do next", text, command)


def _without_skill(summary: Summary) -> str:
    if summary.verdict == "leak_suspected":
        return "Do not use this model. Fix the leak as the finding below says, and run the study again."
    if summary.headline.value is None or summary.headline.low is None:
        return "Do not rely on this model yet. Add data, or change `split` so that more rows are tested."
    if any(baseline_of(summary) == one.bounds[1] for one in metrics_named(summary.metric)):
        other = "mae" if summary.data.task == "regression" else "balanced_accuracy"
        return (
            f"No model can beat a baseline whose {ShownMetric(summary.metric).label} is perfect. Put "
            f"another metric first in `metrics`, such as `{other}`, and run the study again."
        )
    use = "trade on" if summary.trading else "rely on"
    if (rival := unbeaten_baseline(summary)) and rival.name in _REPEATING and not is_of_returns(summary):
        return (
            f"Do not {use} this model: {rival.label} is a simpler forecast, and was not clearly beaten. "
            "Give the model that value as a feature if it lacks it, and run the study again."
        )
    return (
        f"Do not {use} this model. Look for better features or more data, and run the study again. "
        "Trying more settings seldom helps, since the verdict allows for every one that is tried."
    )


def _obstacle(summary: Summary) -> str | None:
    sealed, trading = summary.sealed, summary.trading
    if sealed and sealed.opened and not _passes(sealed.p_value):
        return (
            "Do not rely on this model yet: the sealed period did not "
            "confirm its skill. Test it again when there are new rows."
        )
    if summary.decay:
        return (
            "Do not expect this score from now on, since the model did worse in later periods. Find out what "
            "changed in the data, or set `data.half_life` to favour recent rows, and run the study again."
        )
    if trading and not trading.cost_bps:
        return "Set `trading.cost_bps` to what a trade costs you, and run the study again before you trade."
    if trading and not _passes(trading.headline.p_value):
        return (
            "Do not trade on it yet: the forecasts show skill, but the trades made from them do not. "
            "Try other `trading` rules, such as a longer `hold`, and run the study again."
        )
    return None


def _with_skill(summary: Summary, folder: str) -> tuple[str, str]:
    from_file = "path" in summary.study["data"]
    if summary.sealed and not summary.sealed.opened:
        seen = "Earlier runs saw the sealed rows, so only newer ones can give a fresh test. "
        return (
            seen * summary.seal_was_seen
            + "Once you have stopped changing the study, test it once on the sealed period:",
            f"backfold run STUDY --out {folder} --open-sealed"
            if from_file
            else "study.run(open_sealed=True)",
        )
    if summary.study.get("deploy") is False:
        return "Set `deploy: true` and run the study again, to save a model that forecasts new rows.", ""
    if from_file and not summary.model:
        return "Put the selected candidate to use, and run the study again as new rows come.", ""
    # In Python, a run that saved no model fits one when it is asked to.
    if say.is_by_entity(summary.scheme):
        return (
            "The test shows how the model does on a new entity, and not how it will do at a later time. "
            "To use it, give `predict` the rows of new entities.",
            f"backfold predict {folder} TABLE --trust --out predictions.csv"
            if from_file
            else "result.predict(table)",
        )
    return (
        "To forecast, give `predict` the study's table, brought up to date. Once the outcomes are known, "
        "`track` says whether the skill holds.",
        f"backfold predict {folder} TABLE --trust --forecasts --out forecasts.csv"
        if from_file
        else "result.predict(table)",
    )


def _passes(p_value: float | None) -> bool:
    return p_value is not None and p_value < LEVEL
