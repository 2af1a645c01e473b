"""Holds a model against its baselines, on the same rows, and decides which of them count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from backfold.metrics.metric import WHOLE, Metric
from backfold.metrics.outcomes import PROBABILITIES
from backfold.stats.baselines.choosing import CONSTANT, PlannedBaseline
from backfold.stats.baselines.naive import POSITIONS
from backfold.stats.baselines.naive_paths import NaivePaths
from backfold.stats.evidence import (
    Evidence,
    Trace,
    correlation_test,
    design_degrees,
    estimate_on,
    trace_of,
    weigh,
)
from backfold.stats.inference import LEVEL, Estimate
from backfold.stats.paths import Paths

# Several baselines are tried, and one that counts by luck would cost a weak signal its verdict.
STRICT_LEVEL = 0.0001
# A model whose signals or returns correlate so well with a baseline's all but repeats it.
REPEATS = 0.8
_ROUNDING = 1e-9

BaselinePaths = Callable[[PlannedBaseline, Paths, Metric], Paths]
"""A baseline's forecasts for the rows of a model's paths."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model and a baseline that counts, on the rows that both forecast."""

    planned: PlannedBaseline
    metric: Metric
    paths: Paths | None
    """The baseline's; None for the constant."""
    trace: Trace
    model_paths: Paths
    model: Trace
    score: Estimate
    """The model's."""
    lead: Estimate
    test: Estimate
    hindsight: float | None = None
    """For the entities' means: the score of those of the test rows, which the model must pass too."""
    log_ratio: Estimate | None = None
    """Of the baseline's loss to the model's, where that is what `test` tests."""

    @property
    def is_clear(self) -> bool:
        """Whether the lead's interval, on the scale of its test, lies above 0."""
        return (self.log_ratio or self.lead).interval()["low"] > 0

    @property
    def degrees(self) -> int:
        return design_degrees(self.model_paths, self.metric)

    @property
    def shares(self) -> np.ndarray:
        return self.model_paths.outcomes(0).shares(self.model_paths.periods)


@dataclass(frozen=True, eq=False)
class Uncounted:
    planned: PlannedBaseline
    paths: Paths
    value: float
    reason: Literal["not_at_hand", "weak"]


@dataclass(frozen=True, eq=False)
class Standing:
    """All that a model's paths show."""

    evidence: Evidence
    """Its p-value covers every baseline that counts."""
    constant: Comparison
    counted: Sequence[Comparison]
    uncounted: Sequence[Uncounted]

    @property
    def strongest(self) -> Comparison:
        """The one that leaves the model the least lead."""
        defined = [one for one in self.counted if np.isfinite(one.lead.value)]
        return min([*defined, self.constant], key=lambda one: one.lead.value)

    @property
    def counting(self) -> list[PlannedBaseline]:
        """To hold other paths against the same baselines."""
        return [replace(one.planned, counts="always") for one in self.counted]


def compare(
    paths: Paths, evidence: Evidence, baselines: Sequence[PlannedBaseline], paths_of: BaselinePaths
) -> Standing:
    paths = paths.scored_by(evidence.metric)
    metric, traces, counted, uncounted = evidence.metric, {paths: evidence.trace}, [], []
    for planned in baselines:
        own = paths_of(planned, paths, metric).scored_by(metric)
        if not len(own.index):
            continue
        if planned.counts == "always" or _shows_levels(planned, own, metric):
            trace = trace_of(own, metric)
        else:
            value, at_hand = own.score(metric.name), planned.counts != "never"
            found = (
                weigh(own, metric.name, like=evidence)
                if at_hand and value > evidence.constant.value
                else None
            )
            if not (found and _is_strong(planned, own, found)):
                uncounted.append(Uncounted(planned, own, value, "weak" if at_hand else "not_at_hand"))
                continue
            trace = found.trace
        model = own.model if isinstance(own, NaivePaths) else paths
        if model not in traces:
            traces[model] = trace_of(model, metric)
        counted.append(_comparison(planned, evidence, own, trace, model, traces[model]))
    constant = Comparison(
        CONSTANT,
        metric,
        None,
        evidence.constant,
        paths,
        evidence.trace,
        evidence.score,
        evidence.lead,
        evidence.test,
    )
    return Standing(replace(evidence, leads=tuple(one.test for one in counted)), constant, counted, uncounted)


