"""All of a simulation that no signal changes. Every candidate on the same rows shares it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from backfold.data.arrays import narrow, run_starts
from backfold.trading.decisions import CrossSections
from backfold.trading.market import Market
from backfold.trading.sums import ROUNDING, Intervals, summing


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
class TradeSchedule:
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
        return price_growth(self.market.prices.price.take(self.bar), self.earnings.indptr)

    def held_until(self) -> np.ndarray:
        """The step at which each bar's holding gives way to the next, or is written off."""
        return Places(self.step)(self.market.until.take(self.bar))

    @cached_property
    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The bars whose market is closed at the next step, and their `held_until`."""
        until = self.held_until()
        bars = np.flatnonzero(until > self.bar_step + 1)
        return bars, until[bars]

    @cached_property
    def benchmark(self) -> np.ndarray:
        return self.market.benchmark(self.step)


class Places:
    """For any time steps, how many of the recorded ones lie before each."""

    def __init__(self, step: np.ndarray) -> None:
        self.count, self._first = len(step), int(step[0])
        self._places = narrow(np.cumsum(np.bincount(step - (self._first - 1))))

    def __call__(self, steps: np.ndarray) -> np.ndarray:
        return self._places.take(np.subtract(steps, self._first, dtype=np.intp), mode="clip")


def price_growth(price: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each price over that at the latest edge."""
    return price / np.repeat(price[edges[:-1]], np.diff(edges))
