"""One training set and the rows to predict, sliced and transformed once for all candidates."""

import time
import warnings
from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from backfold.data.table import Index, Table
from backfold.data.timeline import Timeline
from backfold.fitting.predicting import transform_with
from backfold.fitting.sample import Sample
from backfold.fitting.training import fit_transformer
from backfold.splits.rows import Rows
from backfold.study.scheme import Scheme

Value = TypeVar("Value")

# Above this, rows are sliced anew for each fit: a spare copy would cost much memory and save little time.
_SPARE_BYTES = 32 * 2**20
_ONE_FLOAT_TYPE = ({np.dtype(np.float64)}, {np.dtype(np.float32)})


@dataclass(frozen=True, eq=False)
class TransformedData:
    """What a step is fitted on, and what it is then applied to."""

    sample: Sample
    test: Any
    warned: tuple[Warning | str, ...] = ()
    """What the steps so far have warned of, which holds for every candidate that shares them."""

    def copy(self) -> "TransformedData":
        sample = self.sample
        features, test = _copy(sample.features), _copy(self.test)
        sample = replace(sample, features=features, target=sample.target.copy(), weight=_copy(sample.weight))
        return TransformedData(sample, test, self.warned)

    def after(self, step: Any, test_timeline: Timeline) -> "TransformedData":
        """The step may write into this data."""
        with warnings.catch_warnings(record=True) as caught:
            features = fit_transformer(fitted := clone(step), self.sample)
            test = transform_with(fitted, self.test, test_timeline)
        warned = (*self.warned, *(one.message for one in caught))
        return TransformedData(replace(self.sample, features=features), test, warned)


@dataclass(eq=False)
class FoldData:
    table: Table
    scheme: Scheme
    train: Rows
    test_index: np.ndarray
    """The table positions to predict."""
    table_cache: dict[Hashable, Any]
    """Kept on this worker for as long as the table is: what other training sets can use too."""
    forks: frozenset[bytes] = frozenset()
    """The keys of the transformers after which families differ, and whose output is thus worth keeping."""
    preparing: float = 0
    """The most seconds spent on transformers whose output was then kept for other families."""
    _kept: dict[Hashable, Any] = field(default_factory=dict)
    _outputs: dict[bytes, TransformedData] = field(default_factory=dict)

    @cached_property
    def train_index(self) -> np.ndarray:
        return self.train.index(self.table.timeline)

    @cached_property
    def test_timeline(self) -> Timeline:
        return self.table.timeline.take(self.test_index)

    @cached_property
    def one_class(self) -> bool:
        table = self.table
        return table.classes is not None and has_one_class(table, self.train.selector(table.timeline))

    @cached_property
    def weight(self) -> np.ndarray | None:
        return self.table.training_weights(self.train_index)

    def keep(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` returns, made once for this training set."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def keep_for_table(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` returns, made once on this worker for all training sets."""
        if key not in self.table_cache:
            self.table_cache[key] = make()
        return self.table_cache[key]

    def transformed(
        self, transformers: dict[bytes, Any], named: bool, read_only: bool = False
    ) -> TransformedData:
        """The rows after these transformers, in a copy unless `read_only`: estimators may write into theirs.

        Families come sorted by their transformers, so only the outputs that lead to these are still of use.
        """
        began, keys = time.perf_counter(), list(transformers)
        self._outputs = {key: self._outputs[key] for key in keys if key in self._outputs}
        done = max((depth for depth, key in enumerate(keys, 1) if key in self._outputs), default=0)
        transformed, is_kept = (self._outputs[keys[done - 1]], True) if done else (self._rows(named), False)
        for key in keys[done:]:
            transformed = transformed.copy() if is_kept else transformed
            transformed = transformed.after(transformers[key], self.test_timeline)
            if is_kept := key in self.forks or (read_only and key == keys[-1]):
                self._outputs[key] = transformed
                self.preparing = max(self.preparing, time.perf_counter() - began)
        for warning in transformed.warned:
            warnings.warn(warning, stacklevel=1)
        return transformed.copy() if is_kept and not read_only else transformed

    def _rows(self, named: bool) -> TransformedData:
        def slice_rows() -> TransformedData:
            features = self.table.features
            test = (features.frame if named else features.matrix)(self.test_index)
            return TransformedData(Sample.of(self.table, self.train_index, self.scheme, named), test)

        if self.table.features.source.nbytes > _SPARE_BYTES:
            return slice_rows()
        return self.keep(("rows", named), slice_rows).copy()


def has_one_class(table: Table, index: Index) -> bool:
    return table.classes is not None and not np.ptp(table.target[index])


def _copy(value: Any) -> Any:
    """In the same memory order, on which a fit's last digits depend. pandas keeps that only from 3.1."""
    if type(value) is pd.DataFrame and set(value.dtypes) in _ONE_FLOAT_TYPE:
        return pd.DataFrame(_copy(value.to_numpy()), value.index, value.columns, copy=False)
    return value.copy("K") if isinstance(value, np.ndarray) else deepcopy(value)
