"""Holds backtest paths against what needs no skill."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from backfold.metrics.correlation import CORRELATION
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes
from backfold.stats.constant_forecasts import constant_forecasts
from backfold.stats.inference import (
    Estimate,
    degrees_of_freedom,
    entity_degrees,
    estimate,
    label_steps,
    variance_of_sum,
)
from backfold.stats.paths import Paths
from backfold.stats.scoreboard import defined_mean

# Found by simulation: at 2, a search over loosely related candidates passed too much noise.
_SELECTION_INFLATION, _FULL_DEPARTURE = 2.5, 0.1


@dataclass(frozen=True, eq=False)
class Trace:
    """A score on each path, and each period's influence on it."""

    scores: np.ndarray
    """(paths,)"""
    influence: np.ndarray
    """(paths, periods)"""

    @property
    def value(self) -> float:
        return float(defined_mean(self.scores))

    def __sub__(self, other: "Trace") -> "Trace":
        return Trace(self.scores - other.scores, self.influence - other.influence)

    def unbiased(self) -> "Trace":
        """The influence values sum to minus the jackknife's estimate of a nonlinear metric's bias."""
        return replace(self, scores=self.scores + min(0, self.influence.sum(axis=1).mean()))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What paths say about one metric."""

    metric: Metric
    trace: Trace
    constant: Trace
    """The best constant forecast for these very rows; 0 for a metric whose baseline is zero."""
    shares: np.ndarray
    score: Estimate
    training_baseline: float | None
    """The score of the training rows' average, for a metric that rewards the target's level."""
    lead: Estimate
    """The score's lead over that, or else over the best constant."""
    gain: Estimate
    """Its lead over the best constant."""
    baselines: dict[str, np.ndarray]
    """(fields, splits): the forecasts behind `constant` and `training_baseline`, by their saved names."""
    test: Estimate
    """What shows skill: the lead over chance or, where the baseline is learned, the forecasts' correlation
    with the outcomes. A test of that lead would be far too strict, since fitting noise makes it negative."""
    hedged: Estimate | None
    """For a Sharpe ratio: the same once the market is hedged out."""
    leads: tuple[Estimate, ...] = ()
    """Over each further baseline that counts."""
    correlation: Estimate | None = None
    """On Fisher's scale, where the metric needs it beside `test`."""

    @property
    def by_correlation(self) -> bool:
        """Whether `test` is a correlation, on Fisher's scale."""
        return self.training_baseline is not None

    @property
    def detectable(self) -> float:
        """The smallest true lead, or correlation, that the test would find with 80% power."""
        return float(np.tanh(self.test.detectable)) if self.by_correlation else self.test.detectable

    @property
    def ahead(self) -> bool:
        """Whether the score is above the baseline's, and above every constant forecast's."""
        return self.lead.value > 0 and self.score.value > self.constant.value

    @property
    def constant_p_value(self) -> float:
        return max(self.test.p_value, (self.correlation or self.test).p_value, 0 if self.ahead else 0.5)

    @property
    def p_value(self) -> float:
        return max([self.constant_p_value, *(one.p_value for one in (self.hedged, *self.leads) if one)])

    def doubted(self) -> "Evidence":
        """With the tests' errors doubled."""
        test, *leads = (replace(one, error=2 * one.error) for one in (self.test, *self.leads))
        hedged = self.hedged and replace(self.hedged, error=2 * self.hedged.error)
        correlation = self.correlation and replace(self.correlation, error=2 * self.correlation.error)
        return replace(self, test=test, hedged=hedged, correlation=correlation, leads=tuple(leads))

    def interval(self) -> dict[str, float]:
        return self.score.interval(*self.metric.bounds)

    def gain_interval(self) -> dict[str, float]:
        return self.gain.interval(*(end - self.constant.value for end in self.metric.bounds))


