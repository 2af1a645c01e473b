"""Finds a sudden drop in how well forecasts rank their outcomes, such as a broken feature causes.

A lead that swings with the seasons has a wide range, in which a break can hide. The rank correlation does not
depend on the baseline or on the target's level, and slow swings change it little from one window to the next.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from backfold.metrics.outcomes import DECISION_SCORE, PROBABILITIES, VALUE
from backfold.stats.scoreboard import defined_mean
from backfold.stats.tracking.ranges import FEWEST_EVENTS, Expectation, Record

YEARLY_LEVEL = 0.01
_WINDOWS_A_YEAR, _BACKTEST_WINDOWS, _FEWEST_WINDOWS = 26, 24, 8
# So many windows begin within the length of one.
_STRIDES = 4
# Nearer to 1, a few rows would move Fisher's z a long way.
_HIGHEST = 0.99


@dataclass(frozen=True)
class Drop:
    step: int
    """The first live time step of the window that fell."""
    before: float
    after: float


@dataclass(frozen=True, eq=False)
class Windows:
    """The backtest's rank correlations over short windows, and how far one may fall below the one before."""

    stride: int
    backtest: np.ndarray
    """(paths, windows). The last window ends with the backtest."""
    limit: float
    """In Fisher's z."""

    @classmethod
    def of(cls, expected: Expectation) -> "Windows | None":
        """None if the backtest has too few."""
        record = expected.backtest
        wanted = min(expected.per_year / _WINDOWS_A_YEAR, record.steps / _BACKTEST_WINDOWS)
        stride = int(np.ceil(max(expected.fewest_steps, round(wanted)) / _STRIDES))
        found = _correlations(record.take(slice(record.rows_from(record.steps % stride), None)), stride)
        changes = _fisher(found[:, _STRIDES:]) - _fisher(found[:, :-_STRIDES])
        count = np.isfinite(changes).sum() / len(found) / _STRIDES
        if count < _FEWEST_WINDOWS:
            return None
        # Never less than independent rows would give.
        rows = len(record.outcomes) / record.steps * stride * _STRIDES
        variance = max(np.nanmean(changes**2), 2 / rows)
        looks = max(_WINDOWS_A_YEAR, expected.per_year / stride)
        return cls(stride, found, float(stats.t.isf(YEARLY_LEVEL / looks, count) * variance**0.5))

    @property
    def steps(self) -> int:
        return self.stride * _STRIDES

    @property
    def usual(self) -> float:
        return float(np.nanmedian(self._later_half))

    @property
    def lowest(self) -> float:
        return float(np.nanmin(self._later_half))

    @property
    def _later_half(self) -> np.ndarray:
        """The first splits of a walk-forward have far fewer training rows than the saved model."""
        defined = self.backtest[:, np.isfinite(self.backtest).any(axis=0)]
        return defined[:, defined.shape[1] // 2 :]

    def correlations(self, live: Record) -> np.ndarray:
        """Of each whole window. Later rows only add windows."""
        return _correlations(live, self.stride)[0]

    def drops(self, correlations: np.ndarray) -> list[Drop]:
        """The live windows that fell past the limit, to below the backtest's `lowest`."""
        last = defined_mean(self.backtest[:, -1], axis=0)
        before = np.concatenate([np.full(_STRIDES, last), correlations])[: len(correlations)]
        fell = (_fisher(before) - _fisher(correlations) > self.limit) & (correlations < self.lowest)
        return [Drop(int(at) * self.stride, before[at], correlations[at]) for at in np.flatnonzero(fell)]

    def lasting_drop(self, correlations: np.ndarray) -> Drop | None:
        """The first since which no window has come halfway back from the backtest's lowest to its usual."""
        back = np.flatnonzero(correlations >= (self.lowest + self.usual) / 2)
        since = back[-1] * self.stride if len(back) else -1
        return next((drop for drop in self.drops(correlations) if drop.step > since), None)


def _fisher(correlations: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(correlations, -_HIGHEST, _HIGHEST))


def _correlations(record: Record, stride: int) -> np.ndarray:
    """(paths, windows). NaN where the outcomes hardly vary."""
    outcomes = record.outcomes
    edges = np.array([record.rows_from(step) for step in range(0, record.steps + 1, stride)])
    starts, stops = edges[:-_STRIDES], edges[_STRIDES:]
    measure = _spearman if record.model.shape[1] == 1 else _rank_biserial
    counted = np.ones(len(outcomes), bool) if outcomes.weight is None else outcomes.weight > 0
    found = np.full((len(record.model), len(starts)), np.nan)
    for window, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        rows = start + np.flatnonzero(counted[start:stop])
        found[:, window] = measure(outcomes.target[rows], record.model[..., rows])
    return found


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    return stats.rankdata(values, axis=-1) - (values.shape[-1] + 1) / 2


def _spearman(target: np.ndarray, forecasts: np.ndarray) -> np.ndarray | float:
    """A constant forecast has 0."""
    if len(target) - np.unique(target, return_counts=True)[1].max(initial=0) < FEWEST_EVENTS:
        return np.nan
    ranks = _centred_ranks(np.vstack([target, forecasts[:, VALUE]]))
    lengths = np.linalg.norm(ranks, axis=1)
    return ranks[1:] @ ranks[0] / (lengths[0] * np.where(lengths[1:] > 0, lengths[1:], 1))


def _rank_biserial(target: np.ndarray, forecasts: np.ndarray) -> np.ndarray | float:
    """Twice the ROC AUC less 1, averaged over the classes. It does not move with their shares."""
    each, chances = [], forecasts[:, PROBABILITIES]
    if chances.shape[1] == 2:
        chances = forecasts[:, [DECISION_SCORE]] * [[-1], [1]]
    for code, count in enumerate(np.bincount(target)):
        if min(count, len(target) - count) >= FEWEST_EVENTS:
            known = code < chances.shape[1] and np.isfinite(chances[:, code]).all()
            ranks = _centred_ranks(chances[:, code] if known else forecasts[:, VALUE] == code)
            each.append(2 * ranks[:, target == code].mean(axis=1) / (len(target) - count))
    return np.mean(each, axis=0) if each else np.nan
