"""What follows from the prices alone: each one's return, how long it stands, and the market's return."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backfold.data.arrays import narrow
from backfold.data.gaps import write_off_steps
from backfold.data.prices import Prices


@dataclass(frozen=True, eq=False)
class Market:
    """Arrays have a value for each price. None depends on anything later than the step that it is used at."""

    prices: Prices

    @cached_property
    def has_next(self) -> np.ndarray:
        return np.r_[self.prices.entity[1:] == self.prices.entity[:-1], False]

    @cached_property
    def next_step(self) -> np.ndarray:
        """Of the entity's next price; past the table's end if it has none."""
        return np.where(self.has_next, np.roll(self.prices.step, -1), self.prices.steps)

    @cached_property
    def next_return(self) -> np.ndarray:
        return np.where(self.has_next, np.roll(self.prices.price, -1) / self.prices.price - 1, 0)

    @cached_property
    def until(self) -> np.ndarray:
        """The step at which a price is replaced, or its entity is written off, or the table has ended."""
        return narrow(np.minimum(self.next_step, write_off_steps(self.prices.entity, self.prices.step)))

    @cached_property
    def continues(self) -> np.ndarray:
        """Whether the next price comes before the entity is written off."""
        return self.has_next & (self.until == self.next_step)

    @cached_property
    def last(self) -> np.ndarray:
        """The last price that a position which is open at this one can reach."""
        ends = np.flatnonzero(~self.continues)
        return np.repeat(narrow(ends), np.diff(ends, prepend=-1))

    @cached_property
    def _member(self) -> np.ndarray:
        return np.ones(len(self.prices), bool) if self.prices.member is None else self.prices.member

    @cached_property
    def returns(self) -> np.ndarray:
        """For each time step, the return of equal weights in the universe."""
        size, member = self.prices.steps + 1, self._member
        live = np.cumsum(np.bincount(self.prices.step, member, size) - np.bincount(self.until, member, size))
        total = np.bincount(self.next_step, self.next_return * (member & self.continues), size)
        return (total / np.maximum(np.roll(live, 1), 1))[:-1]

    def benchmark(self, steps: np.ndarray) -> np.ndarray:
        """Its return into each of these steps, from the first. It is not held over the steps between them."""
        first, value = steps[0], self.prices.benchmark
        value = self._buy_and_hold(first, steps[-1]) if value is None else value[first:]
        later = steps[1:] - first
        return np.r_[0, np.nan_to_num(value[later] / value[later - 1] - 1)]

    def _buy_and_hold(self, first: int, last: int) -> np.ndarray:
        """At each step from one to the other, the value of equal amounts that were bought at the first."""
        prices = self.prices
        entity = np.arange(prices.entity[-1] + 1)
        bought = prices.after(np.array(first), entity) - 1
        stands = (
            (prices.entity[bought] == entity) & (prices.step[bought] <= first) & (first < self.until[bought])
        )
        entity, bought = (one[stands & self._member[bought]] for one in (entity, bought))
        counts = prices.after(np.array(last), entity) - 1 - bought
        held = np.repeat(bought - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        gains = np.repeat(1 / prices.price[bought], counts) * prices.price[held] * self.next_return[held]
        return max(len(bought), 1) + np.cumsum(
            np.bincount(self.next_step[held] - first, gains, last + 1 - first)
        )
