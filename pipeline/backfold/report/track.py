"""What `track` found, in words."""

import math
from collections.abc import Iterator

from backfold.report import wording as say
from backfold.report.shown_metric import ShownMetric
from backfold.stats.tracking.ranges import FEWEST_EVENTS, PARTS
from backfold.stats.tracking.reference import Reference
from backfold.store.track_summary import Correlation, Lead, StretchFacts, TrackSummary

_ANSWERS = {
    "within_range": "Within range: live results agree with the backtest.",
    "below_range": "Below range: live results are worse than the backtest foretold.",
    "above_range": "Above range: live results are better than the backtest foretold.",
    "too_few": "Too few rows to tell whether live results agree with the backtest.",
}


def track_lines(facts: TrackSummary) -> list[str]:
    lines = [f"{facts.name}. {_ANSWERS[facts.status]}"]
    if facts.status == "within_range" and all(map(_allows_no_lead, facts.stretches)):
        loss = "a gradual loss" if facts.correlation else "a loss"
        lines[0] += f" The range is too wide, though, to be sure of showing {loss} of skill."
    if facts.correlation:
        lines += ["", *_correlation(facts.correlation)]
    for one in facts.stretches:
        lines += ["", _heading(one, facts.cutoff), *(f"  {line}" for line in _findings(one))]
    notes = list(facts.notes)
    if facts.waiting:
        notes.append(f"Not scored, as the outcome is not known yet: {say.counted(facts.waiting, 'row')}.")
    return [say.printable(line) for line in lines + [""] * bool(notes) + notes]


def track_notes(
    reference: Reference, lacks_history: bool, lacks_earlier_labels: bool, unmatched: int
) -> Iterator[str]:
    facts, score = reference.run.facts, reference.measures[0]
    used = next((one for one in reference.measures if one.metric.name == facts.metric), score).baseline
    if facts.verdict != "skill":
        yield f"The backtest {say.VERDICT_WORDS[facts.verdict]}, so agreeing with it is no sign of skill."
    if any(one.name == facts.metric for one in facts.own_metrics):
        yield (
            f"The run's folder holds no code for the study's own metric, {facts.metric}, so "
            f"{_name(score.metric.name)} is tracked in its place, against a constant forecast."
        )
    elif facts.baseline and facts.baseline.is_model and used.key != facts.baseline.key:
        yield f"The run saved no model of {facts.baseline.label}, so {used.label} stands in."
    if unmatched:
        yield (
            f"Left out, as {used.label} has no forecast for them: {say.counted(unmatched, 'row')}. "
            "Check that the table has the values and the earlier rows that it reads."
        )
    if facts.trading and not reference.trades:
        yield "This model was saved without its trading rules. To track returns, run the study again."
    if lacks_history:
        yield "The first rows lack the history that the model needs, and are not judged. Add earlier rows."
    if lacks_earlier_labels:
        yield "The moving average lacks earlier labels at first, which weakens it. Add the earlier rows."
    if not facts.baselines:
        yield "The run saved no baselines, so the average of its tested rows stands in for them."
    if reference.run.chose and not reference.run.has_headline:
        yield "The run saved only the selected candidate's predictions, so selection flatters the range."


def _correlation(one: Correlation) -> Iterator[str]:
    title = "Rank correlation of forecasts with outcomes"
    if one.dropped_at:
        yield f"{title}: a sudden drop in the window from {say.moment(one.dropped_at)}, which has lasted."
        yield (
            f"  It fell from {say.number(one.before)} to {say.number(one.after)}. "
            "Check whether a feature or the label changed its meaning then."
        )
    else:
        yield f"{title}: no sudden drop that has lasted."
    latest = "undefined" if one.latest is None else say.number(one.latest)
    yield (
        f"  Over the latest window of {one.steps:,} time steps it is {latest}. In the backtest's later half "
        f"it was usually {say.number(one.usual)}, and never below {say.number(one.lowest)}."
    )
    if not one.dropped_at and one.latest is not None and one.latest < (one.lowest or -1):
        yield "  So it is low now, but no window fell sharply enough for the alarm."


def _heading(one: StretchFacts, cutoff: str) -> str:
    title = "Forecasts" if one.kind == "score" else "Trading"
    if not one.rows:
        return f"{title} since the cut-off, {say.moment(cutoff)}: none can be judged yet."
    size = say.counted(one.live.steps, "time step")
    size += f", {say.counted(one.rows, 'row')}" * (one.rows != one.live.steps)
    which = "since the cut-off" if one.stretch == "whole" else "in the latest stretch alone"
    return f"{title} {which}, {say.period(one.start, one.end)} ({size}): {one.status.replace('_', ' ')}."


def _findings(one: StretchFacts) -> Iterator[str]:
    if one.rows:
        earned = f" It returned {say.percent(one.total_return)} after costs." * (one.kind == "returns")
        yield f"Live: {_result(one, one.live)}.{earned}"
    yield f"Backtest: {_result(one, one.backtest)}."
    if one.low is None or one.high is None:
        yield _shortage(one)
        return
    yield f"The range for a stretch this long is from {_lead(one, one.low)} to {_lead(one, one.high)}."
    if _allows_no_lead(one):
        yield "That range is still so wide that a model with no lead at all could lie in it."
        if one.worst_part is not None and one.best_part is not None:
            worst, best = _lead(one, one.worst_part), _lead(one, one.best_part)
            yield f"The backtest itself, cut into {PARTS} parts, ran from {worst} to {best}."
    if one.status == "above_range":
        yield "Check that the new rows' features were known at their times."


def _allows_no_lead(one: StretchFacts) -> bool:
    return one.status == "within_range" and (one.low or 0) < 0 < (one.backtest.lead or 0)


def _shortage(one: StretchFacts) -> str:
    return {
        "backtest": "The backtest is too short, or its results too even, to foretell a range.",
        "steps": f"Telling a change from chance takes {one.fewest_steps:,} time steps, so check again after "
        f"{one.fewest_steps - one.live.steps:,} more.",
        "events": f"A range needs {FEWEST_EVENTS} rows outside the commonest class, spread over time.",
        "undefined": f"The lead in {_name(one.metric)} is undefined on these rows.",
    }[one.shortage or "undefined"]


def _result(one: StretchFacts, found: Lead) -> str:
    sign = -1 if one.metric.startswith("neg_") else 1
    own, other = (
        math.nan if value is None else sign * value for value in (found.score, found.baseline_score)
    )
    if _against_zero(one):
        return f"{_name(one.metric)} {say.number(own)}"
    shown = say.distinct_numbers(own, other)
    lead = "" if found.lead is None else f", which is {_lead(one, found.lead)}"
    return f"{_name(one.metric)} {shown[0]} against {shown[1]} for {one.baseline_label}{lead}"


def _lead(one: StretchFacts, lead: float) -> str:
    if _against_zero(one):
        return say.number(lead)
    if not one.relative:
        return f"{say.number(abs(lead))} {'better' if lead >= 0 else 'worse'}"
    change = math.expm1(min(-lead, 100))
    error = "squared error" if one.metric == "r2" else "error"
    size = say.percent(abs(change), 1 if abs(change) > 0.01 else 2)
    return f"{size} {'less' if lead >= 0 else 'more'} {error}"


def _against_zero(one: StretchFacts) -> bool:
    return one.baseline == "constant" and not one.relative and one.backtest.baseline_score == 0


def _name(metric: str) -> str:
    return ShownMetric(metric).label
