"""What a run found, in the words that the page, the terminal and the Markdown all use."""

from dataclasses import replace

from backfold.report import brief
from backfold.report import wording as say
from backfold.report.brief import baseline_of
from backfold.report.lead_interval import headline_lead, is_gain_uncertain
from backfold.report.next_step import next_step
from backfold.report.sections import CARDS, SCORES, Tone
from backfold.report.shown_metric import ShownMetric
from backfold.store.summary import DataFacts, Summary

_VERDICTS: dict[str, tuple[str, Tone]] = {
    "skill": ("The model shows skill", "good"),
    "no_evidence": ("No evidence of skill", "neutral"),
    "leak_suspected": ("A leak is suspected", "bad"),
}
_MOST_LEAKS = 2


class Story:
    """Its scores are as people read them: an error is above 0."""

    reasons_title = "The evidence, test by test"

    def __init__(self, summary: Summary, folder: str = "RUN_FOLDER") -> None:
        metric, places = ShownMetric(summary.metric), brief.places_of(summary)
        self.name, self.reasons = summary.name, _reasons(summary)
        self.leaking = summary.verdict == "leak_suspected"
        self.verdict = _title(summary)
        self.tone: Tone = "warn" if _reservation(summary) else _VERDICTS[summary.verdict][1]
        self.brief = [
            brief.prediction(summary),
            brief.performance(summary),
            brief.certainty(summary),
            next_step(summary, folder),
        ]
        self.scope = _how_tested(summary)
        self.metric, self.direction = metric.label, say.capital(metric.direction)
        self.scores = [
            replace(row, score=metric.score(row.score), places=places) for row in SCORES.collect(summary)
        ]
        """The honest one is first."""
        self.baseline = metric.values(baseline_of(summary))
        self.baseline_text = ""
        if self.baseline is not None:
            shown = say.baseline_number(self.baseline, places)
            self.baseline_text = f"The baseline to beat, {brief.baseline_name(summary)}, scores {shown}."
            self.baseline_text += _about_overlap(summary)
        self.cards = CARDS.collect(summary)
        self.notes = _notes(summary)


def _reasons(summary: Summary) -> list[str]:
    """The leaks come first. One mistake can give dozens of them, which would bury the rest."""
    leaks = sum(finding.severity == "leak" for finding in summary.audit)
    if leaks <= _MOST_LEAKS + 1:
        return summary.reasons
    rest = f"The leak audit's table in the report has {leaks - _MOST_LEAKS:,} more such findings."
    return [*summary.reasons[:_MOST_LEAKS], rest, *summary.reasons[leaks:]]


def _about_overlap(summary: Summary) -> str:
    """Where the score's own interval, drawn beside the baseline, suggests another answer than the lead's."""
    low, baseline, lead = summary.headline.low, baseline_of(summary), headline_lead(summary)
    if low is None or baseline is None or lead is None or (low > baseline) == lead.is_positive:
        return ""
    if lead.is_positive:
        return (
            " The honest score's interval reaches it, but the two scores rise and fall together, "
            "so the lead is surer than either."
        )
    return " That score is uncertain too, so the lead is less sure than the honest score's interval suggests."


def _reservation(summary: Summary) -> str:
    """Decay at the alarm's stricter level, since one steady model in twenty shows it at the usual one."""
    if summary.verdict == "skill" and summary.decay_test.alarm:
        return ", but it has faded"
    return ", but the gain is uncertain" * is_gain_uncertain(summary)


def _title(summary: Summary) -> str:
    title, baseline = _VERDICTS[summary.verdict][0], summary.baseline
    if baseline and baseline.lead is not None and summary.verdict != "leak_suspected":
        if (unbeaten := brief.unbeaten_baseline(summary)) and unbeaten.key != "constant":
            return f"{'Not clearly' if (unbeaten.lead or 0) > 0 else 'No'} better than {unbeaten.label}"
        baseline = unbeaten or baseline
        traded = baseline.key == "constant" and brief.is_of_returns(summary)
        title += f" against {'not trading' if traded else baseline.label}"
    return title + _reservation(summary)


def _how_tested(summary: Summary) -> str:
    how = "trained on other periods, earlier and later"
    if say.is_by_entity(summary.scheme):
        how = "trained on other entities"
    elif say.is_forward(summary.scheme):
        how = "trained on earlier rows only"
    scope = scope_of(summary.data, summary.scheme, summary.splits, summary.paths, summary.selectable)
    paths = " A path is one whole backtest, and scores are the mean of the paths." * (summary.paths > 1)
    return (
        f"{scope} Each split tests some rows with a model {how}.{paths} "
        "A candidate is a model with one choice of settings."
    )


def scope_of(data: DataFacts, scheme: str, splits: int, paths: int, candidates: int) -> str:
    entities = f" of {data.entities:,} entities" * (data.entities > 1)
    return (
        f"{say.counted(data.labelled, 'labelled row')}{entities} {say.extent(data.start, data.end)}. "
        f"{say.capital(say.scheme_title(scheme))}: {say.counted(splits, 'split')}"
        f"{f', {paths:,} paths' * (paths > 1)}, {say.counted(candidates, 'candidate')}."
    )


def _notes(summary: Summary) -> list[str]:
    notes = [finding.text for finding in summary.audit if finding.severity == "warning"]
    if count := summary.headline.unscored_periods:
        notes.append(
            f"{count:,} of {say.counted(summary.headline.periods, 'period')} had no score: "
            f"{ShownMetric(summary.metric).label} is undefined there, as it can be where the outcomes or the "
            "forecasts do not vary. Each score above pools the rows of the periods that it covers."
        )
    return notes + (summary.history.changes if summary.history else []) + summary.notes
