"""Time as the splits see it: sorted label intervals, and arithmetic with spans."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import as_slice, distinct, stable_order
from backfold.data.months import MonthlyDates
from backfold.errors import InputError
from backfold.study.spans import Span


@dataclass(frozen=True)
class Clock:
    """Converts between a time column and numbers (ticks)."""

    dtype: Any

    @property
    def dated(self) -> bool:
        return pd.api.types.is_datetime64_any_dtype(self.dtype)

    @property
    def zone(self) -> Any:
        return getattr(self.dtype, "tz", None)

    @cached_property
    def _unit(self) -> str:
        return "ns" if "[ns" in str(self.dtype) else "us"

    def ticks(self, times: Any) -> np.ndarray:
        """Times without a zone are read in the clock's."""
        if not self.dated:
            numbers = np.asarray(times)
            return numbers.astype(np.int64 if numbers.dtype.kind in "iu" else np.float64, copy=False)
        index = pd.DatetimeIndex(times)
        if index.tz is None and self.zone is not None:
            index = self._localize(index, later=False)
        return index.as_unit(self._unit).asi8

    def times(self, ticks: Any) -> pd.Index:
        """Ticks in the type and zone of the time column."""
        if self.dated:
            return self._stamps(ticks).astype(self.dtype)
        # A label may end between whole times, or past what their type holds.
        numbers = np.asarray(ticks)
        narrow = numbers.astype(self.dtype)
        return pd.Index(narrow if (narrow == numbers).all() else numbers)

    def tick(self, moment: Any, key: str) -> Any:
        """One time that the study's `key` gives."""
        try:
            if not self.dated:
                return moment if isinstance(moment, int) else float(moment)
            stamp = pd.to_datetime(str(moment), format="ISO8601")
            if pd.isna(stamp):
                raise ValueError(moment)
            if stamp.tz is not None and self.zone is None:
                raise InputError(f"`{key}` has a time zone and the time column has none. Remove the zone.")
            return self.ticks([stamp])[0]
        except InputError:
            raise
        except (TypeError, ValueError):
            kind = "a time such as 2020-01-31" if self.dated else "a number, as the time column is"
            raise InputError(f"`{key}` must be {kind}, not {moment!r}.") from None

    def add(self, ticks: np.ndarray, span: Span, times: int = 1) -> np.ndarray:
        """Adds a duration. Days and months follow the wall clock across a clock change."""
        if not self.dated:
            raise InputError(
                f"The span {span} is a duration, but the time column holds plain numbers. Give it in time "
                "steps, or say how to read the times with `date_format` or `time_unit` under `data.read`."
            )
        try:
            if span.unit == "seconds":
                return self.ticks(self._stamps(ticks) + pd.Timedelta(round(span.amount * 1e9), "ns") * times)
            wall = self.wall(ticks)
            amount = int(span.amount) * times
            wall += pd.DateOffset(months=amount) if span.unit == "months" else pd.Timedelta(days=amount)
            return self.ticks(wall if self.zone is None else self._localize(wall, later=times > 0))
        except (OverflowError, ValueError):
            raise InputError(f"The span {span} reaches beyond any date. Shorten it.") from None

    def wall(self, ticks: Any) -> pd.DatetimeIndex:
        """Local times, without their zone."""
        return self._stamps(ticks).tz_localize(None)

    def month_start(self, tick: Any) -> Any:
        return self.ticks([self.wall([tick])[0].normalize().replace(day=1)])[0]

    def years(self, ticks: Any) -> float:
        return ticks / (365.25 * 86_400 * (1e9 if self._unit == "ns" else 1e6))

    def _stamps(self, ticks: Any) -> pd.DatetimeIndex:
        index = pd.DatetimeIndex(np.asarray(ticks, dtype=np.int64).view(f"datetime64[{self._unit}]"))
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)

    def _localize(self, wall: pd.DatetimeIndex, later: bool) -> pd.DatetimeIndex:
        return wall.tz_localize(
            self.zone, ambiguous=np.full(len(wall), not later), nonexistent="shift_forward"
        )


