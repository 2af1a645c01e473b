"""How far each row's label looks: its entity's rows up to the horizon."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from backfold.data.arrays import run_starts
from backfold.data.gaps import write_off_steps
from backfold.data.months import MonthlyDates
from backfold.data.timeline import Timeline
from backfold.study.spans import Span

# No weekend or holiday lasts so long, and rows that come at random are seldom so far apart.
_LONGEST_CLOSURE_DAYS, _MOST_USUAL_GAPS = 14, 10


@dataclass(frozen=True, eq=False)
class HorizonPrices:
    """For each visit."""

    price: np.ndarray
    """At the horizon, or the last one of an entity that ends sooner. NaN if there is none."""
    known_at: np.ndarray
    """The time at which that is settled."""
    pending: np.ndarray
    """Whether only rows after the table's end could settle it."""


@dataclass(frozen=True, eq=False)
class Windows:
    """A value for each visit: the distinct times of each entity, one entity after another."""

    timeline: Timeline
    """Of the rows."""
    horizon: Span
    order: np.ndarray
    """The rows, by entity."""
    starts: np.ndarray
    """Where each visit's rows begin in `order`."""
    rows: np.ndarray
    """Its first row."""
    time: np.ndarray
    step: np.ndarray
    owner: np.ndarray
    due: np.ndarray
    """The time of the horizon."""
    last: np.ndarray
    """The last visit in the window."""
    complete: np.ndarray
    """Whether the entity's rows last until the horizon."""
    observable: np.ndarray
    """Whether the table's do."""

    @classmethod
    def of(cls, timeline: Timeline, horizon: Span, stop_short: bool) -> "Windows":
        """A duration that ends between visits stops at the one before if `stop_short`, else at the next."""
        steps, count, order = timeline.steps, len(timeline), timeline.entity_order()
        owner = timeline.entity_codes[order].astype(np.int64)
        starts = run_starts(owner * count + timeline.step[order])
        rows, owner = order[starts], owner[starts]
        time, step, due = timeline.time[rows], timeline.step[rows], timeline.with_horizon(horizon).end[rows]
        if horizon.unit == "months" and timeline.monthly:
            due = _monthly_ends(timeline.monthly, time, owner, horizon)
        final = np.cumsum(np.bincount(owner))[owner] - 1
        if horizon.is_duration:
            side: Literal["left", "right"] = "right" if stop_short else "left"
            base = owner * (len(steps) + 1)
            due_step = steps.searchsorted(due, side) - stop_short
            wanted = (base + step).searchsorted(base + due_step, side) - stop_short
            complete, observable = due <= time[final], due <= steps[-1]
        else:
            wanted = np.arange(len(rows)) + min(horizon.count(len(steps)), len(steps))
            complete, observable = wanted <= final, step[final] + wanted - final < len(steps)
        last = np.minimum(wanted, final)
        return cls(timeline, horizon, order, starts, rows, time, step, owner, due, last, complete, observable)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        spread = np.empty(len(self.order), values.dtype)
        repeats = len(self.rows) < len(self.order)
        spread[self.order] = (
            np.repeat(values, np.diff(self.starts, append=len(spread))) if repeats else values
        )
        return spread

    @cached_property
    def _holes(self) -> tuple[np.ndarray, np.ndarray]:
        """The visits that a hole follows, and for each entity the longest gap that is no hole."""
        clock, longest = self.timeline.clock, np.full(self.owner[-1] + 1, np.inf)
        if not clock.dated:
            return np.zeros(0, int), longest
        closure = _LONGEST_CLOSURE_DAYS / 365.25 / clock.years(1)
        gap, owner = np.diff(self.time), self.owner[1:]
        same = owner == self.owner[:-1]
        long = np.flatnonzero(same & (gap > closure + 0.5))
        own = same & np.isin(owner, owner[long], kind="table")
        usual = pd.Series(gap[own]).groupby(owner[own]).median()
        longest[usual.index] = np.maximum(closure + 0.5, _MOST_USUAL_GAPS * usual)
        return long[gap[long] > longest[owner[long]]], longest

    @property
    def holes(self) -> np.ndarray:
        return self._holes[0]

    @cached_property
    def overdue(self) -> np.ndarray:
        """Whether a hole lies between the horizon and the window's last visit."""
        if not (self.horizon.is_duration and len(self.holes)):
            return np.zeros(len(self.time), bool)
        return self.time[self.last] - self.due > self._holes[1][self.owner]

    @cached_property
    def reached_at(self) -> np.ndarray:
        """The time of the window's last visit, or of the horizon if the entity's rows stop sooner."""
        return np.where(self.complete, self.time[self.last], self.due)

    def at_horizon(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.complete & ~self.overdue, values[self.last], np.nan)

    def horizon_prices(self, prices: np.ndarray) -> HorizonPrices:
        price, known_at = self.at_horizon(prices), self.reached_at.copy()
        priced, pending = ~np.isnan(prices), np.zeros(len(prices), bool)
        known, lacking = np.flatnonzero(priced), np.flatnonzero(priced & np.isnan(price))
        if not len(lacking):
            return HorizonPrices(price, known_at, pending)
        # The entity's first price from the horizon on; failing that, its last.
        owner, step = self.owner[known], self.step[known]
        final = owner.searchsorted(self.owner[lacking], "right") - 1
        following = known.searchsorted(self.last[lacking] + ~self.complete[lacking])
        resumes = following <= final
        known_at[lacking[resumes]] = self.time[known[following[resumes]]]
        cut, final = lacking[~resumes], final[~resumes]
        written_off = write_off_steps(owner, step)[final]
        # Rows in which no entity has a price yet say nothing of any one's end.
        ended = (written_off <= step.max()) & self.observable[cut]
        pending[cut[~ended]] = True
        cut = cut[ended]
        price[cut] = prices[known[final[ended]]]
        known_at[cut] = np.maximum(known_at[cut], self.timeline.steps[written_off[ended]])
        return HorizonPrices(price, known_at, pending)


def _monthly_ends(monthly: MonthlyDates, time: np.ndarray, owner: np.ndarray, horizon: Span) -> np.ndarray:
    """For each visit, its entity's own date in the month that the horizon reaches."""
    ends, dated = monthly.clock.add(time, horizon).copy(), np.flatnonzero(monthly.holds(time))
    # In ascending order, as the visits are.
    key = (owner[dated] << 32) + monthly.month(time[dated]).astype(np.int64)
    wanted = key + int(horizon.amount)
    at = key.searchsorted(wanted, "right") - 1
    reached = np.where(key[at] == wanted, time[dated[at]], monthly.add(time[dated], horizon, last=True))
    # An entity with several rows round one date is not monthly there.
    alone = ~pd.Index(key).duplicated(keep=False)
    ends[dated[alone]] = reached[alone]
    return ends
