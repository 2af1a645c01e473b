"""From positions to holdings and returns, for several candidates at a time. They lie along the last axis."""

from dataclasses import dataclass

import numpy as np

from backfold.trading.cached import cached
from backfold.trading.schedule import TradeSchedule
from backfold.trading.sums import ROUNDING, Intervals, summing


@dataclass(frozen=True, eq=False)
class Account:
    schedule: TradeSchedule
    positions: np.ndarray
    """(members, candidates)"""
    factor: np.ndarray
    """(steps, candidates or 1): from the sum of an entity's open positions to its target weight."""

    @cached
    def targets(self) -> np.ndarray:
        """(trades, candidates): the weight that each trade aims at."""
        schedule = self.schedule
        targets = schedule.positions.sums(self.positions, schedule.longest)
        targets *= self.factor.take(schedule.trade_step, axis=0)
        return targets

    @cached
    def _early_targets(self) -> np.ndarray:
        """The parts of `targets` that close within a bar."""
        early = self.schedule.early
        return self.positions[early.member] * self.factor[self.schedule.trade_step[early.trade]]

    def _gains(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """(pairs, candidates): of all or some `targets`, over the account's value when they were traded."""
        early = self.schedule.early
        gains = self.schedule.earnings @ (self.targets if chosen is None else self.targets * chosen)
        if len(early.pair):
            own = self._early_targets if chosen is None else self._early_targets * chosen[early.trade]
            gains += summing(early.pair, len(gains), early.gain) @ own
        return gains

    @cached
    def _all_gains(self) -> np.ndarray:
        return self._gains()

    @cached
    def gross(self) -> np.ndarray:
        """(steps, candidates)"""
        gains, steps = self._all_gains, len(self.schedule.step)
        gross = gains if len(gains) == steps else _compounded(gains, self.schedule)
        if gross.min() > -1:
            return gross
        ruined = np.logical_or.accumulate(~(gross > -1), axis=0)
        return np.where(ruined, 0.0 - np.diff(ruined, axis=0, prepend=False), gross)

    @cached
    def _solvent(self) -> np.ndarray:
        solvent = self.gross > -1
        return solvent if solvent.all() else np.logical_and.accumulate(solvent, axis=0)

    @cached
    def _log_value(self) -> np.ndarray:
        return np.cumsum(np.log1p(np.where(self._solvent, self.gross, 0)), axis=0)

    def _rebased(self, since: np.ndarray, to: np.ndarray) -> np.ndarray:
        """Turns shares of the account's value at some steps into shares of that at later ones."""
        change = self._log_value.take(since, axis=0) - self._log_value.take(to, axis=0)
        return np.exp(change, out=change) * self._solvent.take(to, axis=0)

    def _rebased_pairs(self) -> np.ndarray:
        """The same from each pair's earlier step to its later one."""
        steps = len(self.gross)
        near = np.divide(1, 1 + self.gross, out=np.zeros(self.gross.shape), where=self._solvent)
        later, earlier = self.schedule.pairs[:, steps:]
        return np.concatenate([near, self._rebased(earlier, later)]) if len(later) else near

    @property
    def _reached(self) -> np.ndarray:
        """The `targets`, while the account lasts."""
        if self._solvent[-1].all():
            return self.targets
        return self.targets * self._solvent.take(self.schedule.trade_step, axis=0)

    @cached
    def weights(self) -> np.ndarray:
        """(bars, candidates), after any trade."""
        schedule = self.schedule
        if schedule.always_trades:
            return self._reached
        weights = schedule.at_bars(self.targets)
        weights *= schedule.growth[:, None]
        weights *= self._rebased(schedule.at_bars(schedule.trade_step), schedule.bar_step)
        return weights

    @property
    def short(self) -> np.ndarray:
        """(bars, candidates): the size of the `weights` that are short."""
        return np.maximum(-self.weights, 0)

    @cached
    def traded(self) -> np.ndarray:
        """(trades, candidates): the distance from the drifted weight to the target."""
        schedule, early, rebased = self.schedule, self.schedule.early, self._rebased_pairs()
        drifted = schedule.drift @ rebased
        left = drifted[early.trade] * self._early_targets
        drifted *= self.targets
        np.subtract.at(drifted, early.trade, left)
        traded, reached = np.empty_like(drifted), self._reached
        traded[:1] = reached[:1]
        np.subtract(reached[1:], drifted[:-1], out=traded[1:])
        np.abs(traded, out=traded)
        # A sale within the bar cannot be set against a purchase at its close.
        sold = left + self._early_targets * early.gain[:, None] * rebased[early.pair]
        np.add.at(traded, early.trade + 1, np.abs(sold))
        return traded

    @cached
    def turnover(self) -> np.ndarray:
        """(steps, candidates)"""
        turnover = self.schedule.trades_by_step @ self.traded
        return turnover * (turnover >= ROUNDING)

    def held(self, amounts: np.ndarray) -> np.ndarray:
        """(steps, candidates): the sum of some multiples of `weights`, with those whose market is closed."""
        schedule = self.schedule
        (bars, until), total = schedule.gaps, schedule.bars_by_step @ amounts
        if len(bars):
            closed = Intervals.of(schedule.bar_step[bars] + 1, until, len(total)).changes
            value = np.exp(self._log_value - self._log_value.max(axis=0))
            waiting = np.cumsum(closed @ (amounts[bars] * value[schedule.bar_step[bars]]), axis=0)[:-1]
            some = np.cumsum(closed @ (amounts[bars] != 0), axis=0)[:-1] > 0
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
        return (paid[schedule.held_until()] - paid[schedule.bar_step]) * value[schedule.bar_step]

    @cached
    def _worth(self) -> np.ndarray:
        """(pairs, candidates): turns gains into parts of the gross return of the pair's later step."""
        steps, (later, earlier) = len(self.gross), self.schedule.pairs
        worth = np.ones(self._all_gains.shape)
        worth[1:steps] = self._solvent[:-1]
        if len(later) > steps:
            worth[steps:] = self._rebased(earlier[steps:], later[steps:] - 1)
        if self._solvent[-1].all():
            return worth
        # The last loss is limited to all that there was.
        return worth / np.maximum(-(summing(later, steps) @ (self._all_gains * worth)), 1)[later]

    def gross_of(self, chosen: np.ndarray) -> np.ndarray:
        """(steps, candidates): the part of `gross` that some of the `targets` earn."""
        return summing(self.schedule.pairs[0], len(self.gross)) @ (self._gains(chosen) * self._worth)

    def earned(self) -> np.ndarray:
        """(trades, candidates): the sum of each one's parts of the gross returns."""
        early = self.schedule.early
        earned = self.targets * (self.schedule.earnings.T @ self._worth)
        np.add.at(earned, early.trade, self._early_targets * early.gain[:, None] * self._worth[early.pair])
        return earned


def _compounded(gains: np.ndarray, schedule: TradeSchedule) -> np.ndarray:
    """Gross returns, where some holdings were sized on the account's value several steps before.

    Each value is then a linear function of earlier ones: a triangular system, one block for each candidate.
    """
    from scipy.sparse.linalg import spsolve_triangular

    (later, earlier), steps, count = schedule.pairs, len(schedule.step), gains.shape[1]
    by_step, (order, rows, edges) = summing(later, steps), schedule.compounding
    # Values are solved for relative to a rough guess, since a long run of gains could overflow.
    guess = np.cumsum(np.log1p(np.clip(by_step @ gains, -0.5, 1)), axis=0)
    terms = gains.copy()
    terms[1:steps] += 1
    terms *= -np.exp(guess.take(earlier, axis=0) - guess.take(later, axis=0))
    terms = np.concatenate([terms[1:], np.ones((steps, count))]).take(order, axis=0).T.ravel()
    blocks = np.arange(count, dtype=rows.dtype)[:, None]
    edges = np.append(edges[:-1] + len(rows) * blocks, rows.dtype.type(len(terms)))
    system = summing((rows + steps * blocks).ravel(), steps * count, terms, edges)
    start = np.tile(np.arange(steps) == 0, count).astype(float)
    value = spsolve_triangular(system, start, overwrite_A=True, unit_diagonal=True).reshape(count, steps).T
    before = np.maximum(later - 1, 0)
    with np.errstate(all="ignore"):
        return by_step @ (gains * value[earlier] / value[before] * np.exp(guess[earlier] - guess[before]))
