"""An unbroken run of rows, entity by entity, for checks that compare a row with its neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backfold.data.table import Table


@dataclass(frozen=True, eq=False)
class Stretch:
    table: Table
    rows: np.ndarray
    """Positions in the table, by entity and then time."""

    @cached_property
    def entity(self) -> np.ndarray:
        return self.table.timeline.entity_codes[self.rows]

    @cached_property
    def time(self) -> np.ndarray:
        return self.table.timeline.time[self.rows]

    @cached_property
    def end(self) -> np.ndarray:
        return self.table.timeline.end[self.rows]

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.table.features.matrix(self.rows).astype(float, copy=False)

    @cached_property
    def target(self) -> np.ndarray:
        return self.table.target[self.rows].astype(float)

    @cached_property
    def price(self) -> np.ndarray | None:
        prices = self.table.prices
        return (
            None
            if prices is None
            else prices.at(self.table.timeline.steps.searchsorted(self.time), self.entity)
        )

    @cached_property
    def label_column(self) -> np.ndarray | None:
        column = self.table.label_column
        return None if column is None else np.where(np.isinf(column[self.rows]), np.nan, column[self.rows])

    @cached_property
    def in_order(self) -> bool:
        """False if many rows share a time and entity, since those come in a random order."""
        return bool(
            (np.diff(self.time) == 0).sum() <= 0.05 * len(self.rows) + np.count_nonzero(np.diff(self.entity))
        )

    @cached_property
    def label_lag(self) -> int:
        """How many rows back the latest label that has ended usually lies: at least 1."""
        low, high = 1, len(self.rows)
        while low < high:
            lag = (low + high) // 2
            same = self.entity[lag:] == self.entity[:-lag]
            ended = (self.end[:-lag] <= self.time[lag:])[same]
            low, high = (low, lag) if 2 * ended.sum() >= len(ended) else (lag + 1, high)
        return low

    def lead(self, values: np.ndarray, rows: int) -> np.ndarray:
        """The entity's values so many rows later, or earlier if negative; NaN past its ends."""
        moved, source = np.full(values.shape, np.nan), np.arange(len(values)) + rows
        inside = (source >= 0) & (source < len(values))
        inside[inside] = self.entity[source[inside]] == self.entity[inside]
        moved[inside] = values[source[inside]]
        return moved
