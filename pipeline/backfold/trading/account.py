"""From positions to holdings and returns, for several candidates at a time. They lie along the last axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from backfold.trading.schedule import Schedule, summing

# What rounding leaves of positions that have all closed.
_ROUNDING = 1e-12


def running(changes: np.ndarray) -> np.ndarray:
    """The running sum of a product with one of a schedule's matrices of what is open."""
    total = np.cumsum(changes[:-1], axis=0, out=changes[:-1])
    total[np.abs(total) < _ROUNDING] = 0
    return total


@dataclass(frozen=True, eq=False)
class Account:
    schedule: Schedule
    positions: np.ndarray
    """(positions, candidates)"""
    factor: np.ndarray
    """(steps, candidates): from the sum of an entity's open positions to its target weight."""

    @cached_property
    def _values(self) -> np.ndarray:
        """(bars, candidates): each holding, over the account's value when it was last traded."""
        schedule = self.schedule
        target = running(schedule.positions @ self.positions)
        target *= self.factor.take(schedule.bar_step, axis=0)
        return (
            target
            if schedule.always_trades
            else target.take(schedule.anchor, axis=0) * schedule.growth[:, None]
        )

    @cached_property
    def _early_values(self) -> np.ndarray:
        """Of the positions that close within a bar: their parts of `_values` at the bars `early_bar`."""
        schedule, bar = self.schedule, self.schedule.early_bar
        held = self.positions[schedule.early] * self.factor[schedule.bar_step[schedule.anchor[bar]]]
        return held * schedule.growth[bar, None]

    @property
    def _early_gains(self) -> np.ndarray:
        return self._early_values * self.schedule.early_return[:, None]

    @cached_property
    def gross(self) -> np.ndarray:
        """(steps, candidates)"""
        schedule, steps = self.schedule, len(self.schedule.step)
        gains = schedule.earnings @ self._values
        np.add.at(gains, schedule.pair[schedule.early_bar], self._early_gains)
        gross = gains if len(gains) == steps else _compounded(gains, schedule.pairs, steps)
        ruined = np.logical_or.accumulate(~(gross > -1), axis=0)
        return np.where(ruined, 0.0 - np.diff(ruined, axis=0, prepend=False), gross)

    @cached_property
    def _solvent(self) -> np.ndarray:
        return np.logical_and.accumulate(self.gross > -1, axis=0)

    @cached_property
    def _log_value(self) -> np.ndarray:
        return np.cumsum(np.log1p(np.where(self._solvent, self.gross, 0)), axis=0)

    def _rebased(self, since: np.ndarray, to: np.ndarray) -> np.ndarray:
        """Turns shares of the account's value at some steps into shares of that at later ones."""
        return np.exp(self._log_value[since] - self._log_value[to]) * self._solvent[to]

    @cached_property
    def weights(self) -> np.ndarray:
        """(bars, candidates), after any trade."""
        schedule = self.schedule
        if schedule.always_trades and self._solvent[-1].all():
            return self._values
        return self._values * self._rebased(schedule.bar_step[schedule.anchor], schedule.bar_step)

    @cached_property
    def traded(self) -> np.ndarray:
        """(bars, candidates): the distance from the drifted weight to the target."""
        schedule = self.schedule
        drifted = self._values * ((1 + schedule.next_return) * schedule.carries)[:, None]
        bar, rebased = schedule.early_bar, self._rebased(schedule.pairs[1], schedule.pairs[0])
        left = self._early_values * (1 + schedule.next_return[bar, None])
        np.subtract.at(drifted, bar, left)
        drifted *= rebased.take(schedule.pair, axis=0)
        traded = self.weights.copy()
        traded[1:] -= drifted[:-1]
        np.abs(traded, out=traded)
        # A sale within the bar cannot be set against a purchase at its close.
        np.add.at(traded, bar + 1, np.abs(left + self._early_gains) * rebased[schedule.pair[bar]])
        traded[(traded < _ROUNDING) | ~schedule.trades[:, None]] = 0
        return traded

    def held(self, amounts: np.ndarray) -> np.ndarray:
        """(steps, candidates): the sum of some multiples of `weights`, with those whose market is closed."""
        schedule = self.schedule
        (bars, closed), total = schedule.gaps, schedule.by_step @ amounts
        if len(bars):
            value = np.exp(self._log_value - self._log_value.max(axis=0))
            waiting = np.cumsum(closed @ (amounts[bars] * value[schedule.bar_step[bars]]), axis=0)[:-1]
            some = np.cumsum(closed @ (amounts[bars] != 0).astype(float), axis=0)[:-1] > 0
            total += np.where(some & self._solvent, waiting / value, 0)
        return total

    def carried(self, bars: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The weights of these bars at later steps, while their markets are closed."""
        return self.weights[bars] * self._rebased(self.schedule.bar_step[bars], steps)

    def steps_held(self) -> np.ndarray:
        """(bars, candidates): the steps for which each bar is held, allowing for its weight's drift."""
        schedule, value = self.schedule, np.exp(self._log_value - self._log_value.max(axis=0))
        paid = np.zeros((len(schedule.step) + 1, value.shape[1]))
        paid[1:-1] = self._solvent[1:] / value[:-1]
        paid = np.cumsum(paid, axis=0)
        return (paid[schedule.held_until] - paid[schedule.bar_step]) * value[schedule.bar_step]

    @cached_property
    def earned(self) -> np.ndarray:
        """(bars, candidates): each holding's part in the gross return of the step `pairs[0, pair]`."""
        schedule = self.schedule
        gains = self._values * schedule.next_return[:, None]
        np.add.at(gains, schedule.early_bar, self._early_gains)
        gains *= self._rebased(schedule.pairs[1], np.maximum(schedule.pairs[0] - 1, 0))[schedule.pair]
        if self._solvent[-1].all():
            return gains
        # The last loss is limited to all that there was.
        earned_at = schedule.pairs[0, schedule.pair]
        total = summing(earned_at, len(schedule.step)) @ gains
        return gains / np.maximum(-total, 1)[earned_at]


def _compounded(gains: np.ndarray, pairs: np.ndarray, steps: int) -> np.ndarray:
    """Gross returns, where some holdings were sized on the account's value several steps before.

    Each value is then a linear function of earlier ones: a triangular system, one block for each candidate.
    """
    from scipy.sparse.linalg import spsolve_triangular

    (later, earlier), count, by_step = pairs, gains.shape[1], summing(pairs[0], steps)
    # Values are solved for relative to a rough guess, since a long run of gains could overflow.
    guess = np.cumsum(np.log1p(np.clip(by_step @ gains, -0.5, 1)), axis=0)
    terms = gains.copy()
    terms[1:steps] += 1
    terms *= -np.exp(guess[earlier] - guess[later])
    terms[0], blocks = 0, steps * np.arange(count)
    places = ((later[:, None] + blocks).ravel(), (earlier[:, None] + blocks).ravel())
    system = sparse.csc_array((terms.ravel(), places), (steps * count,) * 2) + sparse.eye_array(steps * count)
    start = np.tile(np.arange(steps) == 0, count).astype(float)
    value = spsolve_triangular(system.tocsc(), start, unit_diagonal=True).reshape(count, steps).T
    before = np.maximum(later - 1, 0)
    with np.errstate(all="ignore"):
        return by_step @ (gains * value[earlier] / value[before] * np.exp(guess[earlier] - guess[before]))
