"""Standard errors, intervals and p-values from periods' influence."""

from typing import NamedTuple

import numpy as np
from scipy.stats import t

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


class Estimate(NamedTuple):
    value: float
    error: float
    degrees: int

    @classmethod
    def of(cls, value, influence, degrees):
        if degrees < 2:
            return cls(value, np.nan, 1)
        centred = influence - influence.mean()
        rho = max(0, np.nan_to_num(centred[1:] @ centred[:-1] / (centred @ centred)))
        degrees = min(degrees, max(2, int(1.25 * len(centred) * ((1 - rho) / (1 + rho)) ** 1.5)))
        return cls(value, np.sqrt(long_run_variance(influence, degrees)), degrees)

    def widened(self, factor):
        return self._replace(error=self.error * factor)

    @property
    def p_value(self):
        ratio = np.divide(self.value, self.error)
        return 1.0 if np.isnan(ratio) else t.sf(ratio, self.degrees)

    @property
    def detectable(self):
        return t.ppf([0.95, 0.8], self.degrees).sum() * self.error

    def interval(self, metric):
        half = t.ppf(0.975, self.degrees) * self.error
        least, most = _bounds(metric)
        return {
            "value": self.value,
            "low": np.maximum(self.value - half, min(least, self.value)),
            "high": np.minimum(self.value + half, max(most, self.value)),
        }


def _bounds(metric):
    if metric.startswith("neg_"):
        return -np.inf, 0
    if metric in ("net_sharpe", "positive_likelihood_ratio"):
        return -np.inf, np.inf
    return 0 if any(word in metric for word in _AT_LEAST_0) else -np.inf, 1
