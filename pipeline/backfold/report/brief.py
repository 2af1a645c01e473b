"""The first lines of a report: what is predicted, how well, and how sure that is."""

from typing import Any, NamedTuple

from backfold.metrics.registry import TRADING_METRIC, metrics_named
from backfold.report import wording as say
from backfold.report.lead_interval import headline_lead, is_gain_uncertain
from backfold.report.shown_metric import ShownMetric
from backfold.stats.inference import LEVEL
from backfold.store.summary import BaselineFacts, Summary


class Line(NamedTuple):
    label: str
    text: str
    command: str = ""


def baseline_of(summary: Summary) -> float | None:
    """The strongest baseline's score, with the saved sign."""
    if summary.naive_baseline:
        return summary.naive_baseline.value
    baseline = summary.headline.baseline
    # Rounding leaves the R² of the mean a hair off 0.
    return round(baseline, 9) if baseline is not None and summary.metric == "r2" else baseline


def places_of(summary: Summary) -> int | None:
    return say.score_places(summary.headline, baseline_of(summary))


def baseline_name(summary: Summary) -> str:
    if summary.naive_baseline:
        return summary.naive_baseline.label
    if is_of_returns(summary):
        return "not trading"
    if any(one.baseline == "zero" for one in metrics_named(summary.metric)):
        return "a forecast with no skill"
    return "the best constant forecast"


def unbeaten_baseline(summary: Summary) -> BaselineFacts | None:
    """The model may beat the strongest, and fail against one whose errors differ more from its own."""
    unbeaten = (one for one in summary.baselines if one.lead is not None and (one.p_value or 0) >= LEVEL)
    return next(unbeaten, None)


def is_of_returns(summary: Summary) -> bool:
    own = {one.name: one.response_method == "net_returns" for one in summary.own_metrics}
    return own.get(summary.metric) or any(one.needs_trading for one in metrics_named(summary.metric))


def prediction(summary: Summary) -> Line:
    given, data = summary.study["data"], summary.data
    text = say.capital(subject(given))
    if data.entities > 1 and (entity := given.get("entity")):
        columns = " and ".join(map(say.quoted, entity if isinstance(entity, list) else [entity]))
        text += f", for each {columns} ({data.entities:,} in all)"
    rows = "before the sealed period" if summary.sealed else "with a known outcome"
    text += f". The rows {rows} run {say.extent(data.start, data.end)}"
    # Entities on clocks of their own have longer steps than the table's.
    one_clock = 2 * (data.labelled + data.unlabelled) > data.steps * data.entities
    if data.usual_step and one_clock and isinstance(horizon := given.get("horizon"), int) and horizon:
        text += f", and time steps are usually {data.usual_step} apart"
    return Line("What is predicted", f"{text}.")


def subject(data: dict[str, Any]) -> str:
    horizon = data.get("horizon")
    if not (label := data.get("label")):
        target = say.quoted(data["target"])
        if horizon is None:
            return f"{target}, which becomes known at the time in {say.quoted(data.get('label_end'))}"
        if not horizon:
            return f"{target} at the very time of each forecast, not later"
        return f"{target}, which becomes known {say.span(horizon)} after each forecast"
    column, ahead = say.quoted(label["column"]), say.span(horizon)
    relative = ", relative to its peers" * bool(label.get("relative_to"))
    if label.get("side"):
        return f"whether the bet in {say.quoted(label['side'])} wins on {column} within {ahead}"
    threshold = label.get("threshold", 0)
    rises = f"gains more than {100 * threshold:g}%" if threshold else "rises"
    return {
        "forward_value": f"{column}, {ahead} ahead",
        "forward_return": f"the return of {column} over the next {ahead}{relative}",
        "direction": f"whether {column} {rises} over the next {ahead}{relative}",
        "event": f"whether {column} exceeds {threshold:g} within the next {ahead}",
        "triple_barrier": f"whether {column} first reaches a set gain, a set loss or neither, within {ahead}",
    }[label["kind"]]


