"""Which rows make each cross-section, and when their positions open and close. No signal changes this."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from backfold.data.arrays import count_within, narrow, run_starts, stable_order
from backfold.data.table import Table
from backfold.errors import InputError
from backfold.study.trading import Trading
from backfold.trading.calendars import period_ends
from backfold.trading.market import Market

_MOST_CARRIED, _CARRIED_A_ROW = 20_000_000, 20


@dataclass(frozen=True, eq=False)
class CrossSections:
    """In time order. Their members follow one another."""

    source: np.ndarray | slice
    """For each member, its row among those that are traded."""
    acts: np.ndarray | None
    """For each member, whether it takes a position, if some are only there to be compared with."""
    step: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    """How many each has. Those whose market is closed are left out where the rule does not read them."""
    size: np.ndarray
    """The entities in each."""

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From a value for each cross-section to one for each member."""
        return values if self.members.sum() == len(self.step) else np.repeat(values, self.members)


class Lifetimes(NamedTuple):
    """For each position, places in the prices and time steps."""

    opens: np.ndarray
    """Whether it ever does."""
    sells: np.ndarray
    """Whether it ends in a trade, and not in a write-off or with the table."""
    entry: np.ndarray
    exit: np.ndarray
    """The first price at which it is no longer held. After a write-off, that may be another entity's."""
    opening_step: np.ndarray
    closing_step: np.ndarray
    """The number of time steps if it is still open when the table ends."""
    exit_price: np.ndarray | None
    """Where it closes within a bar; NaN elsewhere."""

    @property
    def early(self) -> np.ndarray:
        """The positions that close within a bar."""
        price = self.exit_price
        return np.zeros(0, int) if price is None else np.flatnonzero(self.opens & (price > 0))

    @property
    def early_price(self) -> np.ndarray:
        return np.zeros(0) if self.exit_price is None else self.exit_price[self.early]


