"""What the fast paths for linear models share: a training set seen through its moments, and predictions."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from backfold.data.table import Table
from backfold.fitting.fast_paths.interface import Declined, check_params
from backfold.fitting.fast_paths.moments import Columns, MomentCache, Moments, slabs
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec

_MOST_FEATURES = 2000
_FEW_FEATURES = 200
_EPSILON = np.finfo(float).eps
# Within so many standard deviations of 0, columns can be multiplied uncentred at a cost of two digits.
_NEAR_ZERO = 100
# The share of a column's spread that scikit-learn may lose to rounding before only it can give its answer.
_MOST_ROUNDING = 1e-5


def linear_family(spec: PipelineSpec, table: Table) -> Hashable:
    """Equal for linear models that solve the same problem but for its penalty."""
    earlier, scaler = _split_scaler(spec)
    if scaler:
        check_params(scaler, ("copy", "with_mean", "with_std"))
    if not earlier and table.features.others is not None:
        raise Declined("some features are text")
    if not earlier and table.features.numbers.shape[1] > _MOST_FEATURES:
        raise Declined(f"there are over {_MOST_FEATURES:,} features")
    return spec.keys, bool(spec.model.fit_intercept)


def _split_scaler(spec: PipelineSpec) -> tuple[dict[bytes, Any], StandardScaler | None]:
    steps = list(spec.transformers.items())
    if steps and type(last := steps[-1][1]) is StandardScaler:
        return dict(steps[:-1]), last
    return spec.transformers, None


@dataclass(frozen=True, eq=False)
class Matrix:
    """Some rows of an array, which are never copied all at once."""

    values: np.ndarray
    index: np.ndarray

    def slabs(self, centre: np.ndarray | None) -> Iterator[tuple[slice, np.ndarray]]:
        for span, rows in self._slabs:
            yield span, self.values[rows] if centre is None else self.values[rows] - centre

    @cached_property
    def _slabs(self) -> list[tuple[slice, np.ndarray | slice]]:
        return list(slabs(self.index, self.values.shape[1]))


class Design:
    """A family's regression problem. Its columns are (features - centre) / scale.

    With an intercept, the centre is the weighted mean; without one, it is whatever the scaler subtracts.
    """

    def __init__(self, spec: PipelineSpec, fold_data: FoldData, reweighing: np.ndarray | None = None) -> None:
        """`reweighing` has a factor for each training row's weight."""
        earlier, scaler = _split_scaler(spec)
        self._fold_data, self._on_table = fold_data, not earlier
        self.target = fold_data.table.target[fold_data.train_index]
        self.train, self.test = _matrices(earlier, spec.named, fold_data)
        rows, width = len(self.target), self.train.values.shape[1]
        if not width or width > min(_MOST_FEATURES, max(rows, _FEW_FEATURES)):
            raise Declined("the moments would be larger than the rows")
        self.weight = fold_data.keep(
            "weights", lambda: fold_data.table.training_weights(fold_data.train_index)
        )
        if reweighing is not None:
            self.weight = reweighing if self.weight is None else self.weight * reweighing
        moments = self._moments(self.weight, reweighing is None)
        if not (moments.weight > 0 and np.isfinite(moments.scatter).all()):
            raise Declined("values are missing")
        self.total_weight, self.intercept = moments.weight, bool(spec.model.fit_intercept)
        self.single = self.train.values.dtype == np.float32
        self.centre, self.scale = np.zeros(width), np.ones(width)
        if scaler:
            self._apply(scaler, moments if self.weight is None else self._moments(None, True))
        self._far = self._remoteness(moments) > _NEAR_ZERO
        scatter, self.level = moments.scatter, np.zeros(len(moments.offset) - width)
        self.column_means = (moments.mean[:width] - self.centre) / self.scale
        """As the model gets the columns: after the scaler, if there is one."""
        if self.intercept:
            self.centre, self.level = moments.mean[:width], moments.mean[width:]
        else:
            if self.centre[scatter.diagonal()[:width] == 0].any():
                raise Declined("what is left of a centred constant is rounding, and acts as an intercept")
            apart = moments.anchor - np.r_[self.centre, self.level] + moments.offset
            scatter = scatter + moments.weight * np.outer(apart, apart)
        self.gram = scatter[:width, :width] / np.outer(self.scale, self.scale)
        self.cross = scatter[:width, width:] / self.scale[:, None]
        """(features, targets): the columns' products with the targets, less `level`."""
        self.target_squares = scatter.diagonal()[width:]

    def _moments(self, weight: np.ndarray | None, as_in_table: bool) -> Moments:
        fold_data, table = self._fold_data, self._fold_data.table
        classes = 0 if table.classes is None else len(table.classes)
        columns = Columns(self.train.values, table.target if self._on_table else self.target, classes)
        fixed = weight is None or (as_in_table and not table.by_uniqueness and table.half_life is None)
        if not (self._on_table and fixed and fold_data.train.entities is None):
            return columns.moments(self.train.index, weight)
        key = ("moments", weight is None)
        if key not in fold_data.table_cache:
            fold_data.table_cache[key] = MomentCache(
                columns, None if weight is None else table.weight, table.timeline.labelled
            )
        return fold_data.table_cache[key].of(fold_data.train)

    def _apply(self, scaler: StandardScaler, unweighted: Moments) -> None:
        rows, width = unweighted.weight, len(self.scale)
        mean, variance = unweighted.mean[:width], unweighted.scatter.diagonal()[:width] / rows
        if scaler.with_mean:
            self.centre = mean
        if scaler.with_std:
            # StandardScaler leaves a column alone if its variance could be rounding.
            constant = variance <= rows * _EPSILON * variance + (rows * mean * _EPSILON) ** 2
            self.scale = np.where(constant, 1, np.sqrt(variance))

    def _remoteness(self, moments: Moments) -> float:
        """The greatest distance of a column from 0, in standard deviations."""
        spread = np.sqrt(moments.scatter.diagonal() / moments.weight)
        distance = np.abs(moments.mean) / np.where(spread > 0, spread, 1)
        if self._fold_data.table.classes is not None:
            distance = distance[: len(self.scale)]
        if distance.max() * np.finfo(self.train.values.dtype).eps > _MOST_ROUNDING:
            raise Declined("a column varies too little for its size")
        return distance[: len(self.scale)].max()

    @cached_property
    def seen(self) -> np.ndarray:
        """The positions of the classes that the training rows hold."""
        return np.flatnonzero(np.bincount(self.target))

    @property
    def _subtracted(self) -> np.ndarray | None:
        return self.centre if self._far else None

    def _for_values(self, coefficients: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same models on the features as they lie in the table, so that no scaled copy is needed."""
        raw = coefficients / self.scale
        return raw, (intercepts if self._far else intercepts - raw @ self.centre)[:, None]

    def margins(
        self, coefficients: np.ndarray, intercepts: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For each slab of training rows: where it lies, its values, and (models, rows) of margins."""
        raw, shifts = self._for_values(coefficients, intercepts)
        for span, values in self.train.slabs(self._subtracted):
            margins = raw @ values.T
            margins += shifts
            yield span, values, margins

    def rescaled(self, products: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Turns products with the values from `margins` into products with the columns.

        `sums` has the sum of each thing that they were multiplied by.
        """
        return (products if self._far else products - np.outer(sums, self.centre)) / self.scale

    def predict(self, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """(models, test rows), from coefficients (models, features)."""
        raw, shifts = self._for_values(coefficients, intercepts)
        predicted = np.empty((len(coefficients), len(self.test.index)))
        for span, values in self.test.slabs(self._subtracted):
            np.matmul(raw, values.T, out=predicted[:, span])
            predicted[:, span] += shifts
        if not np.isfinite(predicted[0]).all():
            raise Declined("test values are missing")
        return predicted


def _matrices(transformers: dict[bytes, Any], named: bool, fold_data: FoldData) -> tuple[Matrix, Matrix]:
    if not transformers:
        numbers = fold_data.table.features.numbers
        return Matrix(numbers, fold_data.train_index), Matrix(numbers, fold_data.test_index)
    transformed = fold_data.transformed(transformers, named)
    train, test = (_dense(part) for part in (transformed.sample.features, transformed.test))
    return Matrix(train, np.arange(len(train))), Matrix(test, np.arange(len(test)))


def _dense(features: object) -> np.ndarray:
    values = features.to_numpy() if isinstance(features, pd.DataFrame) else features
    if type(values) is not np.ndarray or values.ndim != 2 or values.dtype not in (np.float32, np.float64):
        raise Declined("the features are not a dense matrix of floats")
    return values
