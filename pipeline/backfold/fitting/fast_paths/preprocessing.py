"""A linear model's columns: the moments of a training set after an imputer and a scaler that never run."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from backfold.data.feature_subset import FeatureSubset
from backfold.fitting.fast_paths.imputing import Imputation, Observed, is_simple, statistics
from backfold.fitting.fast_paths.interface import Declined
from backfold.fitting.fast_paths.moment_cache import MomentCache
from backfold.fitting.fast_paths.moments import Matrix, Moments
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec

MOST_FEATURES = 2000
_FEW_FEATURES = 200
# Indicators make the moments up to four times as large. Past this, each slab of rows is imputed instead.
_MOST_INDICATED = 500
_EPSILON = np.finfo(float).eps


class Steps(NamedTuple):
    earlier: dict[bytes, Any]
    """Those that are fitted as they are."""
    imputer: SimpleImputer | None = None
    scaler: StandardScaler | None = None
    scaler_first: bool = False

    @classmethod
    def of(cls, spec: PipelineSpec, width: int) -> "Steps":
        steps = list(spec.transformers.values())
        if len(steps) == 2 and type(steps[0]) is StandardScaler and is_simple(steps[1]):
            # Scaling rounds, which can make values equal, and only centred values add up without loss.
            exact = steps[0].with_mean and steps[1].strategy != "most_frequent"
            if exact and not spec.named and width <= _MOST_INDICATED:
                return cls({}, steps[1], steps[0], scaler_first=True)
        scaler = steps.pop() if steps and type(steps[-1]) is StandardScaler else None
        if len(steps) == 1 and is_simple(steps[0]) and not spec.named:
            return cls({}, steps[0], scaler)
        return cls(dict(zip(spec.transformers, steps, strict=False)), None, scaler)


class Columns:
    """What a model gets of a training set: (values - centre) / scale, where the values are imputed."""

    def __init__(self, spec: PipelineSpec, fold_data: FoldData) -> None:
        self._fold_data, table = fold_data, fold_data.table
        features = table.features
        steps = Steps.of(spec, features.width)
        self._values, self._test_values = features.source, features.source
        self._on_table = not steps.earlier
        self._subset = features if self._on_table and isinstance(features, FeatureSubset) else None
        self.dtype, self.width = features.dtype, features.width
        if steps.earlier:
            data = fold_data.transformed(steps.earlier, spec.named, read_only=True)
            self._values, self._test_values = _dense(data.sample.features), _dense(data.test)
            self.dtype, self.width = self._values.dtype, self._values.shape[1]
        self._imputation: Imputation | None = None
        most_shared = _MOST_INDICATED if steps.imputer else MOST_FEATURES
        self._shared = self._on_table and self._values.shape[1] <= most_shared
        self._check_width()
        self.centre, self.scale = np.zeros(self.width), np.ones(self.width)
        if steps.imputer:
            self._impute(steps.imputer, steps.scaler if steps.scaler_first else None)
        if steps.scaler and not steps.scaler_first:
            rows, width = self._unweighted.weight, self.width
            variance = self._unweighted.scatter.diagonal()[:width] / rows
            self._scale(steps.scaler, rows, self._unweighted.mean[:width], variance)

    @cached_property
    def target(self) -> np.ndarray:
        table = self._fold_data.table
        return table.target[self._fold_data.train.selector(table.timeline)]

    @cached_property
    def train(self) -> Matrix:
        return self._matrix(self._values, self._fold_data.train_index)

    @cached_property
    def test(self) -> Matrix:
        return self._matrix(self._test_values, self._fold_data.test_index)

    def moments(self, weight: np.ndarray | None = None) -> Moments:
        """Of the values and the targets, with the table's weights unless others are given."""
        table = self._fold_data.table
        if weight is None and not table.weighted:
            return self._unweighted
        if weight is None and self._shared and not table.by_uniqueness:
            return self._imputed(self._summed(weighted=True))
        return self._direct(self._fold_data.weight if weight is None else weight)

    @cached_property
    def _unweighted(self) -> Moments:
        return self._imputed(self._with_gaps) if self._shared else self._direct(None)

    @cached_property
    def _with_gaps(self) -> Moments:
        return self._fold_data.keep("moments", lambda: self._summed(weighted=False))

    def _summed(self, weighted: bool) -> Moments:
        """A feature set's moments are a part of those of all the table's features."""
        fold_data, subset = self._fold_data, self._subset
        table, entities = fold_data.table, fold_data.train.entities
        key = (
            "moments",
            weighted,
            weighted and table.half_life,
            None if entities is None else entities.tobytes(),
        )

        def cache() -> MomentCache:
            return MomentCache(replace(table, features=subset.whole) if subset else table, weighted, entities)

        moments = fold_data.keep_for_table(key, cache).of(fold_data.train)
        return moments.of_features(subset.columns, subset.whole.width) if subset else moments

    def _direct(self, weight: np.ndarray | None) -> Moments:
        classes = self._fold_data.table.classes
        return _complete(self.train.moments(self.target, 0 if classes is None else len(classes), weight))

    def _imputed(self, moments: Moments) -> Moments:
        return _complete(self._imputation.moments(moments) if self._imputation else moments)

    def _matrix(self, values: np.ndarray, index: np.ndarray) -> Matrix:
        impute = self._imputation.apply if self._imputation else None
        select = self._subset.own_columns if self._subset else None
        return Matrix(values, index if self._on_table else np.arange(len(index)), impute, select)

    def _check_width(self) -> None:
        fold_data = self._fold_data
        if not 0 < self.width <= MOST_FEATURES or _FEW_FEATURES < self.width > len(fold_data.train_index):
            raise Declined("the moments would be larger than the rows")

    def _impute(self, imputer: SimpleImputer, earlier_scaler: StandardScaler | None) -> None:
        if self._shared:
            observed = Observed.from_moments(self._with_gaps, self.width)
        else:
            observed = Observed.from_rows(
                Matrix(self._fold_data.table.features.numbers, self._fold_data.train_index)
            )
        fill = statistics(imputer, observed, self._fold_data, centred=earlier_scaler is not None)
        if earlier_scaler:
            if observed.variance is None or not observed.count.all():
                raise Declined("the scaler would meet an empty feature")
            self._scale(earlier_scaler, observed.count, observed.mean, observed.variance)
            if imputer.strategy == "constant":
                fill = self.centre + self.scale * fill
        imputation = self._imputation = Imputation.of(imputer, observed, fill)
        self.width, added = imputation.width, len(imputation.indicated)
        self._check_width()
        self.centre = np.concatenate([self.centre[imputation.kept], np.zeros(added)])
        self.scale = np.concatenate([self.scale[imputation.kept], np.ones(added)])

    def _scale(
        self, scaler: StandardScaler, rows: float | np.ndarray, mean: np.ndarray, variance: np.ndarray
    ) -> None:
        if scaler.with_mean:
            self.centre = mean
        if scaler.with_std:
            # StandardScaler leaves a column alone if its variance could be rounding.
            constant = variance <= rows * _EPSILON * variance + (rows * mean * _EPSILON) ** 2
            self.scale = np.where(constant, 1, np.sqrt(variance))


def _complete(moments: Moments) -> Moments:
    if len(moments.gaps) or not (moments.weight > 0 and np.isfinite(moments.scatter).all()):
        raise Declined("values are missing")
    return moments


def _dense(features: object) -> np.ndarray:
    # `to_numpy` would make a frame's sparse columns dense.
    if isinstance(features, pd.DataFrame) and not any(
        isinstance(one, pd.SparseDtype) for one in features.dtypes
    ):
        features = features.to_numpy()
    if (
        type(features) is not np.ndarray
        or features.ndim != 2
        or features.dtype not in (np.float32, np.float64)
    ):
        raise Declined("the features are not a dense matrix of floats")
    return features