def _shows_levels(planned: PlannedBaseline, paths: Paths, metric: Metric) -> bool:
    """An uneven loss can put the entities' means below a constant, though their levels clearly differ."""
    uneven = metric.searches_constant and not metric.scaled and paths.scorer.table.classes is None
    return uneven and planned.key == "entity_mean" and correlation_test(paths, metric).p_value < STRICT_LEVEL


def _is_strong(planned: PlannedBaseline, paths: Paths, evidence: Evidence) -> bool:
    """Whether a baseline clearly beats the constant, by the test that the model takes."""
    p_value = evidence.constant_p_value
    if p_value < STRICT_LEVEL or p_value >= LEVEL:
        return p_value < LEVEL
    assert isinstance(paths, NaivePaths)
    if planned.key in POSITIONS:
        return _repeats(*(one.outcomes(0).trade(one.forecast(0)).net for one in (paths, paths.model)))
    return evidence.metric.is_loss or _is_plausible(paths)


def _repeats(baseline: np.ndarray, model: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.corrcoef(baseline, model)[0, 1] >= REPEATS)


def _is_plausible(paths: NaivePaths) -> bool:
    """Whether it has a lower squared error than any constant, or the model all but repeats it."""
    outcomes, forecast = paths.labelled.outcomes(0), paths.labelled.forecast(0)
    predicted, true = forecast, outcomes.target[None]
    if len(forecast) > 1:
        predicted = forecast[PROBABILITIES]
        true = true == np.arange(len(predicted))[:, None]
    level = np.average(true, axis=1, weights=outcomes.weight)[:, None]
    if outcomes.sums((level - true) ** 2 - (predicted - true) ** 2, WHOLE).sum() > 0:
        return True
    return _repeats(outcomes.signal(forecast), outcomes.signal(paths.model.labelled.forecast(0)))


def _log_ratio_of_losses(model: Trace, baseline: Trace, metric: Metric) -> Trace | None:
    """Of the baseline's loss to the model's, where the metric is a loss or 1 less one.

    A poor baseline's loss swings widely, which would hide a difference though the model always leads.
    """
    own, other = (metric.bounds[1] - one.value for one in (model, baseline))
    if metric.baseline != "training_level" or not (own > 0 and other > 0):
        return None
    influence = model.influence / own - baseline.influence / other
    return Trace(np.full(len(influence), np.log(other / own)), influence)


def _comparison(
    planned: PlannedBaseline, evidence: Evidence, own: Paths, trace: Trace, paths: Paths, model: Trace
) -> Comparison:
    metric = evidence.metric
    # A baseline with no score, such as one that never trades, is no better than the constant.
    if metric.baseline == "zero":
        trace = Trace(np.nan_to_num(trace.scores), np.nan_to_num(trace.influence))
    gap = model - trace
    if abs(gap.value) <= _ROUNDING * abs(trace.value):
        gap = replace(gap, scores=np.zeros(len(gap.scores)))
    both = replace(paths, learns=True) if own.learns and not paths.learns else paths
    tested = _log_ratio_of_losses(model, trace, metric) if gap.value else None
    lead = estimate_on(both, metric, gap)
    # A model that only matches a baseline is common, and a one-sided test would pass one in twenty.
    test = replace(estimate_on(both, metric, (tested or gap).unbiased(), test=True), sides=2)
    hindsight = None
    if isinstance(own, NaivePaths) and planned.key == "entity_mean" and not metric.needs_trading:
        hindsight = own.hindsight_score(metric, evidence.baselines.get("best_constant"))
        test = test if model.value > hindsight else replace(test, value=min(test.value, 0))
    score = estimate_on(paths, metric, model)
    log_ratio = estimate_on(both, metric, tested) if tested else None
    return Comparison(planned, metric, own, trace, paths, model, score, lead, test, hindsight, log_ratio)
