"""What a SimpleImputer would learn from a training set, found without a copy of its rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.impute import SimpleImputer

from backfold.fitting.fast_paths.interface import Declined
from backfold.fitting.fast_paths.moments import Matrix, Moments
from backfold.fitting.fold_data import FoldData
from backfold.store.digest import digest

UNDERSTOOD = ("missing_values", "strategy", "fill_value", "copy", "add_indicator", "keep_empty_features")
_GATHERED_BYTES = 32 * 2**20
# The share of a column's spread by which scikit-learn's mean may be off, and still count as the true one.
_MOST_ROUNDING = 1e-7


def is_simple(step: Any) -> bool:
    """Whether it fills NaN with one number for each column, in a way that is known here."""
    if type(step) is not SimpleImputer:
        return False
    fill = step.fill_value
    return (
        isinstance(step.missing_values, float)
        and np.isnan(step.missing_values)
        and step.strategy in ("mean", "median", "most_frequent", "constant")
        and (fill is None or (isinstance(fill, Real) and math.isfinite(fill)))
    )


@dataclass(frozen=True, eq=False)
class Observed:
    """Each feature's values that are not missing, in the training rows and without weights."""

    rows: int
    count: np.ndarray
    mean: np.ndarray
    variance: np.ndarray | None = None
    """None if the rows were added in order."""

    @classmethod
    def from_moments(cls, moments: Moments, width: int) -> "Observed":
        rows, gaps = moments.weight, moments.gaps
        count = np.full(width, rows)
        count[gaps] -= np.rint(rows * moments.mean[len(moments.mean) - len(gaps) :])
        # Measured from the anchor, a missing value is 0.
        offset, share = moments.offset[:width], np.maximum(count, 1) / rows
        variance = (moments.scatter.diagonal()[:width] / rows - offset**2 * (1 / share - 1)) / share
        return cls(int(rows), count, moments.anchor[:width] + offset / share, np.maximum(variance, 0))

    @classmethod
    def from_rows(cls, train: Matrix) -> "Observed":
        """Adds one row after another in their own precision, and so rounds as scikit-learn does."""
        total = np.zeros(train.values.shape[1], train.values.dtype)
        count = np.full(len(total), len(train.index))
        for _, values in train.slabs():
            missing = np.isnan(values)
            count -= missing.sum(axis=0)
            terms = np.where(missing, 0, values)
            terms[0] += total
            total = terms.sum(axis=0)
        return cls(len(train.index), count, (total / np.maximum(count, 1)).astype(total.dtype).astype(float))

    def rounding_shows(self, dtype: np.dtype) -> bool:
        """Whether the means may differ from those of the rows added in order."""
        if self.variance is None:
            return False
        spread = np.where(self.variance > 0, np.sqrt(self.variance), 1)
        return bool((np.abs(self.mean) * self.rows * np.finfo(dtype).eps > _MOST_ROUNDING * spread).any())


@dataclass(frozen=True, eq=False)
class Imputation:
    fill: np.ndarray
    """For each feature, in the table's units."""
    kept: np.ndarray
    """The features that are passed on."""
    indicated: np.ndarray
    """Those that an indicator follows for."""

    @classmethod
    def of(cls, imputer: SimpleImputer, observed: Observed, fill: np.ndarray) -> "Imputation":
        empty = observed.count == 0
        kept = np.flatnonzero(~empty | imputer.keep_empty_features)
        if not len(kept):
            raise Declined("every feature is empty")
        if len(kept) < len(empty):
            # For scikit-learn's own warning, which names the features.
            clone(imputer).fit_transform(np.where(empty, np.nan, 0)[None])
        if imputer.strategy != "constant":
            fill = np.where(empty, 0, fill)
        return cls(fill, kept, np.flatnonzero((observed.count < observed.rows) & imputer.add_indicator))

    @property
    def width(self) -> int:
        return len(self.kept) + len(self.indicated)

    def apply(self, values: np.ndarray) -> np.ndarray:
        missing = np.isnan(values)
        if (at := np.flatnonzero(missing)).size:
            values = values.astype(float)
            values.put(at, self.fill[at % len(self.fill)])
        if len(self.kept) < len(self.fill):
            values = values[:, self.kept]
        return np.hstack([values, missing[:, self.indicated]]) if len(self.indicated) else values

    def moments(self, moments: Moments) -> Moments:
        """From those of the training rows, those of the same rows imputed."""
        own = len(moments.anchor) - len(moments.gaps)
        columns = [self.kept, own + np.arange(len(self.indicated)), np.arange(len(self.fill), own)]
        return moments.filled(self.fill, moments.gaps).take(np.concatenate(columns))


def statistics(imputer: SimpleImputer, observed: Observed, fold_data: FoldData, centred: bool) -> np.ndarray:
    """What fills each feature. `centred` says that a scaler comes first, so that the mean loses no digits."""
    features, strategy = fold_data.table.features, imputer.strategy
    if strategy == "constant":
        return np.full(features.width, imputer.fill_value or 0, features.dtype).astype(float)
    if strategy == "mean" and (centred or not observed.rounding_shows(features.dtype)):
        return observed.mean
    names = tuple(features.names)

    def measure() -> np.ndarray:
        numbers = features.numbers
        train = Matrix(numbers, fold_data.train_index)
        if strategy == "mean":
            return Observed.from_rows(train).mean
        gaps = fold_data.keep_for_table(
            ("gaps", names), lambda: np.flatnonzero(np.isnan(numbers.min(axis=0)))
        )
        return _by_column(_median if strategy == "median" else _mode, train, gaps[observed.count[gaps] > 0])

    return fold_data.keep_for_table((strategy, names, digest(fold_data.train.identity())), measure)


def _by_column(statistic: Callable[[np.ndarray], float], train: Matrix, columns: np.ndarray) -> np.ndarray:
    """0 for the other columns."""
    found = np.zeros(train.values.shape[1])
    at_once = max(1, _GATHERED_BYTES // (len(train.index) * train.values.itemsize))
    for first in range(0, len(columns), at_once):
        some = columns[first : first + at_once]
        gathered = np.empty((len(some), len(train.index)), train.values.dtype)
        for span, values in Matrix(train.values[:, some[0] : some[-1] + 1], train.index).slabs():
            gathered[:, span] = values.T[some - some[0]]
        found[some] = [statistic(column[~np.isnan(column)]) for column in gathered]
    return found


def _median(values: np.ndarray) -> float:
    """`np.median` partitions at two or three places, which takes several times as long."""
    middle = len(values) // 2
    values.partition(middle)
    return values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2


def _mode(values: np.ndarray) -> float:
    """The least of the commonest."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]
