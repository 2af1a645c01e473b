"""One result's score, interval and tests."""

from functools import cached_property

import numpy as np

from checker.constants import best_constant
from checker.inference import Estimate, autocorrelation, entity_degrees, long_run_variance, most_degrees
from checker.influence import Scored, scored
from checker.kinds import (
    OWN,
    has_zero_baseline,
    is_scaled,
    is_searched,
    is_traded,
    rewards_level,
)


class Evidence:
    """`predictions` are a result's own, some of its rows, or a baseline's for those rows."""

    def __init__(self, run, result, metric, predictions, returns, learns, departure=0):
        self.run, self.result, self.metric = run, result, metric
        self.predictions, self.returns, self.learns, self.departure = predictions, returns, learns, departure
        self.paths = run.paths(predictions, returns)
        self.by_correlation = rewards_level(metric)

    @cached_property
    def scored(self):
        return scored(self.metric, self.paths)

    @cached_property
    def score(self):
        return self.estimate(self.scored)

    @cached_property
    def constant(self):
        """One that had to be searched for is the run's own, which `results` holds against many others."""
        return self._saved_constant if is_searched(self.metric) else best_constant(self.metric, self.paths[0])

    @cached_property
    def _saved_constant(self):
        found, paths = self._saved("best_constant"), slice(None if is_scaled(self.metric) else 1)
        return Scored(np.nan_to_num(found.scores[paths]), np.nan_to_num(found.influence[paths]))

    @cached_property
    def baseline(self):
        """What the score is tested against."""
        return self._saved("constant") if self.by_correlation else self.constant

    def _saved(self, name):
        return scored(self.metric, self.run.paths(self.run.baseline(self.result, name, self.predictions)))

    @cached_property
    def lead(self):
        return self.estimate(self.scored - self.baseline)

    @cached_property
    def test(self):
        """The lead less its bias, or the correlation on Fisher's scale."""
        if not self.by_correlation:
            gap = self.scored - self.baseline
            return self.estimate(gap, test=True)._replace(value=gap.value - gap.bias)
        return self.correlation_test

    @property
    def correlation(self):
        """The further test of a metric that reads columns."""
        return self.correlation_test if OWN.get(self.metric, {}).get("columns") else None

    @cached_property
    def correlation_test(self):
        value, error, degrees, _ = self.estimate(scored("correlation", self.paths), test=True)
        value = np.clip(value, -1 + 1e-12, 1 - 1e-12)
        return Estimate(np.arctanh(value), error / (1 - value**2), degrees)

    @cached_property
    def hedged(self):
        return (
            self.estimate(scored("hedged_sharpe", self.paths), test=True) if is_traded(self.metric) else None
        )

    @property
    def detectable(self):
        return np.tanh(self.test.detectable) if self.by_correlation else self.test.detectable

    def constant_p_value(self, widened=1):
        ahead = self.lead.value > 0 and self.score.value > self.constant.value
        tests = (one.widened(widened).p_value for one in (self.test, self.correlation) if one)
        return max(*tests, 0 if ahead else 0.5)

    def p_value(self, widened=1):
        """Against the constant, the market and every other baseline that counts."""
        tests = [self.hedged, *(one.test for one in self.run.leads(self.result, self.metric))]
        return max([self.constant_p_value(widened), *(one.widened(widened).p_value for one in tests if one)])

    def interval(self):
        return self.score.interval(self.metric)

    @property
    def most_degrees(self):
        first = self.paths[0]
        if self.run.by_entity:
            return entity_degrees(first.shares)
        return most_degrees(
            len(first.shares), len(first.steps), self.run.label_steps(self.result, self.metric)
        )

    @cached_property
    def wandering(self):
        """Whether the mean outcomes of periods that share no label are alike."""
        if self.run.by_entity:
            return False
        first = self.paths[0]
        means = np.bincount(first.period, first.target) / np.bincount(first.period)
        shared = -(-(self.run.label_steps(self.result) - 1) * len(means) // len(first.steps))
        return shared + 1 < len(means) and autocorrelation(means, shared + 1) > 0.4

    def estimate(self, found, learns=False, test=False, degrees=None):
        """`learns` says that what the score is compared with does."""
        influence = found.influence.mean(axis=0)
        degrees = self.most_degrees if degrees is None else degrees
        plain = Estimate.of(found.value, influence, degrees, self.wandering)
        if not (self.run.two_sided and self.result in ("headline", "winner", "selected") and plain.error > 0):
            return plain
        factor = 2 if learns or self.learns else 1
        if factor > 1 and len(found.scores) >= 4:
            groups, tested = self.run.split.get("groups", 6), self.run.split.get("test_groups", 2)
            between = long_run_variance(found.influence - influence, plain.degrees).mean()
            factor = 1 + min(1, between * (groups - tested) / (tested - 1) / plain.error**2)
        if test and self.run.summary["paths"] > 1 and self.metric == self.run.metric:
            return plain.widened(np.sqrt(factor))
        return plain.widened(np.sqrt(factor + (2.5 - factor) * min(1, self.departure / 0.1)))


class BaselineEvidence(Evidence):
    """A baseline is held against the model's best constant, though it may have fewer rows."""

    @cached_property
    def constant(self):
        if has_zero_baseline(self.metric):
            return best_constant(self.metric, self.paths[0])
        return self._saved_constant


def departure(chosen, selected):
    """1 less the correlation of the chosen candidates' signals with the selected one's."""
    pairs = zip(chosen, selected, strict=True)
    return 1 - np.mean([_correlation(own.signal, other.signal) for own, other in pairs])


def _correlation(first, second):
    return (
        np.corrcoef(first, second)[0, 1]
        if np.ptp(first) and np.ptp(second)
        else np.array_equal(first, second)
    )
