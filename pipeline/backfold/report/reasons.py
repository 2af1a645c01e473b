"""The verdict's reasons and a run's notes, in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np

from backfold.audit.findings import Finding, joined
from backfold.report.baselines import label_of
from backfold.report.shown_metric import ShownMetric
from backfold.report.trials import about_trials
from backfold.report.wording import baseline_number, number, p_text, places_for, score_places
from backfold.stats.baselines.comparing import Comparison, Standing
from backfold.stats.chronology import Decay
from backfold.stats.evidence import Evidence
from backfold.stats.inference import LEVEL
from backfold.stats.verdict import Judgement
from backfold.store.summary import FitMethod, Score, TradingFacts


def reasons(
    judged: Judgement,
    findings: Sequence[Finding],
    decay: Decay,
    standing: Standing | None,
    traded: Standing | None,
    trading: TradingFacts | None,
    by_entity: bool = False,
) -> Iterator[str]:
    """`traded` is the headline's Sharpe ratio, with trading."""
    yield from (finding.text for finding in findings if finding.severity == "leak")
    if by_entity and (obstacle := _about_few_entities(judged.headline)):
        yield obstacle
    else:
        yield from (
            _about_baselines(standing) if standing and standing.counted else _about_skill(judged.headline)
        )
    yield from about_trials(judged)
    if (p_value := judged.persistence_p_value) is not None:
        yield _about_persistence(judged, p_value)
    yield from (f"Against {test.against}, {p_text(test.p_value)}." for test in judged.further)
    if traded and traded is not standing:
        yield _about_trading(traded, doubted=bool(judged.persistent))
    if trading and not trading.cost_bps:
        yield _about_zero_costs(trading)
    if decay.found:
        course = "slid over time" if decay.shape == "slide" else "dropped suddenly"
        rival = label_of(standing, standing.strongest.planned) if standing else "a constant forecast"
        lost = f"falling behind {rival}"
        if judged.verdict != "skill":
            lost = f"losing ground to {rival}"
        elif decay.lost:
            lost = (
                f"losing {'all' if decay.lost >= 1 else f'{decay.lost:.0%}'} of its earlier lead over {rival}"
            )
        yield f"The score has {course}, {lost} ({p_text(decay.p_value or 0)})."


def no_choice_note(metric: str) -> str:
    return (
        f"{metric} is undefined on every split, so the first candidate was taken. To choose "
        "among them, lengthen the test windows, or put first a metric that one row can give, "
        "such as mse or accuracy."
    )


def fallback_notes(methods: Sequence[FitMethod], splits: int) -> list[str]:
    """A sentence for each fast path that left fits to clone-and-fit."""
    return [
        f"For {method.model}, the fast path `{method.way}` left {sum(one.fits for one in causes):,} of "
        f"{method.candidates * splits:,} fits to clone-and-fit, {'most often ' * (len(causes) > 1)}"
        f"because {causes[0].cause.rstrip('.')}. That costs only time."
        for method in methods
        if (causes := method.fallbacks)
    ]


def _about_few_entities(evidence: Evidence | None) -> str | None:
    if evidence is None:
        return (
            "No split has a second entity to choose a candidate by. Lower `splits`, or add the nested check."
        )
    if np.isfinite(evidence.lead.value) and not np.isfinite(evidence.lead.error):
        return (
            "Too few entities were scored to measure chance, so nothing can be shown. "
            "It takes eight or more, with no one or two of them holding most of the rows."
        )
    return None


def _about_zero_costs(trading: TradingFacts) -> str:
    figures, effect = trading.tear_sheet.strategy if trading.tear_sheet else {}, ""
    if (figures.get("total_return") or 0) < 0:
        effect = " The strategy loses money even so."
    elif even := figures.get("break_even_bps"):
        effect = (
            f" The average profit would vanish at {number(even)} bp of the amount traded"
            f"{', borrowing included' * bool(trading.borrow_bps)}."
        )
    return f"Trading costs are 0, so every return is overstated.{effect} Set `trading.cost_bps`."