def performance(summary: Summary) -> Line:
    metric, places, value = ShownMetric(summary.metric), places_of(summary), summary.headline.value
    if value is None:
        return Line("How well", f"There is no {metric.label} to report. The reasons below say why.")
    shown = say.number(metric.values(value), places)
    unseen = "entities" if say.is_by_entity(summary.scheme) else "rows"
    text = f"On {unseen} that it was not trained on, the model's {metric.label} is {shown}"
    if (baseline := baseline_of(summary)) is not None:
        if (naive := summary.naive_baseline) and naive.score is not None:
            value = naive.score
            if (shared := say.number(metric.values(value), places)) != shown:
                text += f". On the {naive.rows:,} rows that the baseline also forecasts, it is {shared}"
        name = baseline_name(summary)
        name += " (the same answer for every row)" * name.endswith("constant forecast")
        text += f", against {say.baseline_number(metric.values(baseline), places)} for {name}"
        if metric.is_error and max(value, baseline) < 0 and abs(change := value / baseline - 1) >= 0.01:
            size = "almost 100%" if change < -0.995 else say.percent(abs(change), 0)
            text += f": {size} {'less' if change < 0 else 'more'} error"
    text += f". {metric.explanation}"
    trading = summary.trading
    if trading and trading.headline.value is not None and summary.metric != TRADING_METRIC:
        sharpe = say.number(trading.headline.value, say.places_for(trading.headline))
        costs = "after" if trading.cost_bps else "with no"
        annual = "annual " * bool(trading.periods_per_year)
        text += f" Traded {costs} costs, its {annual}Sharpe ratio (return per unit of risk) is {sharpe}."
    return Line("How well", text)


def certainty(summary: Summary) -> Line:
    headline = summary.headline
    if summary.verdict == "leak_suspected":
        text = (
            "The score cannot be trusted. The model seems to use information that would not be known when "
            "a real forecast is made, which is called a leak."
        )
    elif headline.value is None or headline.low is None:
        text = "There is too little to go on: chance could not be measured."
    else:
        text = f"{_about_luck(summary)} {_about_interval(summary)}"
    if headline.value is not None and (count := headline.unscored_periods):
        text += f" {count:,} of {say.counted(headline.periods, 'period')} could not be scored."
    return Line("How sure", text)


def _about_luck(summary: Summary) -> str:
    """With the verdict's own p-value, which no other on the page is."""
    p_value = f"{say.p_text(summary.p_value)} over all tests{' and candidates' * (summary.trials > 1)}"
    baseline = baseline_of(summary)
    if summary.verdict == "skill":
        return (
            "Luck is an unlikely cause: with no skill, the chance of a result this good is "
            f"{say.chance(summary.p_value)} ({p_value})."
        )
    rule = f"{p_value}; skill needs less than {LEVEL:g}"
    naive = summary.naive_baseline
    lead = naive.lead if naive else None if baseline is None else (summary.headline.value or 0) - baseline
    if lead is not None and lead <= 0:
        return f"The model is not ahead, so it shows no skill ({rule})."
    return f"Not sure enough: the model's lead could be luck ({rule})."


def _about_interval(summary: Summary) -> str:
    """The interval and the verdict can fall on different sides of the baseline, and then it says why."""
    metric = ShownMetric(summary.metric)
    if (lead := headline_lead(summary)) is None:
        ends = say.interval(metric.score(summary.headline), places_of(summary))
        doubt = ", so the gain is uncertain" * is_gain_uncertain(summary)
        return f"Its true {metric.label} is likely to be {ends} (95% interval){doubt}."
    if lead.low == 0 == lead.high:
        return "It scores just as the baseline does, in every period."
    text = f"true {lead.subject(metric)} is likely to be {lead.words()} than the baseline's (95% interval)."
    if is_gain_uncertain(summary):
        why = "The interval asks for more evidence than the test of skill does."
        if summary.headline.test == "correlation" and not summary.naive_baseline:
            why = "Skill here means that the forecasts follow the outcomes, which shows sooner than a gain."
        return f"But the gain is uncertain: its {text} {why}"
    if summary.verdict != "skill" and lead.is_positive:
        return f"Taken alone, its {text} But skill has to pass every test below, and one fails."
    return f"Its {text}"