@dataclass(frozen=True, eq=False)
class Timeline:
    """The closed label interval of each row, sorted by time, in ticks."""

    time: np.ndarray
    end: np.ndarray
    steps: np.ndarray
    """Every distinct time of the table, those of unlabelled rows included."""
    clock: Clock
    entity: np.ndarray | None = None
    """Each row's position in `entities`."""
    entities: tuple[Any, ...] = ()
    testable: np.ndarray | None = None
    """Which rows may be tested, if not all. The others may still be trained on."""
    labelled: np.ndarray | None = None
    """Which rows have a label, if not all. The others are predicted and traded, and serve nothing else."""

    @classmethod
    def of(cls, times: pd.Series, entity: pd.Series | None) -> "Timeline":
        """Rows whose labels end at their own times. If they are not in time order, `take` them in it."""
        clock, codes, names = Clock(times.dtype), None, ()
        if entity is not None:
            codes, found = pd.factorize(np.asarray(entity), sort=True, use_na_sentinel=False)
            codes, names = codes.astype(np.int32), tuple(found.tolist())
        ticks = clock.ticks(times)
        ordered = np.sort(ticks, kind="stable")
        # Times that are in order and all differ then share their memory with the steps.
        ticks = ordered if np.array_equal(ticks, ordered) else ticks
        return cls(ticks, ticks, distinct(ordered), clock, codes, names)

    def with_horizon(self, horizon: Span, labelled: np.ndarray | None = None) -> "Timeline":
        """With each row's label end. The timeline must still hold every row, unlabelled ones included.

        A count of steps runs over the entity's own timestamps, and past its last one over the table's.
        Months keep to the dates of monthly rows, or of monthly labels in a finer table (those `labelled`).
        """
        return replace(self, end=self._horizon_ends(horizon, labelled) if horizon else self.time)

    def _horizon_ends(self, horizon: Span, labelled: np.ndarray | None) -> np.ndarray:
        steps, step = self.steps, self.step
        if horizon.unit == "months":
            monthly = self.monthly
            if monthly is None and labelled is not None:
                monthly = self.take(labelled).monthly
            if monthly:
                return monthly.add(steps, horizon, last=True)[step]
        if horizon.is_duration:
            return self.clock.add(steps, horizon)[step]
        return steps[np.minimum(self._reached_steps(horizon), len(steps) - 1)]

    def _reached_steps(self, horizon: Span) -> np.ndarray:
        """For a horizon in steps. They may lie past the table's last."""
        steps, step = self.steps, self.step
        count = min(horizon.count(len(steps)), len(steps))
        if self.entity is None:
            return step + count
        visits, visit = np.unique(self.entity.astype(np.int64) * len(steps) + step, return_inverse=True)
        owner, visit_step = np.divmod(visits, len(steps))
        wanted = np.arange(len(visits)) + count
        reached = np.minimum(wanted, np.searchsorted(owner, owner, "right") - 1)
        return (visit_step[reached] + wanted - reached)[visit]

    def outlasts(self, horizon: Span | None) -> np.ndarray:
        """Which labels end after the table does. The timeline must still hold every row."""
        if not horizon or horizon.is_duration:
            return self.end > self.steps[-1]
        # Ends in steps stop at the last one. An entity's later rows are all among those that do.
        late = self.end == self.steps[-1]
        late[late] = self.take(late)._reached_steps(horizon) >= len(self.steps)
        return late

    def with_ends(self, ends: pd.Series, labelled: np.ndarray) -> "Timeline":
        """With the label ends that the user states, which every `labelled` row needs."""
        own, other = self.clock, Clock(ends.dtype)
        if own.dated != other.dated or (own.zone is None) != (other.zone is None):
            raise InputError(
                f"`label_end` holds {ends.dtype} and the time column {own.dtype}. Give both as the same "
                "kind of time, with a zone on both or on neither."
            )
        known = ends.notna().to_numpy()
        end = np.where(known, own.ticks(ends), self.time)
        for fault, found in {"is empty": ~known, "is before the row's time": end < self.time}.items():
            if len(bad := self.time[found & labelled]):
                raise InputError(
                    f"`label_end` {fault} in {len(bad):,} labelled rows, first at {own.times(bad)[0]}. "
                    "Give each labelled row the time at which its label is known."
                )
        return replace(self, end=end)

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def step(self) -> np.ndarray:
        """Each row's position in `steps`."""
        if np.array_equal(self.steps[: len(self)], self.time):
            return np.arange(len(self))
        return np.searchsorted(self.steps, self.time)

    @property
    def entity_codes(self) -> np.ndarray:
        """As `entity`, with 0 for every row of a single series."""
        return np.zeros(len(self), np.int32) if self.entity is None else self.entity

    def entity_order(self) -> np.ndarray:
        """The rows' positions by entity, and then by time."""
        return np.arange(len(self)) if self.entity is None else stable_order(self.entity)

    @cached_property
    def latest_end(self) -> np.ndarray:
        """The latest label end up to each row."""
        return self.end if (self.end[1:] >= self.end[:-1]).all() else np.maximum.accumulate(self.end)

    @cached_property
    def monthly(self) -> MonthlyDates | None:
        return MonthlyDates.of(self.time, self.clock)

    def take(self, index: np.ndarray | slice) -> "Timeline":
        entity = None if self.entity is None else self.entity[index]
        testable = None if self.testable is None else self.testable[index]
        labelled = None if self.labelled is None or self.labelled[index].all() else self.labelled[index]
        time, end = self.time[index], self.end[index]
        return replace(self, time=time, end=end, entity=entity, testable=testable, labelled=labelled)

    def without_unlabelled(self) -> "Timeline":
        if self.labelled is None:
            return self
        own = self.take(as_slice(np.flatnonzero(self.labelled)))
        return replace(own, testable=None) if own.testable is not None and own.testable.all() else own

    def known_before(self, tick: Any) -> np.ndarray:
        """Which rows' labels end before `tick`."""
        return self.end < tick

    def before(self, tick: Any) -> tuple["Timeline", np.ndarray]:
        """The timeline with all from `tick` on sealed off, and the positions of the rows that it keeps."""
        index = np.flatnonzero(self.known_before(tick))
        return replace(self.take(index), steps=self.steps[: np.searchsorted(self.steps, tick)]), index

    def shift(self, tick: Any, span: Span, direction: int) -> Any:
        """The time `span` after (+1) or before (-1) `tick`. Counting steps stops at the table's ends."""
        if not span:
            return tick
        if span.unit == "months" and self.monthly:
            return self.monthly.add(np.array([tick]), span, direction, last=direction > 0)[0]
        if span.is_duration:
            return self.clock.add(np.array([tick]), span, direction)[0]
        count, steps = span.count(len(self.steps)), self.steps
        if direction > 0:
            later = int(np.searchsorted(steps, tick, "right")) - 1 + count
            return max(tick, steps[min(later, len(steps) - 1)])
        return min(tick, steps[max(int(np.searchsorted(steps, tick)) - count, 0)])

    def window_start(self, duration: Span, stop: Any = None) -> int:
        """The position of the first row in a window that ends before `stop`, or else with the last row."""
        if duration.unit == "months" and self.monthly:
            edge = self.monthly.move_boundary(self.time[-1] + 1 if stop is None else stop, duration, -1)
            return int(np.searchsorted(self.time, edge))
        edge = self.clock.add(np.array([self.time[-1] if stop is None else stop]), duration, -1)[0]
        return int(np.searchsorted(self.time, edge, "right" if stop is None else "left"))

    def describe(self, tick: Any) -> str:
        return str(self.clock.times([tick])[0]).removesuffix(" 00:00:00")
