"""Which rows make each cross-section, and when their positions open and close. No signal changes this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backfold.data.table import Table
from backfold.data.timeline import distinct, stable_order
from backfold.errors import InputError
from backfold.study.trading import Trading
from backfold.trading.calendars import period_ends
from backfold.trading.market import Market

_MOST_CARRIED, _CARRIED_A_ROW = 20_000_000, 20


@dataclass(frozen=True, eq=False)
class CrossSections:
    """A value for each member of each cross-section, in time order."""

    source: np.ndarray | slice
    """Its row, among those that are traded."""
    step: np.ndarray
    size: np.ndarray
    """The entities in its cross-section."""
    acts: np.ndarray | slice
    """The members that take a position. The others are there to be compared with."""


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """For each position, places in the prices and time steps."""

    opens: np.ndarray
    """Whether it ever does."""
    entry: np.ndarray
    exit: np.ndarray
    """The first price at which it is no longer held. After a write-off, that may be another entity's."""
    closing_step: np.ndarray
    """The number of time steps if it is still open when the table ends."""
    exit_price: np.ndarray | None
    """Where it closes within a bar; NaN elsewhere."""


@dataclass(frozen=True, eq=False)
class Decisions:
    table: Table
    rules: Trading
    market: Market

    @cached_property
    def entity(self) -> np.ndarray:
        entity = self.table.timeline.entity
        return np.zeros(len(self.table), np.int32) if entity is None else entity

    @cached_property
    def _latest(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row: its entity's latest price, and the step until which that stands; 0 if none does."""
        prices, step = self.market.prices, self.table.timeline.step
        # In the prices' own order the search stays in cache.
        order = stable_order(self.entity)
        latest = np.empty(len(step), np.intp)
        latest[order] = prices.after(step[order], self.entity[order]) - 1
        until = self.market.until[latest]
        return latest, np.where(
            (latest >= 0) & (prices.entity[latest] == self.entity) & (step < until), until, 0
        )

    @cached_property
    def _stands_until(self) -> np.ndarray:
        """The step from which a row no longer belongs to the cross-sections."""
        step = self.table.timeline.step
        until = np.maximum(self._latest[1], step + 1)
        waiting = np.flatnonzero(until > step + 1)
        # Only a row without a price can come before the next price.
        waiting = np.union1d(waiting, np.flatnonzero(self.market.prices.step[self._latest[0]] != step))
        waiting = waiting[np.argsort(self.entity[waiting], kind="stable")]
        same = self.entity[waiting[1:]] == self.entity[waiting[:-1]]
        until[waiting[:-1][same]] = np.minimum(until[waiting[:-1]], step[waiting[1:]])[same]
        return until

    @cached_property
    def rebalancings(self) -> np.ndarray | None:
        return period_ends(self.table.timeline, self.rules.rebalance) if self.rules.rebalance else None

    def cross_sections(self, rows: np.ndarray) -> CrossSections:
        step, rebalancing = self.table.timeline.step[rows], self.rebalancings is not None
        steps = distinct(step) if self.rebalancings is None else self.rebalancings
        first, stop = np.searchsorted(steps, step), np.searchsorted(steps, self._stands_until[rows])
        sizes = np.cumsum(np.bincount(first, None, len(steps) + 1) - np.bincount(stop, None, len(steps) + 1))
        counts = stop - first
        compares = self.rules.ranks or callable(self.rules.position)
        if not rebalancing and (not compares or counts.max() == 1):
            return CrossSections(slice(None), step, sizes[first], slice(None))
        if counts.sum() > max(_MOST_CARRIED, _CARRIED_A_ROW * len(rows)):
            raise InputError(
                "The entities seldom share a time, so comparing them at every step would take too long. "
                "Set `trading.rebalance`, or put the entities on common time steps."
            )
        source = np.repeat(np.arange(len(rows)), counts)
        section = first[source] + np.arange(len(source)) - np.repeat(np.cumsum(counts) - counts, counts)
        order = np.argsort(section, kind="stable")
        source, section = source[order], section[order]
        acts = slice(None) if rebalancing else np.flatnonzero(section == first[source])
        return CrossSections(source, steps[section], sizes[section], acts)

    def lifetimes(self, rows: np.ndarray, step: np.ndarray) -> Lifetimes:
        """Of the positions that these rows open for the cross-sections at these steps."""
        market, prices = self.market, self.market.prices
        latest, until = (one[rows] for one in self._latest)
        last, entry = market.last[latest], self._delayed(latest, step)
        exit, exit_price = self._exits(rows, step, np.minimum(entry, last))
        closing = np.where(exit > last, market.until[last], prices.step[np.minimum(exit, last)])
        exit_price = None if exit_price is None else np.where(exit > last, np.nan, exit_price)
        exit = np.minimum(exit, last + 1)
        return Lifetimes(
            (until > 0) & (entry < exit),
            entry,
            exit,
            np.where(until > 0, np.maximum(closing, step), step),
            exit_price,
        )

    def _delayed(self, latest: np.ndarray, step: np.ndarray) -> np.ndarray:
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
            if not (within := np.isnan(price)).all():
                return np.where(within, self._delayed(latest, due), latest), price
        return self._delayed(latest, due), None

    @cached_property
    def closing_steps(self) -> np.ndarray:
        """For each row, the last time step that its positions read; its own if it takes none."""
        rows, closing = np.arange(len(self.table)), self.table.timeline.step.copy()
        if self.rebalancings is not None:
            sections = self.cross_sections(rows)
            rows, step = rows[sections.source], sections.step
        else:
            step = closing.copy()
        closing[rows] = np.minimum(self.lifetimes(rows, step).closing_step, self.market.prices.steps - 1)
        return closing
