"""All of a simulation that no signal changes. Every candidate on the same rows shares it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from backfold.data.timeline import distinct, stable_order
from backfold.splits.rows import Rows
from backfold.trading.decisions import CrossSections, Decisions, Lifetimes


def summing(groups: np.ndarray, count: int, factors: np.ndarray | float = 1.0) -> sparse.csc_array:
    """The matrix that adds the rows of an array, times `factors`, into `count` groups."""
    data = np.broadcast_to(np.asarray(factors, float), len(groups)).copy()
    return sparse.csc_array((data, groups, np.arange(len(groups) + 1)), (count, len(groups)))


def _open_between(first: np.ndarray, stop: np.ndarray, count: int) -> sparse.csc_array:
    """The running sum of its product adds each row from its `first` up to its `stop`."""
    edges, signs = np.column_stack([first, stop]).ravel(), np.tile([1.0, -1.0], len(first))
    return sparse.csc_array((signs, edges, 2 * np.arange(len(first) + 1)), (count + 1, len(first)))


def _covered(first: np.ndarray, stop: np.ndarray) -> Rows:
    return Rows.union([Rows(np.column_stack([first, stop]))])


def _places(covered: Rows, values: np.ndarray) -> np.ndarray:
    """How many of the covered numbers lie below each value, which is not below the first."""
    starts, sizes = covered.ranges[:, 0], covered.ranges[:, 1] - covered.ranges[:, 0]
    found = np.searchsorted(starts, values, "right") - 1
    return (np.cumsum(sizes) - sizes)[found] + np.minimum(values - starts[found], sizes[found])


@dataclass(frozen=True, eq=False)
class Schedule:
    """For trading some rows from flat.

    A bar here is one entity's price at one step. Only those that may be held or traded are kept, by entity.
    """

    sections: CrossSections
    opened: np.ndarray
    """The members of the cross-sections that open a position."""
    step: np.ndarray
    """The time steps of the record. Other steps below are places in this."""
    bar: np.ndarray
    """Places in the prices."""
    bar_step: np.ndarray
    held_until: np.ndarray
    """The step at which a bar's holding gives way to the next, or is written off."""
    positions: sparse.csc_array
    """(bars + 1, positions): see `_open_between`."""
    counts: sparse.csc_array
    """(steps + 1, positions), likewise."""
    trades: np.ndarray
    """Whether the entity trades at a bar."""
    anchor: np.ndarray
    """The bar of its latest trade."""
    growth: np.ndarray
    """The price over that of the anchor."""
    next_return: np.ndarray
    carries: np.ndarray
    """Whether the holding is still there at the next bar."""
    pair: np.ndarray
    """Which of the `pairs` a bar's next return belongs to."""
    pairs: np.ndarray
    """(2, pairs): the step at which a return is earned, and that at which its holding was traded."""
    early: np.ndarray
    """The positions that close within a bar."""
    early_bar: np.ndarray
    """The last bar that holds each of those."""
    early_return: np.ndarray
    """What its exit price adds to that bar's next return."""

    @classmethod
    def of(cls, decisions: Decisions, rows: np.ndarray) -> "Schedule":
        market, timeline = decisions.market, decisions.table.timeline
        prices, sections = market.prices, decisions.cross_sections(rows)
        members = np.arange(len(sections.step))[sections.acts]
        own = rows[sections.source][members]
        life = decisions.lifetimes(own, sections.step[members])
        record = _record(decisions, rows, sections.step[members], life)
        step = record.index(timeline)
        # By entity, like the bars.
        kept = np.flatnonzero(life.opens)
        entity = decisions.entity[own[kept]]
        kept = kept[stable_order(entity)]
        entry, exit = life.entry[kept], life.exit[kept]
        covered = _covered(entry, np.minimum(exit, market.last[entry]) + 1)
        bar = covered.index(timeline)
        place = np.searchsorted(step, np.arange(step[0], step[-1] + 2))

        def recorded(steps: np.ndarray) -> np.ndarray:
            return place.take(steps - step[0], mode="clip")

        bar_step, opening, closing = map(
            recorded, (prices.step[bar], prices.step[entry], life.closing_step[kept])
        )
        carries = market.continues[bar] & (np.roll(bar, -1) == bar + 1)
        # A write-off is no trade. In a large universe it would undo the drift at nearly every step.
        orders = np.r_[opening, closing[exit <= market.last[entry]]]
        events = np.cumsum(np.bincount(orders, None, len(step) + 1))[bar_step]
        trades = (events != np.roll(events, 1)) | ~np.roll(carries, 1)
        anchor = np.maximum.accumulate(np.where(trades, np.arange(len(bar)), 0))
        earned_at = np.minimum(recorded(market.next_step[bar]), len(step) - 1)
        earns = step[earned_at] == market.next_step[bar]
        pair, pairs = _pairs(earned_at, np.where(earns, bar_step[anchor], earned_at - 1), len(step))
        early = np.zeros(0, int) if life.exit_price is None else np.flatnonzero(life.exit_price[kept] > 0)
        fills = np.zeros(0) if life.exit_price is None else life.exit_price[kept[early]]
        return cls(
            sections=sections,
            opened=members[kept],
            step=step,
            bar=bar,
            bar_step=bar_step,
            held_until=recorded(market.until[bar]),
            positions=_open_between(_places(covered, entry), _places(covered, exit), len(bar)),
            counts=_open_between(opening, closing, len(step)),
            trades=trades,
            anchor=anchor,
            growth=prices.price[bar] / prices.price[bar[anchor]],
            next_return=market.next_return[bar] * earns,
            carries=carries,
            pair=pair,
            pairs=pairs,
            early=early,
            early_bar=_places(covered, exit[early] - 1),
            early_return=(fills - prices.price[exit[early]]) / prices.price[exit[early] - 1],
        )

    @cached_property
    def always_trades(self) -> bool:
        return bool(self.trades.all())

    @cached_property
    def earnings(self) -> sparse.csc_array:
        """(pairs, bars)"""
        return summing(self.pair, self.pairs.shape[1], self.next_return)

    @cached_property
    def by_step(self) -> sparse.csc_array:
        return summing(self.bar_step, len(self.step))

    @cached_property
    def gaps(self) -> tuple[np.ndarray, sparse.csc_array]:
        """The bars whose market is closed at the next step, and the steps for which it stays so."""
        bars = np.flatnonzero(self.held_until > self.bar_step + 1)
        return bars, _open_between(self.bar_step[bars] + 1, self.held_until[bars], len(self.step))


