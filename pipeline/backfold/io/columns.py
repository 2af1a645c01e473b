"""Tables from any library as pandas frames, and their columns by name."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from backfold.errors import InputError, suggest
from backfold.io.memory import to_pandas


def as_frame(table: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table as a frame with text names and a RangeIndex.

    A named index becomes a column. So does an unnamed index of times, as `index`.
    """
    if not isinstance(table, pd.DataFrame):
        table = _from_arrow(table)
    names = ["_".join(filter(None, map(str, n))) if isinstance(n, tuple) else str(n) for n in table.columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The table has two columns named {twice!r}. Rename one.")
    frame = table.set_axis(names, axis="columns").reset_index(drop=True)
    for name in frame.columns[frame.dtypes == "object"]:
        if pd.api.types.infer_dtype(frame[name]) in ("floating", "integer", "mixed-integer-float", "decimal"):
            frame[name] = pd.to_numeric(frame[name])
    for level in reversed(range(table.index.nlevels)):
        values = table.index.get_level_values(level)
        timed = values.inferred_type in ("datetime64", "datetime", "date", "period")
        name = "index" if values.name is None else str(values.name)
        if (values.name is not None or timed) and name not in frame:
            frame.insert(0, name, values)
    return frame


def _from_arrow(table: Any) -> pd.DataFrame:
    if not hasattr(table, "__arrow_c_stream__") or isinstance(table, pd.Series):
        raise InputError(f"Expected a pandas, Polars or Arrow table, not {type(table).__name__}.")
    table = table.to_arrow() if hasattr(table, "to_arrow") else pa.table(table)
    return to_pandas(table)


def matches(name: str, columns: Iterable[str]) -> list[str]:
    """The column called `name`, or else those that differ from it only in case and padding."""
    columns = list(columns)
    if name in columns:
        return [name]
    return [column for column in columns if str(column).strip().casefold() == name.strip().casefold()]


def all_matches(names: Iterable[str], columns: Collection[str]) -> set[str]:
    return {column for name in names for column in matches(name, columns)}


def find_column(frame: pd.DataFrame, name: str, role: str) -> str:
    """The column that `name` means. `role` is the study's key, for the message."""
    found = matches(name, frame.columns)
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"`{role}` names {name!r}, which fits {found[0]!r} and {found[1]!r}. Spell it exactly."
        )
    raise InputError(f"`{role}` names {name!r}, but there is no such column. {suggest(name, frame.columns)}")


def months_as_rows(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Further numbers, such as the year's total, are dropped, since its months could not know them."""
    months = {find_column(frame, name, "data.read.month_columns"): at for at, name in enumerate(names, 1)}
    if taken := matches("month", frame) + matches("value", frame):
        raise InputError(f"`data.read.month_columns` makes the column {taken[0]!r}, which the table has.")
    rest = frame.drop(columns=list(months))
    years = matches("year", rest) or list(rest.columns[:1])
    kept = [name for name in rest if name in years or not pd.api.types.is_numeric_dtype(rest[name])]
    rows = frame.melt(kept, list(months), "month", ignore_index=False).dropna(subset="value")
    return rows.assign(month=rows["month"].map(months)).sort_index(kind="stable").reset_index(drop=True)


def check_complete(values: pd.Series, name: str) -> None:
    if len(missing := np.flatnonzero(values.isna())):
        named = isinstance(values.dtype, pd.StringDtype)
        marker = " If they hold a name such as NA, list the column in `data.read.text`." * named
        raise InputError(
            f"Column {name!r} is empty in {len(missing):,} rows, first in data row {missing[0] + 1}. "
            f"Fill them in or remove those rows.{marker}"
        )


class IfPresent(str):
    """A name for `to_read` that need not be a column's."""


def to_read(wanted: Iterable[str] | None, columns: list[str]) -> list[str] | None:
    """The columns that `wanted` names, in file order, or None for all of them if one is unknown."""
    pairs = ((name, matches(name, columns)) for name in wanted or ())
    found = [group for name, group in pairs if group or not isinstance(name, IfPresent)]
    if not found or not all(found):
        return None
    chosen = {column for group in found for column in group}
    return [column for column in columns if column in chosen]
