"""Standard errors, intervals and p-values from periods' influence."""

from typing import NamedTuple

import numpy as np
from scipy.stats import t

from checker.kinds import (
    OWN,
    is_traded,
)

_AT_LEAST_0 = ("accuracy", "roc_auc", "f1", "precision", "recall", "jaccard")


def long_run_variance(influence, degrees):
    """The equal-weighted cosine estimate for a sum along the last axis."""
    count = influence.shape[-1]
    waves = np.cos(
        np.pi * np.outer(np.arange(count) + 0.5, np.arange(1, min(degrees, count - 1) + 1)) / count
    )
    return 2 * np.mean((influence @ waves) ** 2, axis=-1)


def most_degrees(periods, steps, label_steps):
    return min(48, periods // 2, int(0.4 * steps ** (2 / 3)), steps // (2 * label_steps))


def entity_degrees(shares):
    return min(39, int(1 / np.sum(shares**2) + 1e-6) - 1) if (shares > 0).sum() >= 8 else 0


def autocorrelation(values, lag=1):
    centred = values - values.mean()
    return np.nan_to_num(centred[lag:] @ centred[:-lag] / (centred @ centred))


class Estimate(NamedTuple):
    value: float
    error: float
    degrees: int
    sides: int = 1

    @classmethod
    def of(cls, value, influence, degrees, wandering=False):
        if degrees < 2:
            return cls(value, np.nan, 1)
        rho = max(0, autocorrelation(influence))
        waves = len(influence) * ((1 - rho) / (1 + rho)) ** 1.5
        degrees = min(degrees, max(2, int(1.25 * waves)))
        if wandering:
            degrees = min(degrees, max(4, int(waves / 8)))
        return cls(value, np.sqrt(long_run_variance(influence, degrees)), degrees)

    def widened(self, factor):
        return self._replace(error=self.error * factor)

    @property
    def p_value(self):
        ratio = np.divide(self.value, self.error)
        return 1.0 if np.isnan(ratio) else min(1.0, self.sides * t.sf(ratio, self.degrees))

    @property
    def detectable(self):
        return t.ppf([0.95, 0.8], self.degrees).sum() * self.error

    @property
    def margin(self):
        return t.ppf(0.975, self.degrees) * self.error

    def interval(self, metric):
        half, (least, most) = self.margin, bounds(metric)
        return {
            "value": self.value,
            "low": np.maximum(self.value - half, min(least, self.value)),
            "high": np.minimum(self.value + half, max(most, self.value)),
        }


def bounds(metric):
    if metric in OWN or is_traded(metric) or metric == "positive_likelihood_ratio":
        return -np.inf, np.inf
    if metric.startswith("neg_"):
        return -np.inf, 0
    return 0 if any(word in metric for word in _AT_LEAST_0) else -np.inf, 1
