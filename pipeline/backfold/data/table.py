"""The sorted, prepared snapshot of the data that the rest of a run reads."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.dtypes import as_categories, holds_numbers
from backfold.data.labels.breaks import Break
from backfold.data.predictions import Predictions
from backfold.data.prices import Prices
from backfold.data.timeline import Timeline
from backfold.data.weights import time_decay, uniqueness
from backfold.study.spans import Span

Index = np.ndarray | slice
_SLAB_CELLS, _FEWEST_SLAB_ROWS = 2**19, 2048


@dataclass(frozen=True, eq=False)
class Features:
    """The feature columns. The numeric ones lie in one matrix, so that slicing rows is one copy."""

    dtypes: dict[str, Any]
    """Every feature's type, in column order."""
    numbers: np.ndarray
    """(rows, numeric features), C-ordered; float32 if every column is, else float64."""
    others: pd.DataFrame | None = None
    """The categorical features."""

    @classmethod
    def of(cls, frame: pd.DataFrame, order: np.ndarray) -> "Features":
        """The rows of `frame` at `order`. Text becomes categories, and infinities become missing."""
        numeric = [name for name in frame if holds_numbers(frame[name])]
        columns = frame[numeric].astype({name: "boolean" for name in numeric if frame[name].dtype == object})
        single = all(getattr(dtype, "numpy_dtype", dtype) == np.float32 for dtype in columns.dtypes)
        numbers = np.empty((len(order), len(numeric)), np.float32 if single else np.float64)
        # In slabs, so that no second full copy of the matrix is made.
        size = max(_FEWEST_SLAB_ROWS, _SLAB_CELLS // max(1, len(numeric)))
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            slab = numbers[start : start + len(rows)]
            slab[:] = columns.take(rows).to_numpy(numbers.dtype, na_value=np.nan)
            slab[np.isinf(slab)] = np.nan
        dtypes = {
            name: dtype if isinstance(dtype, np.dtype) else numbers.dtype
            for name, dtype in columns.dtypes.items()
        }
        others = None
        if len(numeric) < frame.shape[1]:
            others = frame.drop(columns=numeric).take(order).reset_index(drop=True)
            others = pd.DataFrame({name: as_categories(column) for name, column in others.items()})
        return cls({name: dtypes.get(name, "category") for name in frame}, numbers, others)

    @property
    def names(self) -> list[str]:
        return list(self.dtypes)

    @property
    def numeric_names(self) -> list[str]:
        return [name for name in self.dtypes if self.others is None or name not in self.others]

    @property
    def width(self) -> int:
        """How many features are numeric."""
        return self.numbers.shape[1]

    @property
    def dtype(self) -> np.dtype:
        return self.numbers.dtype

    @property
    def source(self) -> np.ndarray:
        """The matrix that its numbers lie in, perhaps among other columns."""
        return self.numbers

    @property
    def categories(self) -> dict[str, list[str]]:
        others = () if self.others is None else self.others.items()
        return {name: list(column.cat.categories) for name, column in others}

    def like(self, dtypes: dict[str, Any]) -> "Features":
        """In the types of an earlier table with the same columns, wherever the values fit them."""
        fitting = {
            name: dtypes[name]
            for name, column in zip(self.numeric_names, self.numbers.T, strict=True)
            if dtypes[name].kind == "f"
            or (np.isfinite(column).all() and (column.astype(dtypes[name]) == column).all())
        }
        single = all(dtypes[name] == np.float32 for name in self.numeric_names)
        numbers = self.numbers.astype(np.float32) if single else self.numbers
        return replace(self, dtypes=self.dtypes | fitting, numbers=numbers)

    def take(self, index: Index) -> "Features":
        others = None if self.others is None else self.others.iloc[index].reset_index(drop=True)
        return Features(self.dtypes, self.matrix(index), others)

    def matrix(self, index: Index) -> np.ndarray:
        return self.numbers[index] if isinstance(index, slice) else self.numbers.take(index, axis=0)

    def frame(self, index: Index, shared: bool = False) -> pd.DataFrame:
        """The rows with the input's column names and types. A `shared` frame must only be read."""
        rows = self.take(index)
        frame = pd.DataFrame(
            rows.numbers, columns=self.numeric_names, copy=isinstance(index, slice) and not shared
        )
        if cast := {name: self.dtypes[name] for name in frame if self.dtypes[name] != self.dtype}:
            frame = frame.astype(cast)
        return frame if rows.others is None else pd.concat([frame, rows.others], axis=1)[self.names]


@dataclass(frozen=True, eq=False)
class Table:
    """The universe's labelled rows, sorted by time and entity, with ties in a seeded random order.

    With trading, it also has the decisions that lack a label: see `Timeline.labelled`.
    """

    timeline: Timeline
    features: Features
    target: np.ndarray
    """Floats; for classification, positions in `classes`. Without a label, NaN or -1."""
    classes: np.ndarray | None
    row: np.ndarray
    """Each row's position in the input."""
    unlabelled: int = 0
    """How many of the input's rows are not among the labelled ones here."""
    outside_universe: int = 0
    """How many of those are left out by `universe`."""
    weight: np.ndarray | None = None
    by_uniqueness: bool = False
    half_life: Span | None = None
    prices: Prices | None = None
    trading_columns: pd.DataFrame | None = None
    """The trading rules' `side` and `columns`, by the names that the study gives."""
    metric_columns: dict[str, np.ndarray] = field(default_factory=dict)
    """Those that the user's metrics read, by the names that the study gives."""
    exits: pd.DataFrame | None = None
    """For barrier labels that are traded: the `time` at which each ends, as a tick beyond the table's if that
    is not known, and the `price` if it ends within a bar, else NaN."""
    predictions: dict[int, Predictions] = field(default_factory=dict)
    """Those of the `column` and `function` models, by candidate."""
    label_column: np.ndarray | None = None
    """With `label`: the column that it is made from, for the audit."""
    breaks: tuple[Break, ...] = ()
    """What the audit should say of the prices of all rows."""
    immature: int = 0
    """How many of the unlabelled rows had a label that had evidently not ended."""
    entity_parts: pd.DataFrame | None = None
    """For a compound entity: see `part_table`."""
    floor: float | None = None
    """The least forecast that an estimator may give."""

    def __len__(self) -> int:
        return len(self.target)

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def weighted(self) -> bool:
        return self.weight is not None or self.by_uniqueness or self.half_life is not None

    def labels(self, index: Index) -> np.ndarray:
        """The target as the user gave it."""
        return self.target[index] if self.classes is None else self.classes[self.target[index]]

    def scoring_weights(self, index: Index) -> np.ndarray | None:
        """0 for a row without a label."""
        if self.by_uniqueness:
            rows = self.timeline.take(index)
            weight = np.zeros(len(rows))
            weight[slice(None) if rows.labelled is None else rows.labelled] = uniqueness(
                rows.without_unlabelled()
            )
            return weight
        return None if self.weight is None else self.weight[index]

    def training_weights(self, index: Index) -> np.ndarray | None:
        """Weights that depend on these rows alone."""
        weight = self.scoring_weights(index)
        if self.half_life is None:
            return weight
        decay = time_decay(self.timeline.take(index), self.half_life)
        return decay if weight is None else weight * decay

    def without_unlabelled(self) -> "Table":
        if self.timeline.labelled is None:
            return self
        index = np.flatnonzero(self.timeline.labelled)
        # Where only the last rows lack labels, a slice saves a copy of the features.
        return self._take(
            slice(len(index)) if index[-1] < len(index) else index, self.timeline.without_unlabelled()
        )

    def before(self, tick: Any) -> "Table":
        """What was known before `tick`: no row, label or price reaches it."""
        timeline, index = self.timeline.before(tick)
        if self.prices is None:
            return self._take(index, timeline)
        # A row whose label reaches further is still a decision, as at the end of any table.
        rows = slice(int(self.timeline.time.searchsorted(tick)))
        kept = replace(self.timeline.take(rows), steps=timeline.steps)
        known = kept.known_before(tick) & (True if kept.labelled is None else kept.labelled)
        end = np.where(kept.known_before(tick), kept.end, timeline.steps[-1])
        table = self._take(rows, replace(kept, end=end, labelled=None if known.all() else known))
        if (exits := table.exits) is not None:
            early = exits["time"] < tick
            exits = exits.assign(time=exits["time"].where(early, tick), price=exits["price"].where(early))
        return replace(
            table,
            target=np.where(known, table.target, np.nan if self.classes is None else -1),
            weight=None if table.weight is None else table.weight * known,
            prices=self.prices.before(len(timeline.steps)),
            exits=exits,
        )

    def _take(self, index: Index, timeline: Timeline) -> "Table":
        return replace(
            self,
            timeline=timeline,
            features=self.features.take(index),
            target=self.target[index],
            row=self.row[index],
            label_column=None if self.label_column is None else self.label_column[index],
            weight=None if self.weight is None else self.weight[index],
            trading_columns=_rows_of(self.trading_columns, index),
            metric_columns={name: column[index] for name, column in self.metric_columns.items()},
            exits=_rows_of(self.exits, index),
            predictions={number: one.take(index) for number, one in self.predictions.items()},
        )

    def shifted(self, share: float) -> "Table":
        """The table with each entity's features and predictions rotated through time by a share of its rows.

        They and the labels each keep their own dependence, and lose their link with each other.
        """
        entity = self.timeline.entity_codes
        labelled = np.ones(len(self), bool) if self.timeline.labelled is None else self.timeline.labelled
        source = _rotation(entity, labelled, share)
        features = self.features.take(source)
        if self.timeline.testable is not None:
            # A row that is tested must still have a prediction.
            source, tested = np.arange(len(self)), np.flatnonzero(self.timeline.testable)
            source[tested] = tested[_rotation(entity[tested], labelled[tested], share)]
        predictions = {number: one.take(source) for number, one in self.predictions.items()}
        return replace(self, features=features, predictions=predictions)


def _rows_of(frame: pd.DataFrame | None, index: Index) -> pd.DataFrame | None:
    return None if frame is None else frame.iloc[index].reset_index(drop=True)


def _rotation(entity: np.ndarray, labelled: np.ndarray, share: float) -> np.ndarray:
    """For each row, the labelled row of its entity that takes its place, if the entity has any."""
    by_entity = np.argsort(entity, kind="stable")
    owner, has_label = entity[by_entity], labelled[by_entity]
    sizes = np.bincount(owner, has_label).astype(int)
    size, first = sizes[owner], (np.cumsum(sizes) - sizes)[owner]
    rotated = (np.cumsum(has_label) - has_label - first + (size * share).astype(int)) % np.maximum(size, 1)
    source = np.arange(len(entity))
    source[by_entity[size > 0]] = by_entity[has_label][(first + rotated)[size > 0]]
    return source
