"""Keys for sets of rows, made from their contents."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from backfold.data.table import Table
from backfold.scoring.scorer import Exam, Scorer
from backfold.splits.rows import Rows
from backfold.store.digest import digest
from backfold.study.scheme import Scheme

if TYPE_CHECKING:
    from backfold.store.fingerprint import Fingerprints


class Keys:
    """Each row is hashed once. A set's hash is the sum of its rows', so a range costs one subtraction."""

    def __init__(self, scorer: Scorer, scheme: Scheme, fingerprints: "Fingerprints") -> None:
        table, trader = scorer.table, scorer.trader
        self._table, self._trader = table, trader
        self._running = np.r_[np.uint64(0), np.cumsum(_row_hashes(table))]
        classes = None if table.classes is None else table.classes.tolist()
        columns = [(name, str(dtype)) for name, dtype in table.features.dtypes.items()]
        self.lineage = digest(columns, classes).hex()
        """Shared by all tables that could have a fit in common."""
        self.table = digest(self.lineage, self.rows(Rows.between(0, len(table)))).hex()
        gaps = [
            span.count(len(table.timeline.steps)) if span and not span.is_duration else span
            for span in (scheme.purge, scheme.embargo, table.half_life)
        ]
        weighting = (table.weight is None, table.by_uniqueness)
        self._fitting = digest(self.lineage, gaps, weighting, str(table.timeline.clock.dtype))
        self.whole_fit = digest(self._fitting, self.table)
        """With a candidate's key, it decides a fit on all rows."""
        rules = trader and (
            trader.position,
            trader.hold,
            trader.lag,
            trader.cost_bps,
            trader.periods_per_year,
        )
        self._scoring = fingerprints.of((scorer.names, rules))

    def rows(self, rows: Rows) -> bytes:
        if rows.entities is None:
            starts, stops = rows.ranges.T
        else:
            starts = rows.index(self._table.timeline)
            stops = starts + 1
        return digest(int((self._running[stops] - self._running[starts]).sum()), int((stops - starts).sum()))

    def forecast(self, train: Rows, exam: Exam, shift: float) -> bytes:
        """With a candidate's key, it decides the forecast."""
        return digest(self._fitting, self.rows(train), self.rows(exam.rows), shift and (shift, self.table))

    def marks(self, exam: Exam) -> bytes:
        """With the forecast, it decides the marks."""
        timeline, prices = self._table.timeline, b""
        if self._trader and self._table.prices is not None:
            first, last = timeline.step[exam.rows.ranges[0, 0]], timeline.step[exam.rows.ranges[-1, 1] - 1]
            traded = self._table.prices[first : last + self._trader.lag + self._trader.hold + 1]
            prices = traded.tobytes()
        periods = None if exam.periods is None else timeline.time[exam.periods].tobytes()
        return digest(self._scoring, periods, prices, *(self.rows(rows) for rows in exam.choices))


def _row_hashes(table: Table) -> np.ndarray:
    timeline = table.timeline
    place_in_step = np.arange(len(table)) - np.searchsorted(timeline.time, timeline.time)
    return hash_rows(table, [timeline.time, timeline.end, timeline.step, place_in_step, table.target])


def hash_rows(table: Table, columns: list[np.ndarray]) -> np.ndarray:
    """A hash of each row's features, weight and entity, and of its values in `columns`."""
    timeline, columns = table.timeline, [*columns, _matrix_hashes(table.features.numbers)]
    if table.weight is not None:
        columns.append(table.weight)
    if timeline.entity is not None:
        columns.append(
            hash_array(np.array([str(name) for name in timeline.entities], object))[timeline.entity]
        )
    if table.features.others is not None:
        columns.append(hash_pandas_object(table.features.others, index=False).to_numpy())
    return hash_array(hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy())


def _matrix_hashes(numbers: np.ndarray) -> np.ndarray:
    multipliers = hash_array(np.arange(1, numbers.shape[1] + 1)) | np.uint64(1)
    hashes, slab = np.empty(len(numbers), np.uint64), max(1, 2**15 // max(numbers.shape[1], 1))
    for start in range(0, len(numbers), slab):
        part = numbers[start : start + slab]
        hashes[start : start + slab] = hash_array(part.ravel()).reshape(part.shape) @ multipliers
    return hashes