def _about_trading(standing: Standing, doubted: bool) -> str:
    traded = standing.evidence.doubted() if doubted else standing.evidence
    if not np.isfinite(traded.score.value):
        return "The traded returns do not vary, so they have no Sharpe ratio."
    places = places_for(Score(**traded.interval()))
    rivals = "".join(
        f", and above the {number(one.trace.value, places)} of {label_of(standing, one.planned)}"
        for one in standing.counted
    )
    wider = " The 95% interval asks for more evidence than this test does, and reaches down to 0."
    return (
        f"Traded after costs, the Sharpe ratio is {number(traded.score.value, places)}, which "
        f"{'is' if traded.p_value < LEVEL else 'is not'} clearly above 0, with and without "
        f"the market's own moves{rivals} ({p_text(traded.p_value)})."
    ) + wider * (traded.p_value < LEVEL and traded.interval()["low"] <= 0)


def _about_baselines(standing: Standing) -> list[str]:
    """The strongest first. The constant comes up only if it is that, or if the model fails against it."""
    evidence, strongest = standing.evidence, standing.strongest
    if not np.isfinite(evidence.lead.value + evidence.lead.error):
        return _about_skill(evidence)
    metric, places = ShownMetric(evidence.metric.name), _places(evidence, strongest.trace.value)
    sentences = [_about_lead(standing, strongest, places)] if strongest.paths else []
    others = [one for one in standing.counted if one is not strongest]
    beaten = [one for one in others if one.test.p_value < LEVEL]
    if unbeaten := [one for one in others if one.test.p_value >= LEVEL]:
        rivals = [
            f"{label_of(standing, one.planned)} ({baseline_number(metric.values(one.trace.value), places)})"
            for one in unbeaten
        ]
        sentences.append(f"It is not clearly better than {', or than '.join(rivals)}.")
    if any(
        one.hindsight is not None and one.trace.value < one.score.value <= one.hindsight for one in unbeaten
    ):
        sentences.append("Knowing each entity's level, and no more, would score as well.")
    if not strongest.paths or evidence.constant_p_value >= LEVEL:
        sentences += _about_skill(evidence, strongest.trace.value)
    elif evidence.hedged and evidence.hedged.p_value >= LEVEL:
        sentences.append(
            f"With the market hedged out, the profit could be chance ({p_text(evidence.hedged.p_value)})."
        )
    else:
        beaten.append(standing.constant)
    # A test that is one-sided, or of a correlation, can pass while the lead's interval holds 0.
    clear = [label_of(standing, one.planned) for one in beaten if one.is_clear]
    if clear:
        verb = "also beats" if strongest.test.p_value < LEVEL and not unbeaten else "does beat"
        sentences.append(f"It {verb} {joined(clear, 8)}.")
    if unclear := [name for one in beaten if (name := label_of(standing, one.planned)) not in clear]:
        sentences.append(f"It passes the test against {joined(unclear, 8)}, by an uncertain margin.")
    return sentences


def _places(evidence: Evidence, baseline: float | None) -> int | None:
    return score_places(
        Score(**evidence.interval()), evidence.constant.value if baseline is None else baseline
    )


def _about_lead(standing: Standing, comparison: Comparison, places: int | None) -> str:
    metric = ShownMetric(comparison.metric.name)
    score = number(metric.values(comparison.score.value), places)
    baseline = baseline_number(metric.values(comparison.trace.value), places)
    rows, rival = len(comparison.model_paths.index), label_of(standing, comparison.planned)
    where = "Out of sample"
    if comparison.model_paths is not standing.constant.model_paths:
        where = f"On the {rows:,} test rows that have an earlier label"
    opening = f"{where}, {metric.label} is {score}, against {baseline} for {rival}"
    if not comparison.lead.value > 0:
        return f"{opening}: the model adds nothing to that."
    if comparison.hindsight is not None and comparison.score.value <= comparison.hindsight:
        return f"{opening}: a lead that knowing each entity's level would give, and no more."
    meaning = "luck does not explain" if comparison.test.p_value < LEVEL else "luck could explain"
    return f"{opening}: a lead that {meaning} ({p_text(comparison.test.p_value)})."


