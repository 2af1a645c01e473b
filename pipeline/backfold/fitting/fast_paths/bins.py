"""Boosters sort each feature into bins before they train. Candidates that bin alike share that work."""

import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from backfold.data.table import Table
from backfold.fitting.fast_paths.interface import Declined, check_not_subclass
from backfold.fitting.fast_paths.sizes import SIZES, size_of
from backfold.fitting.fold_data import FoldData
from backfold.fitting.inner_cv.early_stopping import head_and_tail
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import class_forecast
from backfold.fitting.sample import Sample
from backfold.fitting.traits import classifies, stopper
from backfold.store.fingerprint import Fingerprints
from backfold.study.estimators import is_a


@dataclass(frozen=True, eq=False)
class Binned:
    """A training set in a library's own form, and the rows to predict."""

    train: Any
    validation: Any
    """The purged tail, for early stopping; else None."""
    test: Any
    classes: np.ndarray | None
    """Those in the training rows. `bin` gets their positions as labels."""
    warned: tuple[Warning | str, ...] = ()


class BinsPath(ABC):
    """A library's subclass says how to bin, train and predict as its scikit-learn estimators do.

    It imports the library only when it is used. A family is the candidates that differ in size alone.
    """

    name = "bins"
    reason = "a split's rows are binned once, and smaller ensembles are read off the largest"
    exact = True
    kinds: tuple[str, ...]
    """The names of the estimators' classes."""

    @abstractmethod
    def check(self, model: Any) -> None:
        """Declines parameters with which the estimator's own `fit` might do otherwise."""

    @abstractmethod
    def binning(self, model: Any) -> dict[str, Any]:
        """The parameters that the binned rows depend on."""

    @abstractmethod
    def bin(self, model: Any, sample: Sample, classes: np.ndarray | None, reference: Any = None) -> Any:
        """Training rows or, with those as `reference`, validation rows."""

    @abstractmethod
    def train(self, model: Any, binned: Binned) -> Any:
        """The library's booster. It must leave `model` and `binned` fit for further use."""

    @abstractmethod
    def forecast(
        self, model: Any, booster: Any, size: int | None, binned: Binned, fold_data: FoldData
    ) -> np.ndarray:
        """For the test rows; by the first `size` rounds, if that is given."""

    def rank(self, model: Any) -> float:
        """Of candidates with equal `binning`, those of lower rank are fitted first."""
        return 0

    def serves(self, model: Any, binned: Binned) -> bool:
        """Whether it can train on what another candidate with equal `binning` has left."""
        return True

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        if not is_a(spec.model, *self.kinds):
            return None
        check_not_subclass(spec.model, self.kinds)
        if classifies(spec.model) != (table.classes is not None):
            raise Declined(f"{type(spec.model).__name__} is a model for another task")
        self.check(spec.model)
        try:
            return SIZES.family(spec, table)
        except Declined:
            return id(spec)

    def key(self, spec: PipelineSpec) -> Hashable:
        """Equal for candidates that bin the same rows in the same way."""
        model = spec.model
        stops = stopper(model, rows=0) is not None
        params = Fingerprints(code=False).of((self.binning(model), stops))
        return spec.keys, spec.named, type(model).__name__, params

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray]:
        largest = specs[0] if len(specs) == 1 else max(specs, key=lambda spec: size_of(spec.model))
        binned = self._binned(largest, fold_data)
        booster = self.train(largest.model, binned)
        sizes = [None if spec is largest else size_of(spec.model) for spec in specs]
        return [self.forecast(largest.model, booster, size, binned, fold_data) for size in sizes]

    def _binned(self, spec: PipelineSpec, fold_data: FoldData) -> Binned:
        """Only the latest is kept, as the planner puts candidates with equal keys side by side."""
        latest: dict[Hashable, Binned] = fold_data.keep("binned", dict)
        key = self.key(spec)
        if key not in latest or not self.serves(spec.model, latest[key]):
            latest.clear()
            began = time.perf_counter()
            with warnings.catch_warnings(record=True) as caught:
                binned = self._bin_rows(spec, fold_data)
            latest[key] = replace(binned, warned=tuple(one.message for one in caught))
            fold_data.preparing = max(fold_data.preparing, time.perf_counter() - began)
        for warning in latest[key].warned:
            warnings.warn(warning, stacklevel=1)
        return latest[key]

    def _bin_rows(self, spec: PipelineSpec, fold_data: FoldData) -> Binned:
        model, transformed = spec.model, fold_data.transformed(spec.transformers, spec.named)
        sample, test, classes = transformed.sample, transformed.test, None
        if len(sample) < 2 or not (_is_plain(sample.features) and _is_plain(test)):
            raise Declined("the features are not a table of numbers with two rows or more")
        if fold_data.table.classes is not None:
            classes, codes = np.unique(sample.target, return_inverse=True)
            sample = replace(sample, target=codes)
        if not stopper(model, len(sample)):
            return Binned(self.bin(model, sample, classes), None, test, classes)
        if (parts := head_and_tail(model, sample)) is None:
            raise Declined("too few rows or classes are left for early stopping")
        train = self.bin(model, parts[0], classes)
        return Binned(train, self.bin(model, parts[1], classes, train), test, classes)


def _is_plain(features: Any) -> bool:
    """Whether the estimators would hand it to their library as it is."""
    array = type(features) is np.ndarray or sparse.issparse(features)
    numbers = array and features.ndim == 2 and features.dtype.kind in "fiub"
    return (numbers or isinstance(features, pd.DataFrame)) and features.shape[1] > 0


def booster_forecast(output: np.ndarray, seen: np.ndarray | None, fold_data: FoldData) -> np.ndarray:
    """A booster's `output` is values, or the probabilities of the classes `seen`; of two, the greater's."""
    rows, classes = len(fold_data.test_index), fold_data.table.classes
    if output.shape != ((rows,) if seen is None or len(seen) == 2 else (rows, len(seen))):
        raise Declined("the objective does not suit the target")
    if classes is None or seen is None:
        return output.astype(float)[None]
    proba = np.stack([1 - output, output], axis=1) if len(seen) == 2 else output
    return class_forecast(classes, seen, seen[proba.argmax(axis=1)], proba, None)
