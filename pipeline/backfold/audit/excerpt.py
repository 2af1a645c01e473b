"""A seeded sample of a table's rows, which keeps the audit quick on any size of table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backfold.audit.stretch import Stretch
from backfold.data.table import Table

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 20_000, 500, 1_000_000
_ROWS_OF_A_RARE_CLASS = 200
_STRETCH_ROWS, _STRETCH_CELLS = 4000, 100_000


def sampled_rows(table: Table) -> np.ndarray:
    """Ascending positions: every row of a small table."""
    count = int(np.clip(_MOST_CELLS // max(len(table.features.dtypes), 1), _FEWEST_ROWS, _MOST_ROWS))
    if len(table) <= count:
        return np.arange(len(table))
    return np.sort(np.random.default_rng(0).choice(len(table), count, replace=False))


@dataclass(frozen=True, eq=False)
class Excerpt:
    table: Table

    @cached_property
    def sample(self) -> np.ndarray:
        return sampled_rows(self.table)

    @cached_property
    def index(self) -> np.ndarray:
        """The sampled rows, with enough of each class."""
        table, index = self.table, self.sample
        if table.classes is None or len(index) == len(table):
            return index
        counts = np.bincount(table.target)
        rare = np.flatnonzero((counts * len(index) < _ROWS_OF_A_RARE_CLASS * len(table))[table.target])
        chances = min(_ROWS_OF_A_RARE_CLASS, len(index) / len(counts)) / counts[table.target[rare]]
        return np.union1d(index, rare[np.random.default_rng(0).random(len(rare)) < chances])

    @cached_property
    def numbers(self) -> np.ndarray:
        return self.table.features.matrix(self.index).astype(float, copy=False)

    @cached_property
    def previous(self) -> np.ndarray:
        """For every row of the table, its entity's row before; -1 for a first row."""
        entity, rows = self.table.timeline.entity, self.by_entity
        if entity is None:
            return rows - 1
        previous, owner = np.full(len(rows), -1), entity[rows]
        previous[rows[1:]] = np.where(owner[1:] == owner[:-1], rows[:-1], -1)
        return previous

    @cached_property
    def by_entity(self) -> np.ndarray:
        """Every row, by entity and then time."""
        return self.table.timeline.entity_order()

    @cached_property
    def stretch(self) -> Stretch:
        """From the middle, where windows have filled."""
        columns = max(len(self.table.features.dtypes), 1)
        count = int(np.clip(_STRETCH_CELLS // columns, _FEWEST_ROWS, _STRETCH_ROWS))
        return Stretch(self.table, self.by_entity[max((len(self.table) - count) // 2, 0) :][:count])