def weigh(paths: Paths, name: str, like: Evidence | None = None) -> Evidence:
    """The metric on each whole path, averaged over the paths, with its error and the constant's score.

    Whole paths, because a score within a short window is biased where labels overlap. With `like`, the
    constant forecasts are that evidence's.
    """
    metric = paths.scorer.metric(name)
    paths = paths.scored_by(metric)
    starts, first = paths.periods, paths.outcomes(0)
    baselines = like.baselines if like else constant_forecasts(paths, metric)
    levels = baselines.get("constant")
    correlates = levels is not None or metric.needs_correlation

    def influences(path: int, outcomes: Outcomes, forecast: np.ndarray) -> list[Any]:
        learned = None if levels is None else paths.by_row(path, levels)[None]
        return [
            metric.influence(outcomes, forecast[None], starts),
            metric.hedged and metric.hedged.influence(outcomes, forecast[None], starts),
            None if learned is None else metric.influence(outcomes, learned, starts),
            CORRELATION.influence(outcomes, forecast[None], starts) if correlates else None,
        ]

    own, hedged, trained, linked = (
        list(filter(None, one)) for one in zip(*paths.each(influences), strict=True)
    )
    trace, constant = _joined(own), Trace(np.zeros(1), np.zeros((1, len(starts))))
    if (best := baselines.get("best_constant")) is not None:
        guess = np.broadcast_to(best[None, :, :1], (1, len(best), len(first)))
        rows = map(paths.outcomes, range(len(paths))) if metric.scaled else [first]
        constant = _joined([metric.influence(outcomes, guess, starts) for outcomes in rows])
        constant = Trace(np.nan_to_num(constant.scores), np.nan_to_num(constant.influence))
    found, tested = partial(estimate_on, paths, metric), partial(estimate_on, paths, metric, test=True)
    lead = trace - (_joined(trained) if trained else constant)
    correlation = _on_fishers_scale(tested(_joined(linked))) if linked else None
    return Evidence(
        metric=metric,
        trace=trace,
        constant=constant,
        shares=first.shares(starts),
        score=found(trace),
        training_baseline=_joined(trained).value if trained else None,
        lead=found(lead),
        gain=found(trace - constant),
        baselines=baselines,
        test=correlation if correlation and trained else tested(lead.unbiased()),
        correlation=correlation if metric.needs_correlation else None,
        hedged=tested(_joined(hedged)) if hedged else None,
    )


def trace_of(paths: Paths, metric: Metric) -> Trace:
    paths = paths.scored_by(metric)
    starts = paths.periods
    return _joined(
        paths.each(lambda _, outcomes, forecast: metric.influence(outcomes, forecast[None], starts))
    )


def correlation_test(paths: Paths, metric: Metric) -> Estimate:
    """Of the forecasts with the outcomes, on Fisher's scale."""
    trace = trace_of(paths, replace(metric, formula=CORRELATION, greater_is_better=True))
    return _on_fishers_scale(estimate_on(paths, metric, trace, test=True))


def overlap(paths: Paths, metric: Metric) -> int:
    """The steps over which the design itself ties one step's result to the next."""
    return metric.overlap or label_steps(paths.folds.timeline)


def design_degrees(paths: Paths, metric: Metric) -> int:
    """The degrees of freedom that the rows and their labels allow, whatever the results."""
    if paths.folds.scheme.by_entity:
        return entity_degrees(paths.outcomes(0).shares(paths.periods))
    return degrees_of_freedom(len(paths.periods), paths.steps, overlap(paths, metric))


def estimate_on(
    paths: Paths, metric: Metric, trace: Trace, test: bool = False, degrees: int | None = None
) -> Estimate:
    """Widens the error where group A trains B's model and B trains A's, so that chance counts twice.

    Only the part of the variance that comes from chance in the training rows does. A jackknife over the
    paths measures that part; with few paths, all of it is taken to. A trace on some of the paths' rows
    comes with its own `degrees`.
    """
    degrees = design_degrees(paths, metric) if degrees is None else degrees
    unadjusted, scheme = (
        estimate(trace.value, trace.influence.mean(axis=0), degrees, paths.wandering),
        paths.folds.scheme,
    )
    if scheme.forward or not unadjusted.error > 0:
        return unadjusted
    groups = scheme.groups, scheme.test_groups
    by_chance = training_variance(trace, unadjusted.degrees, *groups) if paths.learns else 0
    # An unstable choice of candidate adds chance that the paths do not show. With several paths, the verdict
    # allows for the choice by testing the winner, and a test that was widened too would allow for it twice.
    allowed_for = test and len(paths.folds.paths) > 1 and metric.name == paths.scorer.names[0]
    return widened(unadjusted, by_chance, 0 if allowed_for else paths.departure)


def training_variance(trace: Trace, degrees: int, groups: int, test_groups: int) -> float:
    """The variance that is owed to chance in the training rows; infinite with too few paths to tell."""
    if len(trace.scores) < 4:
        return np.inf
    spread = variance_of_sum(trace.influence - trace.influence.mean(axis=0), degrees).mean()
    return float(spread * (groups - test_groups) / (test_groups - 1))


def widened(unadjusted: Estimate, by_chance: float, departure: float) -> Estimate:
    """With the variance `by_chance` counted twice, and more as the blocks' picks depart from the winner."""
    inflation = 1 + min(1.0, by_chance / unadjusted.error**2)
    inflation += (_SELECTION_INFLATION - inflation) * min(1.0, departure / _FULL_DEPARTURE)
    return replace(unadjusted, error=unadjusted.error * np.sqrt(inflation))


def _on_fishers_scale(correlation: Estimate) -> Estimate:
    """A correlation that is high by chance understates its own error; its Fisher transform does not."""
    value = np.clip(correlation.value, -1 + 1e-12, 1 - 1e-12)
    return Estimate(float(np.arctanh(value)), float(correlation.error / (1 - value**2)), correlation.degrees)


def _joined(parts: list[tuple[np.ndarray, np.ndarray]]) -> Trace:
    scores, influence = zip(*parts, strict=True)
    return Trace(np.concatenate(scores), np.concatenate(influence))
