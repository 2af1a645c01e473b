"""All of a simulation that no signal changes. Every candidate on the same rows shares it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from backfold.data.timeline import distinct, run_starts, stable_order
from backfold.splits.rows import Rows
from backfold.trading.decisions import CrossSections, Decisions, Lifetimes
from backfold.trading.market import Market
from backfold.trading.sums import ROUNDING, Intervals, narrow, summing


class Cohorts(NamedTuple):
    """Consecutive members of a cross-section whose positions open together and close together."""

    starts: np.ndarray
    section: np.ndarray
    share: np.ndarray
    """Of the entities in its cross-section."""
    open: Intervals
    """Over the steps."""


class EarlyExits(NamedTuple):
    """The positions that close within a bar."""

    member: np.ndarray
    trade: np.ndarray
    """The last one that holds each."""
    pair: np.ndarray
    gain: np.ndarray
    """What its exit price adds to the return of that pair, for each unit of its weight at the trade."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """For trading some rows from flat.

    A bar here is one entity's price at one step. Only those that may be held or traded are kept, by entity.
    A trade is a bar at which the entity trades to its target. It keeps those shares until its next trade.
    """

    market: Market
    sections: CrossSections
    step: np.ndarray
    """The time steps of the record. Other steps below are places in this."""
    longest: int
    """No more cross-sections than this have positions open at once."""
    cohorts: Cohorts
    bar: np.ndarray
    """Places in the prices."""
    bar_step: np.ndarray
    positions: Intervals
    """Over the trades, for each member of the cross-sections. It is empty for one that opens no position."""
    pairs: np.ndarray
    """(2, pairs): the step at which a return is earned, and that at which its holding was traded."""
    earnings: sparse.csc_array
    """(pairs, trades): what a weight of 1 earns, with an entry for each bar."""
    drift: sparse.csr_array
    """(trades, pairs): what a weight of 1 has become by the next trade; 0 if it is gone by then."""
    early: EarlyExits

    @classmethod
    def of(cls, decisions: Decisions, rows: np.ndarray) -> "Schedule":
        market, prices = decisions.market, decisions.market.prices
        sections = decisions.cross_sections(rows)
        life = decisions.lifetimes(rows, sections)
        step = _record(decisions, rows, sections, life)
        recorded = _Places(step)
        bar, entry, exit = _bars(life, decisions.entity[rows[sections.source]])
        bar_step = recorded(prices.step.take(bar))
        cohorts, orders = _cohorts(sections, life, recorded)
        carries = market.continues.take(bar)
        carries[:-1] &= np.diff(bar) == 1
        carries[-1:] = False
        events = np.cumsum(np.bincount(orders, None, len(step) + 1)).take(bar_step)
        trades = np.ones(len(bar) + 1, bool)
        trades[1:-1] = (events[1:] != events[:-1]) | ~carries[:-1]
        edges, next_step = narrow(np.flatnonzero(trades)), market.next_step.take(bar)
        earned_at = np.minimum(recorded(next_step), len(step) - 1)
        earns = step.take(earned_at) == next_step
        gain, traded_at = market.next_return.take(bar) * earns, bar_step
        drift, early = (1 + gain) * carries, life.early
        early_bar, closed_at = exit[early] - 1, life.exit[early]
        early_gain = (life.early_price - prices.price[closed_at]) / prices.price[closed_at - 1]
        last: np.ndarray | slice = slice(None)
        if not trades.all():
            growth, last = _growth(prices.price.take(bar), edges), edges[1:] - 1
            traded_at = np.repeat(bar_step[edges[:-1]], np.diff(edges))
            gain, drift, early_gain = (
                gain * growth,
                drift[last] * growth[last],
                early_gain * growth[early_bar],
            )
            trade = np.cumsum(trades, dtype=edges.dtype) - 1
            entry, exit = trade.take(entry), trade.take(exit)
        pair, pairs = _pairs(earned_at, np.where(earns, traded_at, earned_at - 1), len(step))
        return cls(
            market=market,
            sections=sections,
            step=step,
            longest=int(np.max(life.closing_step[cohorts.starts] - sections.step[cohorts.section], initial=0))
            + 1,
            cohorts=cohorts,
            bar=narrow(bar),
            bar_step=bar_step,
            positions=Intervals.of(entry, exit, len(edges) - 1),
            pairs=pairs,
            earnings=summing(pair, pairs.shape[1], gain, edges),
            drift=summing(pair[last], pairs.shape[1], drift, edges if trades.all() else None).T,
            early=EarlyExits(early, exit[early] - 1, pair[early_bar], early_gain),
        )

    @property
    def trades(self) -> np.ndarray:
        """Their places among the bars."""
        return self.earnings.indptr[:-1]

    @property
    def always_trades(self) -> bool:
        return len(self.trades) == len(self.bar)

    def is_flat_before(self, place: int) -> bool:
        """Whether time steps are passed over before this place, and no holding earns across them."""
        later, earlier = self.pairs[:, len(self.step) :]
        passes = place > 0 and self.step[place] > self.step[place - 1] + 1
        return bool(passes and not ((earlier < place) & (later >= place)).any())

    def at_bars(self, values: np.ndarray) -> np.ndarray:
        """For each bar, the value of its entity's latest trade."""
        return values if self.always_trades else np.repeat(values, np.diff(self.earnings.indptr), axis=0)

    def averaging(self, weights: np.ndarray | None = None) -> np.ndarray:
        """(steps, candidates or 1): 1 over the number of whole cross-sections that are open.

        A position counts by its share of the `weights` (candidates, members) of its own, or else as 1 / N.
        """
        cohorts = self.cohorts
        if weights is None or len(cohorts.starts) == len(self.sections.step):
            return self._equal_averaging
        sizes = np.add.reduceat(np.abs(weights), cohorts.starts, axis=1)
        gross = np.add.reduceat(sizes, run_starts(cohorts.section), axis=1).take(cohorts.section, axis=1)
        return self._averaging(
            np.where(gross > ROUNDING, sizes / np.maximum(gross, ROUNDING), cohorts.share).T
        )

    @cached_property
    def _equal_averaging(self) -> np.ndarray:
        return self._averaging(self.cohorts.share[:, None])

    def _averaging(self, shares: np.ndarray) -> np.ndarray:
        # Below 1, the last position to close would be given the whole account.
        return 1 / np.maximum(self.cohorts.open.sums(shares, self.longest), 1)

    @cached_property
    def compounding(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The order, rows and edges that make a CSC matrix of the pairs but the first, and a diagonal."""
        steps = np.arange(len(self.step))
        later, earlier = np.concatenate([self.pairs[:, 1:], [steps, steps]], axis=1)
        order = np.argsort(earlier * len(steps) + later, kind="stable")
        return narrow(order), narrow(later[order]), narrow(np.r_[0, np.cumsum(np.bincount(earlier))])

    @cached_property
    def trade_step(self) -> np.ndarray:
        return self.bar_step if self.always_trades else self.bar_step[self.trades]

    @cached_property
    def trades_by_step(self) -> sparse.csc_array:
        return summing(self.trade_step, len(self.step), edges=self.drift.indptr)

    @cached_property
    def bars_by_step(self) -> sparse.csc_array:
        return self.trades_by_step if self.always_trades else summing(self.bar_step, len(self.step))

    @cached_property
    def growth(self) -> np.ndarray:
        """For each bar, its price over that of the latest trade."""
        return _growth(self.market.prices.price.take(self.bar), self.earnings.indptr)

    def held_until(self) -> np.ndarray:
        """The step at which each bar's holding gives way to the next, or is written off."""
        return _Places(self.step)(self.market.until.take(self.bar))

    @cached_property
    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The bars whose market is closed at the next step, and their `held_until`."""
        until = self.held_until()
        bars = np.flatnonzero(until > self.bar_step + 1)
        return bars, until[bars]

    @cached_property
    def benchmark(self) -> np.ndarray:
        return self.market.benchmark(self.step)


class _Places:
    """For any time steps, how many of the recorded ones lie before each."""

    def __init__(self, step: np.ndarray) -> None:
        self.count, self._first = len(step), int(step[0])
        self._places = narrow(np.cumsum(np.bincount(step - (self._first - 1))))

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        return self._places.take(np.subtract(steps, self._first, dtype=np.intp), mode="clip")


def _record(decisions: Decisions, rows: np.ndarray, sections: CrossSections, life: Lifetimes) -> np.ndarray:
    """Only the steps of other splits' rows, with no position open, are passed over."""
    timeline, total = decisions.table.timeline, decisions.market.prices.steps
    steps = distinct(timeline.step[rows])
    stop, gaps = steps + 1, np.flatnonzero(np.diff(steps) > 1)
    # Waiting for the next decision is part of the record: without it, ratios a year are too high.
    waits = gaps[timeline.step[np.searchsorted(timeline.step, steps[gaps], "right")] == steps[gaps + 1]]
    stop[waits] = steps[waits + 1]
    closing = np.maximum.reduceat(life.closing_step, sections.starts)
    first, stop = np.r_[steps, sections.step], np.minimum(np.r_[stop, closing + 1], total)
    return Rows.union([Rows(np.column_stack([first, stop]))]).index(timeline)


def _bars(life: Lifetimes, entity: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prices from each position's entry to its exit, and the places of those two among them."""
    # By entity, the entries are in order.
    order = stable_order(entity)
    order = order if life.opens.all() else order[life.opens.take(order)]
    entry, exit = life.entry.take(order), life.exit.take(order)
    reached = np.maximum.accumulate(exit + life.sells.take(order))
    passed = np.maximum(entry - np.r_[entry.dtype.type(0), reached][:-1], 0)
    skipped = np.cumsum(passed, dtype=passed.dtype)
    places = np.zeros((2, len(entity)), entry.dtype)
    places[0][order], places[1][order] = entry - skipped, exit - skipped
    jumps = np.flatnonzero(passed)
    bar = np.ones(reached[-1] - skipped[-1] if len(order) else 0, np.intp)
    bar[:1] = 0
    bar[entry[jumps] - skipped[jumps]] += passed[jumps]
    return np.cumsum(bar, out=bar), places[0], places[1]


def _cohorts(sections: CrossSections, life: Lifetimes, recorded: _Places) -> tuple[Cohorts, np.ndarray]:
    """Also the steps at which any position opens or closes."""
    new = np.zeros(len(life.opens), bool)
    new[sections.starts] = True
    for one in (life.opens, life.sells, life.opening_step, life.closing_step):
        new[1:] |= one[1:] != one[:-1]
    starts = np.flatnonzero(new)
    opens = life.opens[starts]
    opening, closing = (recorded(one[starts]) * opens for one in (life.opening_step, life.closing_step))
    section = np.repeat(np.arange(len(sections.starts)), np.add.reduceat(new, sections.starts))
    # A write-off is no trade. In a large universe it would undo the drift at nearly every step.
    orders = np.r_[opening[opens], closing[opens & life.sells[starts]]]
    share = np.diff(starts, append=len(new)) / sections.size[section]
    return Cohorts(
        narrow(starts), narrow(section), share, Intervals.of(opening, closing, recorded.count)
    ), orders


def _growth(price: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return price / np.repeat(price[edges[:-1]], np.diff(edges))


def _pairs(earned_at: np.ndarray, traded_at: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The first pairs are each step with the one before it."""
    pair, far = earned_at.copy(), np.flatnonzero(traded_at < earned_at - 1)
    found, keys = pd.factorize(earned_at[far] * np.int64(steps) + traded_at[far], sort=True)
    pair[far] = steps + found
    near = [np.arange(steps), np.maximum(np.arange(steps) - 1, 0)]
    return pair, np.concatenate([near, np.divmod(keys, steps)], axis=1, dtype=pair.dtype)