@dataclass(frozen=True, eq=False)
class Decisions:
    table: Table
    rules: Trading
    market: Market

    @cached_property
    def entity(self) -> np.ndarray:
        return self.table.timeline.entity_codes

    @cached_property
    def _latest(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row: its entity's latest price, and the step until which that stands; 0 if none does."""
        prices, step = self.market.prices, self.table.timeline.step
        # In the prices' own order the search stays in cache.
        order = stable_order(self.entity)
        latest = np.empty(len(step), np.intp)
        latest[order] = prices.after(step[order], self.entity[order]) - 1
        until = self.market.until[latest]
        stands = (latest >= 0) & (prices.entity[latest] == self.entity) & (step < until)
        return narrow(latest), np.where(stands, until, 0)

    @cached_property
    def stands_until(self) -> np.ndarray:
        """The step from which a row no longer belongs to the cross-sections."""
        step = self.table.timeline.step
        until = np.maximum(self._latest[1], step + 1)
        waiting = np.flatnonzero(until > step + 1)
        # Only a row without a price can come before the next price.
        waiting = np.union1d(waiting, np.flatnonzero(self.market.prices.step[self._latest[0]] != step))
        waiting = waiting[np.argsort(self.entity[waiting], kind="stable")]
        same = self.entity[waiting[1:]] == self.entity[waiting[:-1]]
        until[waiting[:-1][same]] = np.minimum(until[waiting[:-1]], step[waiting[1:]])[same]
        return narrow(until)

    @cached_property
    def rebalancings(self) -> np.ndarray | None:
        return period_ends(self.table.timeline, self.rules.rebalance) if self.rules.rebalance else None

    def cross_sections(self, rows: np.ndarray) -> CrossSections:
        step, until = self.table.timeline.step[rows], self.stands_until[rows]
        starts, rebalancing = run_starts(step), self.rebalancings is not None
        steps, members = step[starts], np.diff(starts, append=len(rows))
        # Most rows stand for their own step alone.
        waits = np.flatnonzero(until > step + 1)
        if not rebalancing and not len(waits):
            return CrossSections(slice(None), None, steps, starts, members, members)
        steps = steps if self.rebalancings is None else self.rebalancings
        first = np.repeat(np.searchsorted(steps, step[starts]), members)
        stop = np.repeat(np.searchsorted(steps, step[starts], "right"), members)
        stop[waits] = np.searchsorted(steps, until[waits])
        edges = len(steps) + 1
        sizes = np.cumsum(np.bincount(first, None, edges) - np.bincount(stop, None, edges))[:-1]
        counts = stop - first
        compares = self.rules.ranks or callable(self.rules.position)
        if not rebalancing and (not compares or counts.max() == 1):
            return CrossSections(slice(None), None, steps, starts, members, sizes)
        if counts.sum() > max(_MOST_CARRIED, _CARRIED_A_ROW * len(rows)):
            raise InputError(
                "The entities seldom share a time, so comparing them at every step would take too long. "
                "Set `trading.rebalance`, or put the entities on common time steps."
            )
        source = np.repeat(np.arange(len(rows)), counts)
        section = first[source] + count_within(counts)
        order = np.argsort(section, kind="stable")
        source, section = source[order], section[order]
        acts = None if rebalancing else section == first[source]
        steps, sizes = steps[sizes > 0], sizes[sizes > 0]
        return CrossSections(source, acts, steps, np.cumsum(sizes) - sizes, sizes, sizes)

    def lifetimes(self, rows: np.ndarray, sections: CrossSections) -> Lifetimes:
        """Of each member's position in these rows' cross-sections."""
        rows = rows[sections.source]
        if self.rebalancings is not None:
            return self._lifetimes(rows, sections.spread(sections.step))
        life = Lifetimes._make(None if one is None else one.take(rows) for one in self._own_lifetimes)
        if sections.acts is None:
            return life
        return life._replace(opens=life.opens & sections.acts, closing_step=life.closing_step * sections.acts)

    def entry_order(self, rows: np.ndarray, life: Lifetimes) -> np.ndarray:
        """Sorts the positions of these members' rows by entity, and each entity's by their entries."""
        return stable_order(self.entity.take(rows))

    @cached_property
    def _own_lifetimes(self) -> Lifetimes:
        """Of the position that each row opens at its own step."""
        return self._lifetimes(np.arange(len(self.table)), self.table.timeline.step)

    def _lifetimes(self, rows: np.ndarray, step: np.ndarray) -> Lifetimes:
        """Of the positions that these rows open for the cross-sections at these steps."""
        market, prices = self.market, self.market.prices
        latest, until = (one[rows] for one in self._latest)
        last, entry = market.last[latest], self.delayed(latest.astype(np.intp), step)
        exit, exit_price = self._exits(rows, step, np.minimum(entry, last))
        sells = exit <= last
        closing = np.where(sells, prices.step[np.minimum(exit, last)], market.until[last])
        exit = np.minimum(exit, last + 1)
        return Lifetimes(
            (until > 0) & (entry < exit),
            sells,
            narrow(entry),
            narrow(exit),
            prices.step[np.minimum(entry, last)],
            narrow(np.where(until > 0, np.maximum(closing, step), step)),
            None if exit_price is None else np.where(sells, exit_price, np.nan),
        )

    def delayed(self, latest: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The price at which what is decided at `step` is traded."""
        return latest + (self.rules.lag or self.market.prices.step[latest] != step)

    def _exits(
        self, rows: np.ndarray, step: np.ndarray, entry: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        timeline, prices, hold = self.table.timeline, self.market.prices, self.rules.hold
        if hold and not hold.is_duration:
            return entry + int(hold.amount), None
        entity, price = self.entity[rows], None
        if hold:
            due = np.searchsorted(timeline.steps, timeline.clock.add(timeline.steps, hold))[
                prices.step[entry]
            ]
            return prices.after(due - 1, entity), None
        if self.rebalancings is not None:
            due = np.r_[self.rebalancings, prices.steps][np.searchsorted(self.rebalancings, step, "right")]
        else:
            assert self.table.exits is not None
            due = np.searchsorted(timeline.steps, self.table.exits["time"].to_numpy()[rows])
            price = self.table.exits["price"].to_numpy()[rows]
        latest = prices.after(due, entity) - 1
        if price is not None:
            price = np.where(prices.step[latest] == due, price, np.nan)
            if not (at_close := np.isnan(price)).all():
                return np.where(at_close, self.delayed(latest, due), latest), price
        return self.delayed(latest, due), None

    @cached_property
    def closing_steps(self) -> np.ndarray:
        """For each row, the last time step that its positions read; its own if it takes none."""
        rows, closing = np.arange(len(self.table)), self.table.timeline.step.copy()
        if self.rebalancings is None:
            life = self._own_lifetimes
        else:
            sections = self.cross_sections(rows)
            life, rows = self.lifetimes(rows, sections), rows[sections.source]
        closing[rows] = np.minimum(life.closing_step, self.market.prices.steps - 1)
        return narrow(closing)
