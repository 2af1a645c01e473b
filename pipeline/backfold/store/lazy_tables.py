"""Tables that may be too long to hold: written a piece at a time, and made whole when first asked for."""

from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

PIECE_ROWS = 2**17
_ROW_BYTES = 64
_SMALL_BYTES = 32 * 2**20


@dataclass(frozen=True, eq=False)
class LazyTable:
    rows: int
    pieces: Callable[[], Iterator[pd.DataFrame]]
    """At least one. They all have the same columns and types."""
    of_path: Callable[[int, Sequence[str] | None], pd.DataFrame] | None = None
    """Makes one path's rows, with some columns or all."""

    @cached_property
    def whole(self) -> pd.DataFrame:
        return pd.concat(self.pieces(), ignore_index=True)

    def __reduce__(self) -> Any:
        return pd.DataFrame, (self.whole,)


def rows_of(table: pd.DataFrame | LazyTable, path: int, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """One path's, in a table that is in the order of its paths."""
    if isinstance(table, LazyTable):
        return table.of_path(path, columns) if table.of_path else rows_of(table.whole, path, columns)
    start, stop = np.searchsorted(table["path"].to_numpy(), [path, path + 1])
    rows = table.iloc[start:stop]
    return rows if columns is None else rows[list(columns)]


class SavedTables(UserDict[str, pd.DataFrame]):
    """Its `data` may hold lazy tables. Every look-up gives a DataFrame."""

    @classmethod
    def of(cls, tables: Mapping[str, Any], source_bytes: int) -> "SavedTables":
        """Lazy tables keep their source in memory, so they are made at once if they are far smaller."""
        saved = cls(tables)
        rows = sum(table.rows for table in tables.values() if isinstance(table, LazyTable))
        return cls(dict(saved)) if rows * _ROW_BYTES <= max(_SMALL_BYTES, source_bytes / 4) else saved

    def __getitem__(self, name: str) -> pd.DataFrame:
        if isinstance(table := super().__getitem__(name), LazyTable):
            # Two names may share a lazy table, and a change to one must not reach the other.
            table = self.data[name] = table.whole.copy(deep=False)
        return table

    def copy(self) -> "SavedTables":
        return SavedTables(self.data)


def as_they_are(tables: Mapping[str, pd.DataFrame]) -> Mapping[str, Any]:
    """Without making the lazy ones."""
    return tables.data if isinstance(tables, SavedTables) else tables
