"""What a function made of some rows, and how two such outputs differ before a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array

from backfold.data.arrays import as_slice
from backfold.data.dtypes import as_categories, category_texts, holds_numbers
from backfold.data.timeline import Timeline

# Of a column's spread and of a value. Sums in another order differ by less, in single precision too.
_SPREAD_TOLERANCE, _VALUE_TOLERANCE = 1e-4, 1e-6


@dataclass(frozen=True, eq=False)
class Output:
    timeline: Timeline
    frame: pd.DataFrame
    """In the timeline's order."""
    target: np.ndarray | None = None

    @cached_property
    def key(self) -> np.ndarray:
        return row_keys(self.timeline)

    @cached_property
    def counts(self) -> pd.Series:
        """How many rows have each key."""
        return pd.Series(self.key).value_counts(sort=False)

    @cached_property
    def index(self) -> pd.Index:
        """The keys. It keeps the hash table of its first look-up."""
        return pd.Index(self.key)

    @property
    def tied(self) -> bool:
        return not self.index.is_unique

    @cached_property
    def identity(self) -> pd.Index:
        """A row's key, with how many rows share it and which of those it is."""
        if not self.tied:
            return self.index
        groups = pd.Series(self.key).groupby(self.key, sort=False)
        others, number = (
            (groups.transform("size") - 1).to_numpy(np.uint64),
            groups.cumcount().to_numpy(np.uint64),
        )
        return pd.Index(self.key + (others << np.uint64(32)) + number)

    def values(self, name: str) -> np.ndarray:
        """Rows with one time and entity cannot be told apart, so their values are sorted."""
        values = comparable(self.frame[name])
        return values[np.lexsort((values, pd.factorize(self.key)[0]))] if self.tied else values

    def take(self, kept: np.ndarray) -> "Output":
        rows = as_slice(np.flatnonzero(kept))
        target = None if self.target is None else self.target[rows]
        return Output(self.timeline.take(rows), self.frame.iloc[rows], target)


def row_keys(timeline: Timeline) -> np.ndarray:
    """A hash of each row's time and entity."""
    time = timeline.time if timeline.clock.dated else timeline.time.astype(float)
    return hash_array(hash_array(time) + entity_keys(timeline))


def entity_keys(timeline: Timeline) -> np.ndarray:
    if timeline.entity is None:
        return np.zeros(len(timeline), np.uint64)
    names = np.array(category_texts(pd.Series(timeline.entities)), object)
    return hash_array(names, categorize=False)[timeline.entity]


def comparable(column: pd.Series) -> np.ndarray:
    column = column.infer_objects()
    if holds_numbers(column):
        numbers = column.astype("boolean") if column.dtype == object else column
        values = numbers.to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(values), np.nan, values)
    return np.asarray(as_categories(column).astype("str").fillna("").to_numpy(str))


def differs(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    if old.dtype.kind != new.dtype.kind:
        # A column with no value has no sure type.
        old, new = (comparable(as_categories(pd.Series(one))) for one in (old, new))
    if old.dtype.kind != "f":
        return np.asarray(old != new)
    if np.array_equal(old, new, equal_nan=True):
        return np.full(len(old), False)
    known = old[~np.isnan(old)]
    spread = np.abs(known - np.median(known)).mean() if len(known) else 0
    return ~np.isclose(new, old, _VALUE_TOLERANCE, _SPREAD_TOLERANCE * spread + 1e-12, equal_nan=True)


@dataclass(frozen=True, eq=False)
class Change:
    """A column's values in the rows that two outputs share."""

    old: np.ndarray
    new: np.ndarray
    changed: np.ndarray
    tick: Any
    """Of the latest row that changed."""

    def is_renumbering(self, in_order: bool) -> bool:
        """Whether these are the codes of the same categories; `in_order`, also in the same order."""
        if self.old.dtype.kind != "f" or self.new.dtype.kind != "f":
            return False
        pairs = np.unique(np.nan_to_num(np.c_[self.old, self.new], nan=-1), axis=0)
        one_to_one = all(len(np.unique(side)) == len(pairs) for side in pairs.T)
        # Ranks are dense too, but do not repeat.
        dense = pairs.min() >= -1 and (pairs % 1 == 0).all() and len(pairs) < 0.9 * len(self.old)
        ordered = not in_order or (np.diff(pairs[:, 1]) > 0).all()
        return bool(one_to_one and dense and ordered and pairs.min(axis=0).max() <= len(pairs) + 1)

    def is_redrawn(self) -> bool:
        """Whether it looks like other random numbers: many rows changed, either way, with no pattern."""
        if self.old.dtype.kind != "f" or self.new.dtype.kind != "f" or self.changed.mean() < 0.3:
            return False
        moves = np.nan_to_num(self.new - self.old)
        pairs = pd.DataFrame({"old": self.old, "new": self.new}).drop_duplicates()
        # A count or a share by category moves all the rows of one value alike.
        by_category = pairs["old"].is_unique and 2 * len(pairs) < len(moves)
        rising = (moves[self.changed] > 0).mean()
        return bool(0.3 < rising < 0.7 and not by_category and moves[1:] @ moves[:-1] < 0.4 * (moves @ moves))


def changes(base: Output, rerun: Output, names: Iterable[str]) -> dict[str, Change]:
    """The columns that differ in a row that both hold."""
    partner = base.identity.get_indexer(rerun.identity)
    shared, found = np.flatnonzero(partner >= 0), {}
    for name in names:
        if name in base.frame and name in rerun.frame:
            old, new = base.values(name)[partner[shared]], rerun.values(name)[shared]
            if (changed := differs(old, new)).any():
                found[name] = Change(old, new, changed, rerun.timeline.time[shared[changed][-1]])
    return found


def left_out(base: Output, rerun: Output, names: Iterable[str]) -> list[str]:
    """The columns that only `base` has. Dummies and columns with few values yet come and go with the rows."""
    lacking = [name for name in names if name in base.frame and name not in rerun.frame]
    return [
        name for name in lacking if base.frame[name].nunique() > 2 and base.frame[name].isna().mean() < 0.2
    ]


def surplus(one: Output, other: Output) -> np.ndarray:
    """Which rows of `one` have a time and entity that `other` has less often."""
    if not (one.tied or other.tied):
        return other.index.get_indexer(one.index) < 0
    return one.counts.reindex(one.key).to_numpy() > other.counts.reindex(one.key, fill_value=0).to_numpy()
