"""What follows from the prices alone: each one's return, how long it stands, and the market's return."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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
        return np.minimum(self.next_step, write_off_steps(self.prices.entity, self.prices.step))

    @cached_property
    def continues(self) -> np.ndarray:
        """Whether the next price comes before the entity is written off."""
        return self.has_next & (self.until == self.next_step)

    @cached_property
    def last(self) -> np.ndarray:
        """The last price that a position which is open at this one can reach."""
        ends = np.flatnonzero(~self.continues)
        return np.repeat(ends, np.diff(ends, prepend=-1))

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
        prices, first = self.prices, steps[0]
        if (value := prices.benchmark) is None:
            bought = self._member & (prices.step <= first) & (first < self.until)
            shares = np.bincount(prices.entity, bought / prices.price)[prices.entity]
            gains = shares * prices.price * self.next_return * (self.next_step > first)
            value = max(bought.sum(), 1) + np.cumsum(np.bincount(self.next_step, gains, prices.steps + 1))
        return np.r_[0, np.nan_to_num(value[steps[1:]] / value[steps[1:] - 1] - 1)]
