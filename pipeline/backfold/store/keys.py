"""Keys for sets of rows, made from their contents."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from backfold.data.table import Table
from backfold.metrics.scorer import Scorer, TestSet
from backfold.splits.rows import Rows
from backfold.store.digest import digest
from backfold.study.base import Section
from backfold.study.scheme import Scheme
from backfold.study.spans import Span
from backfold.trading.simulation import Trader

if TYPE_CHECKING:
    from backfold.store.fingerprint import Fingerprints

_SLAB_ROWS = 2**16
_DISPLAY_SETTINGS = ("display", "print_changed_only")


def fit_config() -> dict[str, Any]:
    """This thread's scikit-learn configuration, as far as it can change a fit."""
    # Imported here, since `history` reads this module and fits nothing.
    from sklearn import get_config

    return {name: value for name, value in get_config().items() if name not in _DISPLAY_SETTINGS}


class Keys:
    """Each row is hashed once. A set's hash is the sum of its rows', so a range costs one subtraction."""

    def __init__(self, scorers: Sequence[Scorer], scheme: Scheme, fingerprints: "Fingerprints") -> None:
        """The scorers differ in their trading rules alone."""
        table = self._table = scorers[0].table
        hashes, labelled = _row_hashes(table), table.timeline.labelled
        self._running = np.r_[np.uint64(0), np.cumsum(hashes)]
        self._labelled = None
        if labelled is not None:
            self._labelled = np.r_[np.uint64(0), np.cumsum(hashes * labelled)], np.r_[0, np.cumsum(labelled)]
        classes = None if table.classes is None else table.classes.tolist()
        columns = [(name, str(dtype)) for name, dtype in table.features.dtypes.items()]
        self.lineage = digest(columns, classes).hex()
        """Shared by all tables that could have a fit in common."""
        every_row = Rows.between(0, len(table))
        self.table = digest(self.lineage, self.rows(replace(every_row, labelled=True))).hex()
        """Of the labelled rows."""
        self._every_row = digest(self.lineage, self.rows(every_row)).hex()
        gaps = [
            span.count(len(table.timeline.steps)) if span and not span.is_duration else span
            for span in (scheme.purge, scheme.embargo, table.half_life)
        ]
        weighting = (table.weight is None, table.by_uniqueness)
        self._fitting = digest(self.lineage, gaps, weighting, str(table.timeline.clock.dtype), fit_config())
        if table.floor is not None:
            self._fitting = digest(self._fitting, table.floor)
        self.whole_fit = digest(self._fitting, self.table)
        """With a candidate's key, it decides a fit on all rows."""
        self._scoring = [
            (fingerprints.of(_rules(replace(one, requested=one.names))), one.trader) for one in scorers
        ]
        self._read = None
        if table.metric_columns:
            self._read = hash_pandas_object(pd.DataFrame(table.metric_columns), index=False).to_numpy()

    def rows(self, rows: Rows) -> bytes:
        if rows.entities is None:
            starts, stops = rows.ranges.T
        else:
            starts = rows.index(self._table.timeline)
            stops = starts + 1
        running, sizes = self._running, stops - starts
        if rows.labelled and self._labelled:
            running, counts = self._labelled
            sizes = counts[stops] - counts[starts]
        return digest(int((running[stops] - running[starts]).sum()), int(sizes.sum()))

    def predictions(self, candidate: int) -> bytes:
        """Stands for a `column` or `function` model, so that no change in what it reads can be missed."""
        made, testable = self._table.predictions[candidate], self._table.timeline.testable
        # The permutation check rotates the predictions among the rows that are tested.
        tested = None if testable is None else testable.tobytes()
        return digest(self._every_row, made.kind, made.numbers.tobytes(), tested)

    def forecast(
        self, train: Rows, test_set: TestSet, shift: float, windows: dict[Span, Rows] | None = None
    ) -> bytes:
        """With a candidate's key, it decides the forecast."""
        shorter = [(span.amount, span.unit, self.rows(rows)) for span, rows in (windows or {}).items()]
        return digest(
            self._fitting,
            self.rows(train),
            self.rows(test_set.rows),
            shift and (shift, self._every_row),
            *shorter,
        )

    def scores(self, test_set: TestSet) -> list[bytes]:
        """For each scorer. With the forecast, it decides the scores."""
        if not test_set.scored:
            return [digest("unscored")] * len(self._scoring)
        periods = None if test_set.periods is None else self._table.timeline.time[test_set.periods].tobytes()
        if test_set.period_of is not None:
            timeline = self._table.timeline
            periods = test_set.period_of[np.asarray(timeline.entity)[test_set.rows.index(timeline)]].tobytes()
        read = None if self._read is None else self._read[test_set.rows.index(self._table.timeline)].tobytes()
        choices = [self.rows(rows) for rows in test_set.choices]
        return [
            digest(scoring, periods, self._market(trader, test_set.rows), read, *choices)
            for scoring, trader in self._scoring
        ]

    def _market(self, trader: Trader | None, rows: Rows) -> bytes:
        """All that trading these rows reads of the table, beside the rows themselves."""
        if trader is None:
            return b""
        timeline = self._table.timeline
        read = trader.inputs(rows.ranges[0, 0], rows.ranges[-1, 1])
        return digest(timeline.entities, *(one.tobytes() for one in read))


