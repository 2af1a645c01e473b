"""The columns and calendar parts that `segments` names, and the value that each row has in them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from backfold.data.dtypes import as_categories, holds_numbers
from backfold.data.preparing.prepare import Prepared
from backfold.data.table import Table
from backfold.errors import InputError, suggest
from backfold.io.columns import find_column, matches

CALENDAR_PARTS = ("hour", "weekday", "day", "week", "month", "quarter", "year")
MISSING = "(missing)"
_BINS, _MOST_WHOLE_NUMBERS = 10, 60


@dataclass(frozen=True, eq=False)
class Segments:
    columns: Mapping[str, pd.Series | None]
    """By the study's names, in the order of `Table.row`. None for a calendar part."""

    @classmethod
    def of(cls, names: tuple[str, ...], rows: Prepared) -> "Segments":
        position = np.zeros(rows.row.max() + 1, np.intp)
        position[rows.row] = np.arange(len(rows.row))
        return cls({name: _column(name, rows, position) for name in names})

    def values(self, name: str, table: Table, index: np.ndarray, most: int) -> pd.Categorical:
        """Of some rows, as text. Beyond the `most` values with the most rows, the others become one."""
        if (column := self.columns[name]) is None:
            found = _calendar_part(name, table.timeline.clock.wall(table.timeline.time[index]))
        else:
            found = _as_text(column.take(table.row[index]))
        found = found.remove_unused_categories()
        if (extra := len(found.categories) - most) > 1:
            sizes = np.bincount(found.codes + 1)[1:]
            kept = found.categories[np.sort(np.argsort(-sizes, kind="stable")[:most])]
            others = f"({extra:,} other values)"
            pooled = found.set_categories(kept.union([others], sort=False))
            pooled[pooled.isna() & ~found.isna()] = others
            found = pooled
        if found.isna().any():
            found = found.set_categories(found.categories.union([MISSING], sort=False)).fillna(MISSING)
        return found


def _column(name: str, rows: Prepared, position: np.ndarray) -> pd.Series | None:
    if not matches(name, rows.frame.columns):
        if name not in CALENDAR_PARTS:
            raise InputError(
                f"`segments` names {name!r}, which is neither a column nor a calendar part. "
                f"{suggest(name, [*rows.frame.columns, *CALENDAR_PARTS])}"
            )
        if not rows.clock.dated:
            raise InputError(
                f"`segments` names {name!r}, but the time column holds plain numbers. Make such a column in "
                "`prepare`, or say how to read the times with `date_format` or `time_unit` under `data.read`."
            )
        return None
    found = find_column(rows.frame, name, "segments")
    column = (rows.times if [found] == rows.time_columns else rows.column(found)).take(position)
    column = column.reset_index(drop=True)
    if found not in rows.entity_columns and (holds_numbers(column) or column.dtype.kind in "Mm"):
        return column
    try:
        return pd.Series(_named(column))
    except TypeError:
        raise InputError(
            f"`segments` names {name!r}, which holds lists or mappings. Make text of it in `prepare`."
        ) from None


def _named(column: pd.Series) -> pd.Categorical:
    """Each value as text. Numbers and the user's own categories keep their order."""
    if isinstance(column.dtype, pd.CategoricalDtype) or holds_numbers(column) or column.dtype.kind in "Mm":
        codes, values = pd.factorize(column, sort=True)
        texts = as_categories(pd.Series(values)).astype("str")
        merged, names = pd.factorize(
            texts.str.removesuffix(" 00:00:00") if values.dtype.kind == "M" else texts
        )
        return pd.Categorical.from_codes(np.append(merged, -1)[codes], names)
    return pd.Categorical(as_categories(column))


def _as_text(column: pd.Series) -> pd.Categorical:
    """Many numbers or times are cut into bins with about as many rows each."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Categorical(column)
    codes, values = pd.factorize(column, sort=True)
    if len(values) <= _BINS or (len(values) <= _MOST_WHOLE_NUMBERS and not _has_fractions(values)):
        return _named(column)
    sizes = np.bincount(codes + 1)[1:]
    # By the middle of a value's rows, so that a very common value has a bin to itself.
    bins = pd.factorize((2 * sizes.cumsum() - sizes) * _BINS // (2 * sizes.sum()))[0]
    first = np.flatnonzero(np.diff(bins, prepend=-1))
    ends = _distinct_texts(values[np.r_[first, np.r_[first[1:], len(values)] - 1]])
    pairs = zip(ends[: len(first)], ends[len(first) :], strict=True)
    names = [low if low == high else f"{low} to {high}" for low, high in pairs]
    return pd.Categorical.from_codes(np.append(bins, -1)[codes], pd.Index(names, dtype="str"))


def _has_fractions(values: pd.Index) -> bool:
    return values.dtype.kind == "f" and bool((values != np.floor(values)).any())


def _distinct_texts(values: pd.Index) -> list[str]:
    """With the fewest digits, from three, that tell the values apart."""
    if not _has_fractions(values):
        return list(_named(pd.Series(values)))
    for digits in range(3, 18):
        texts = [str(float(f"{value:.{digits}g}")).removesuffix(".0") for value in values]
        if len(set(texts)) == values.nunique():
            break
    return texts


def _calendar_part(name: str, times: pd.DatetimeIndex) -> pd.Categorical:
    field = "day_of_week" if name == "weekday" else name
    numbers = times.isocalendar()["week"] if name == "week" else getattr(times, field)
    codes, values = pd.factorize(np.asarray(numbers, int), sort=True)
    if name in ("weekday", "month"):
        examples = times[np.unique(codes, return_index=True)[1]]
        values = examples.day_name() if name == "weekday" else examples.month_name()
    return pd.Categorical.from_codes(codes, pd.Index(values).astype("str"))
