"""One result's score, interval and tests."""

from functools import cached_property

import numpy as np

from checker.baselines import best_constant, rewards_level
from checker.inference import Estimate, long_run_variance, most_degrees
from checker.influence import scored


class Evidence:
    def __init__(self, run, result, metric):
        self.run, self.result, self.metric = run, result, metric
        self.paths = run.paths(run.predictions(result), run.returns(result))
        self.scored = scored(metric, self.paths)
        self.by_correlation = rewards_level(metric)
        self.score = self._estimate(self.scored)

    @cached_property
    def constant(self):
        return best_constant(self.metric, self.paths[0])

    @cached_property
    def baseline(self):
        """What the score is tested against."""
        if not self.by_correlation:
            return self.constant
        return scored(self.metric, self.run.paths(self.run.baseline(self.result, "constant")))

    @cached_property
    def lead(self):
        return self._estimate(self.scored - self.baseline)

    @cached_property
    def test(self):
        """The lead less its bias, or the correlation on Fisher's scale."""
        if not self.by_correlation:
            bias = max(0, -(self.scored - self.baseline).influence.sum(axis=1).mean())
            return self._estimate(self.scored - self.baseline, test=True)._replace(
                value=self.lead.value - bias
            )
        value, error, degrees = self._estimate(scored("correlation", self.paths), test=True)
        value = np.clip(value, -1 + 1e-12, 1 - 1e-12)
        return Estimate(np.arctanh(value), error / (1 - value**2), degrees)

    @cached_property
    def hedged(self):
        return (
            self._estimate(scored("hedged_sharpe", self.paths), test=True)
            if self.metric == "net_sharpe"
            else None
        )

    @property
    def detectable(self):
        return np.tanh(self.test.detectable) if self.by_correlation else self.test.detectable

    def p_value(self, widened=1):
        ahead = self.lead.value > 0 and self.score.value > self.constant.value
        tests = [test.widened(widened).p_value for test in (self.test, self.hedged) if test]
        return max(*tests, 0 if ahead else 0.5)

    def interval(self):
        return self.score.interval(self.metric)

    def _estimate(self, found, test=False):
        first, influence = self.paths[0], found.influence.mean(axis=0)
        degrees = most_degrees(
            len(influence), len(first.steps), self.run.label_steps(self.result, self.metric)
        )
        plain = Estimate.of(found.value, influence, degrees)
        if not (self.run.two_sided and self.result in ("headline", "winner", "selected") and plain.error > 0):
            return plain
        factor = 2
        if len(self.paths) >= 4:
            groups, tested = self.run.split.get("groups", 6), self.run.split.get("test_groups", 2)
            between = long_run_variance(found.influence - influence, plain.degrees).mean()
            factor = 1 + min(1, between * (groups - tested) / (tested - 1) / plain.error**2)
        if test and self.run.summary["paths"] > 1 and self.metric == self.run.metric:
            return plain.widened(np.sqrt(factor))
        return plain.widened(np.sqrt(factor + (2.5 - factor) * min(1, self._departure / 0.1)))

    @cached_property
    def _departure(self):
        """1 less the correlation of the chosen candidates' signals with the selected one's."""
        if self.result != "headline":
            return 0
        pairs = zip(self.paths, self.run.paths(self.run.predictions("winner")), strict=True)
        return 1 - np.mean([_correlation(own.signal, other.signal) for own, other in pairs])


def _correlation(first, second):
    return (
        np.corrcoef(first, second)[0, 1]
        if np.ptp(first) and np.ptp(second)
        else np.array_equal(first, second)
    )
