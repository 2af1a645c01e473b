"""Sampling errors of sums over periods that depend on each other."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.fft import dct

from backfold.data.timeline import Timeline

LEVEL = 0.05
_MOST_DEGREES = 48
FEWEST_ENTITIES, _MOST_ENTITY_DEGREES = 8, 39
_WANDERING = 0.4


def label_steps(timeline: Timeline) -> int:
    """The time steps that a long label of this timeline covers; at least 1."""
    timeline = timeline.without_unlabelled()
    some = slice(None, None, max(1, len(timeline) // 10_000))
    lengths = np.searchsorted(timeline.steps, timeline.end[some]) - timeline.step[some]
    return max(1, int(np.quantile(lengths, 0.9)))


def degrees_of_freedom(periods: int, steps: int, overlap: int) -> int:
    """How many slow waves the data holds that are far longer than its labels. Below 2, too few to tell."""
    return min(_MOST_DEGREES, periods // 2, int(0.4 * steps ** (2 / 3)), steps // (2 * overlap))


def entity_degrees(shares: np.ndarray) -> int:
    """From each independent group of entities' share of the weight: Kish's effective number, less one."""
    if np.count_nonzero(shares > 0) < FEWEST_ENTITIES:
        return 0
    return min(_MOST_ENTITY_DEGREES, int(1 / (shares @ shares) + 1e-6) - 1)


def _correlation_at_lag(values: np.ndarray, lag: int = 1) -> float:
    centred = values - values.mean()
    return float(centred[lag:] @ centred[:-lag] / (centred @ centred)) if centred @ centred > 0 else 0.0


def wanders(target: np.ndarray, starts: np.ndarray, steps: int, overlap: int) -> bool:
    """Whether periods have similar outcomes even where they are too far apart to share a label."""
    lag = 1 + math.ceil((overlap - 1) * len(starts) / steps)
    means = np.add.reduceat(target, starts) / np.diff(starts, append=len(target))
    return lag < len(starts) and _correlation_at_lag(means, lag) > _WANDERING


def _supported(influence: np.ndarray, degrees: int, wandering: bool) -> int:
    """Fewer degrees where neighbouring periods are more alike than the labels' overlap explains.

    Fewer still under a wandering target, whose likeness fades slowly. The factors are from simulations.
    """
    correlation = max(0.0, _correlation_at_lag(influence))
    waves = len(influence) * ((1 - correlation) / (1 + correlation)) ** 1.5
    return min(degrees, max(2, int(1.25 * waves)), max(4, int(0.125 * waves)) if wandering else degrees)


def variance_of_sum(influence: np.ndarray, degrees: int) -> np.ndarray:
    """The equal-weighted cosine estimate, along the last axis. Its t ratio has `degrees` of freedom."""
    return influence.shape[-1] * np.mean(dct(influence, norm="ortho")[..., 1 : degrees + 1] ** 2, axis=-1)


def t_quantile(degrees: int, share: float) -> float:
    return float(special.stdtrit(degrees, share))


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    """The standard error; NaN where there is too little data for one."""
    degrees: int
    sides: int = 1
    """With 2, the p-value of a value above 0 is the two-sided one."""

    @property
    def p_value(self) -> float:
        """Against a true value of 0 or less."""
        if not np.isfinite(self.value + self.error) or (self.error == 0 and self.value <= 0):
            return 1.0
        tail = float(special.stdtr(self.degrees, -self.value / self.error)) if self.error else 0.0
        return min(1.0, self.sides * tail)

    @property
    def detectable(self) -> float:
        """The true value that the test would find with 80% power."""
        return (t_quantile(self.degrees, 1 - LEVEL) + t_quantile(self.degrees, 0.8)) * self.error

    def interval(self, least: float = -np.inf, most: float = np.inf) -> dict[str, float]:
        half = t_quantile(self.degrees, 1 - LEVEL / 2) * self.error
        low, high = np.clip(
            [self.value - half, self.value + half], min(least, self.value), max(most, self.value)
        )
        return {"value": self.value, "low": float(low), "high": float(high)}


def estimate(value: float, influence: np.ndarray, degrees: int, wandering: bool = False) -> Estimate:
    if degrees < 2:
        return Estimate(float(value), np.nan, 1)
    degrees = _supported(influence, degrees, wandering)
    return Estimate(float(value), float(np.sqrt(variance_of_sum(influence, degrees))), degrees)