def _record(decisions: Decisions, rows: np.ndarray, decided: np.ndarray, life: Lifetimes) -> Rows:
    """Only the steps of other splits' rows, with no position open, are passed over."""
    timeline, total = decisions.table.timeline, decisions.market.prices.steps
    steps = distinct(timeline.step[rows])
    stop = steps + 1
    # Waiting for the next decision is part of the record: without it, ratios a year are too high.
    following = np.searchsorted(timeline.step, steps[:-1], "right")
    waits = np.flatnonzero(timeline.step[following] == steps[1:])
    stop[waits] = steps[waits + 1]
    starts = np.flatnonzero(np.diff(decided, prepend=-1))
    closing = np.maximum.reduceat(life.closing_step, starts) if len(starts) else starts
    return _covered(np.r_[steps, decided[starts]], np.minimum(np.r_[stop, closing + 1], total))


def _pairs(earned_at: np.ndarray, traded_at: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The first pairs are each step with the one before it."""
    traded_at = np.maximum(traded_at, 0)
    pair, far = earned_at.copy(), np.flatnonzero(traded_at < earned_at - 1)
    keys, found = np.unique(earned_at[far] * steps + traded_at[far], return_inverse=True)
    pair[far] = steps + found
    near = [np.arange(steps), np.maximum(np.arange(steps) - 1, 0)]
    return pair, np.concatenate([near, np.divmod(keys, steps)], axis=1)