def _about_persistence(judged: Judgement, p_value: float) -> str:
    first, *others = judged.persistent
    cause = (
        f"{first!r}{f' (and {len(others)} more)' * bool(others)} drifts slowly along with the target, "
        "so training on later rows can inflate the score."
    )
    if judged.forward:
        outcome = "also shows skill" if p_value < LEVEL else "does not show skill"
        return f"{cause} Walk-forward, which never does that, {outcome} ({p_text(p_value)})."
    outcome = "holds" if p_value < LEVEL else "does not hold"
    advice = "The walk_forward check is a surer test."
    return f"{cause} With the error doubled, skill {outcome} ({p_text(p_value)}). {advice}"


def _digits(value: float, count: int) -> str:
    """So many significant ones, with 120 in place of 1.2e+02."""
    return f"{float(f'{value:.{count}g}'):g}"


def _about_skill(evidence: Evidence | None, strongest: float | None = None) -> list[str]:
    """Against a constant. `strongest` is the strongest baseline's score, if that is another."""
    if evidence is None:
        return [
            "No test rows are left once a candidate is chosen without them. Add splits, or the nested check."
        ]
    metric, lead, test = ShownMetric(evidence.metric.name), evidence.lead, evidence.test
    if not np.isfinite(lead.value):
        return [f"{metric.title} is undefined on these test rows, so nothing can be shown."]
    if not np.isfinite(lead.error):
        return ["The test rows span too few labels' lengths to measure chance, so nothing can be shown."]
    by_chance = not evidence.by_correlation
    rival = "the best constant forecast" if by_chance else "always predicting the training rows' average"
    if evidence.metric.baseline == "zero":
        rival = "not trading" if evidence.metric.needs_trading else "a forecast with no skill"
    places = _places(evidence, strongest)
    score = number(metric.values(evidence.score.value), places)
    baseline = evidence.constant.value if evidence.training_baseline is None else evidence.training_baseline
    against = baseline_number(metric.values(round(baseline, 9)), places)
    standing = f"Out of sample, {metric.label} is {score}, against {against} for {rival}"
    meaning = "luck does not explain" if test.p_value < LEVEL else "luck could explain"
    if not np.isfinite(test.value):
        return [f"{standing}.", "The forecasts do not vary, so they say nothing about the outcomes."]
    if by_chance:
        reasons = [
            f"{standing}: a lead that {meaning} ({p_text(test.p_value)})."
            if lead.value > 0
            else f"{standing}."
        ]
    else:
        link = f"The forecasts' correlation with the outcomes is {np.tanh(test.value):.2g}"
        reasons = [
            f"{standing}.",
            f"{link}, which {meaning} ({p_text(test.p_value)})." if test.value > 0 else f"{link}.",
        ]
    if test.p_value < LEVEL and lead.value <= 0:
        reasons.append("But the score is no better than that average's.")
    elif test.p_value < LEVEL and not evidence.ahead:
        reasons.append(
            "But a constant forecast does at least as well: "
            f"the best scores {baseline_number(metric.values(round(evidence.constant.value, 9)), places)}."
        )
    elif test.p_value < LEVEL and evidence.correlation and evidence.correlation.p_value >= LEVEL:
        reasons.append(
            f"But the forecasts do not clearly follow the outcomes ({p_text(evidence.correlation.p_value)}), "
            "so the lead may come from the metric's other columns alone."
        )
    elif test.p_value < LEVEL and evidence.hedged and evidence.hedged.p_value >= LEVEL:
        reasons.append(
            f"But with the market hedged out, the profit could be chance ({p_text(evidence.hedged.p_value)})."
        )
    elif test.p_value < LEVEL and evidence.gain_interval()["low"] <= 0:
        reasons.append("The gain is uncertain, though: its 95% interval reaches down to none.")
    elif test.p_value >= LEVEL and evidence.constant.value < evidence.metric.bounds[1]:
        effect, least = "lead" if by_chance else "correlation", _digits(evidence.detectable, 2)
        reasons.append(f"With this much data, a real {effect} of less than {least} could well be missed.")
    return reasons
