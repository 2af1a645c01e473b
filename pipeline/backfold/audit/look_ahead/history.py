"""The rows that a function is given, in time order, and ways to change their future."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.dtypes import holds_numbers
from backfold.data.timeline import Timeline

_MOST_CATEGORIES = 50
_DONORS = 3
_CALENDAR = ("month", "quarter", "day", "day_of_week", "day_of_year", "hour", "minute", "second")


@dataclass(frozen=True)
class Cut:
    """Rows from `tick` on are the future of the output's rows before `compared`."""

    tick: Any
    compared: Any
    row: int
    """The position of the row that the cut is aimed at."""


@dataclass(frozen=True, eq=False)
class History:
    frame: pd.DataFrame
    timeline: Timeline
    """Of `frame`, row by row."""
    position: np.ndarray
    """Each row's place in the whole history."""
    kept: np.ndarray
    """Which rows reach the study's table."""
    fixed: Collection[str]
    """The columns that say when and whose a row is."""
    labels: tuple[str, ...] = ()
    """The columns that hold the row's label, and so are unknown until it ends."""

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        timeline: Timeline,
        kept: np.ndarray,
        fixed: Collection[str],
        labels: tuple[str, ...],
    ) -> "History":
        return cls(frame, timeline, np.arange(len(frame)), kept, fixed, labels)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, index: np.ndarray) -> "History":
        frame, timeline = self.frame.iloc[index].reset_index(drop=True), self.timeline.take(index)
        return replace(
            self, frame=frame, timeline=timeline, position=self.position[index], kept=self.kept[index]
        )

    def before(self, tick: Any) -> "History":
        return self.take(np.flatnonzero(self.timeline.time < tick))

    @cached_property
    def entity(self) -> np.ndarray:
        return self.timeline.entity_codes

    def without_ties(self, row: int) -> "History":
        """One row for each time and entity, the `row` among them."""
        order = np.argsort(self.position != row, kind="stable")
        repeated = pd.DataFrame(
            {"time": self.timeline.time[order], "entity": self.entity[order]}
        ).duplicated()
        return self.take(np.sort(order[~repeated.to_numpy()])) if repeated.any() else self

    def alters_ended_label(self, cut: Cut) -> bool:
        """A label that ends at its own time is altered too, to show whether its row reads it."""
        own = self._last_rows(cut)[1]
        return bool(self.labels and self.timeline.end[own] <= self.timeline.time[own])

    def beside(self, cut: Cut) -> np.ndarray:
        """The other entities' rows at the time of such a label. They may read it."""
        last, own = self._last_rows(cut)
        return last[self.entity[last] != self.entity[own]] if self.alters_ended_label(cut) else last[:0]

    def _last_rows(self, cut: Cut) -> tuple[np.ndarray, int]:
        """The rows of the last step before the cut, and the one that it is aimed at."""
        time = self.timeline.time
        last = np.flatnonzero(time == time[time < cut.tick].max())
        return last, last[self.position[last] <= cut.row][-1] if cut.row in self.position[last] else last[-1]

    def altered(self, cut: Cut, categories: bool) -> pd.DataFrame:
        """The frame with other values in the later rows, and in the labels that had not ended by the cut.

        The values are those of other rows, so they pass the same validation, and gaps stay gaps.
        """
        time, random = self.timeline.time, np.random.default_rng(cut.row)
        later, frame = np.flatnonzero(time >= cut.tick), self.frame.copy(deep=False)
        codes = {name: _codes(frame[name]) for name in (*self._alterable(categories), *self.labels)}
        pool = np.flatnonzero(self.kept) if self.kept.any() else np.arange(len(self))
        # Of a few donors, the one that differs most, so that flags change too.
        draws = random.choice(pool, (_DONORS, len(later)))
        unlike = sum((one[draws] != one[later] for one in codes.values()), np.zeros(draws.shape, int))
        donors = draws[unlike.argmax(axis=0), np.arange(len(later))]
        own = self._last_rows(cut)[1]
        unended = self.timeline.end > time[own]
        unended[own] = True
        for name, code in codes.items():
            source = np.arange(len(self))
            source[later] = donors
            if name in self.labels:
                source[unended] = _others(code, np.flatnonzero(unended), pool, random)
            source = np.where((code < 0) | (code[source] < 0), np.arange(len(self)), source)
            frame[name] = frame[name].array.take(source)
        return frame

    def _alterable(self, categories: bool) -> list[str]:
        """Measurements, and perhaps flags and categories. Nothing by which rows might be put in order."""
        return [
            name
            for name, column in self._sample.items()
            if name not in self.ordering
            and (
                column.dtype.kind == "f"
                or (categories if column.nunique() <= _MOST_CATEGORIES else holds_numbers(column))
            )
        ]

    @cached_property
    def _stride(self) -> slice:
        return np.s_[:: len(self) // 50_000 + 1]

    @cached_property
    def _sample(self) -> pd.DataFrame:
        usable = [name for name, column in self.frame.items() if name not in self.fixed and is_plain(column)]
        return self.frame[usable].iloc[self._stride]

    @cached_property
    def ordering(self) -> set[str]:
        """Counters, an entity's constants, and parts of the date."""
        line, entity = self.timeline.take(self._stride), self.entity[self._stride]
        by_entity, fields = np.argsort(entity, kind="stable"), []
        if line.clock.dated:
            wall = line.clock.wall(line.time)
            fields = [np.asarray(getattr(wall, field)) for field in _CALENDAR]
            fields.append(wall.isocalendar()["week"].to_numpy(int))
        found = set()
        for name, column in self._sample.items():
            if holds_numbers(column):
                values = column.to_numpy(float, na_value=np.nan)
                moves = np.diff(values[by_entity])[np.diff(entity[by_entity]) == 0]
                rising = len(moves) > 0 and (moves >= 0).all() and not set(np.unique(values)) <= {0, 1}
                if rising or any(np.ptp(field) and np.ptp(values - field) == 0 for field in fields):
                    found.add(str(name))
        return found


def is_plain(column: pd.Series) -> bool:
    """Whether it holds numbers, text or categories, as opposed to times or lists."""
    return holds_numbers(column) or pd.api.types.infer_dtype(column) in ("string", "categorical")


def _codes(column: pd.Series) -> np.ndarray:
    """Equal for equal values, and -1 for those that are missing or stand for that, as -999 does."""
    codes, values = pd.factorize(column)
    if holds_numbers(column) and len(values) > 10:
        numbers = np.asarray(values, float)
        ordered = np.sort(numbers)
        apart = 0.5 * (ordered[len(ordered) * 3 // 4] - ordered[len(ordered) // 4])
        for value, gap in ((ordered[0], ordered[1] - ordered[0]), (ordered[-1], ordered[-1] - ordered[-2])):
            marker = (value <= 0 and float(value).is_integer()) or set(f"{value:g}") <= set("9.")
            if np.isinf(value) or (marker and gap > apart):
                codes[codes == (numbers == value).argmax()] = -1
    return np.asarray(codes)


def _others(code: np.ndarray, rows: np.ndarray, pool: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each of the rows, one of the pool with another value, if there is any."""
    values, first = np.unique(code[pool], return_index=True)
    values, holders = values[values >= 0], pool[first[values >= 0]]
    if len(values) < 2:
        return rows
    drawn = random.integers(len(values), size=len(rows))
    return np.asarray(holders[(drawn + (values[drawn] == code[rows])) % len(values)])