def _rules(value: Any) -> Any:
    """Every field, of nested dataclasses and sections too, but for the table, which is keyed by its rows."""
    if isinstance(value, Table):
        return None
    if isinstance(value, Section):
        return dict(value)
    if is_dataclass(value) and not callable(value):
        return type(value).__name__, {
            field.name: _rules(getattr(value, field.name)) for field in fields(value) if field.compare
        }
    return value


def _row_hashes(table: Table) -> np.ndarray:
    timeline = table.timeline
    earlier = (
        np.arange(len(table)) if timeline.labelled is None else np.r_[0, np.cumsum(timeline.labelled)[:-1]]
    )
    position_in_step = earlier - earlier[np.searchsorted(timeline.time, timeline.time)]
    return hash_rows(table, [timeline.time, timeline.end, timeline.step, position_in_step, table.target])


def hash_rows(table: Table, columns: list[np.ndarray]) -> np.ndarray:
    """A hash of each row's features, weight and entity, and of its values in `columns`."""
    timeline, features, hashes = table.timeline, table.features, np.empty(len(table), np.uint64)
    names = hash_array(np.array([str(name) for name in timeline.entities], object))
    others = None if features.others is None else hash_pandas_object(features.others, index=False).to_numpy()
    # In slabs, since hashing makes several copies of its columns.
    for rows in (slice(start, start + _SLAB_ROWS) for start in range(0, len(table), _SLAB_ROWS)):
        parts = [*(column[rows] for column in columns), _matrix_hashes(features.numbers[rows])]
        if table.weight is not None:
            parts.append(table.weight[rows])
        if timeline.entity is not None:
            parts.append(names[timeline.entity[rows]])
        if others is not None:
            parts.append(others[rows])
        frame = pd.DataFrame(dict(enumerate(map(_canonical, parts))), copy=False)
        hashes[rows] = hash_array(hash_pandas_object(frame, index=False).to_numpy())
    return hashes


def _matrix_hashes(numbers: np.ndarray) -> np.ndarray:
    multipliers = hash_array(np.arange(1, numbers.shape[1] + 1)) | np.uint64(1)
    hashes, slab = np.empty(len(numbers), np.uint64), max(1, 2**15 // max(numbers.shape[1], 1))
    for start in range(0, len(numbers), slab):
        part = _canonical(numbers[start : start + slab])
        hashes[start : start + slab] = hash_array(part.ravel()).reshape(part.shape) @ multipliers
    return hashes


def _canonical(values: np.ndarray) -> np.ndarray:
    """With one bit pattern for zero and one for NaN. pandas hashes them so only from 3.1."""
    if values.dtype.kind != "f":
        return values
    values = values + 0.0  # Turns -0.0 into 0.0.
    values[np.isnan(values)] = np.nan
    return values
