"""Purged splits of one fit's own training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from backfold.data.arrays import distinct
from backfold.errors import InputError
from backfold.fitting.sample import Sample
from backfold.fitting.traits import is_search
from backfold.splits.cutting import cut
from backfold.study.estimators import is_a
from backfold.study.scheme import Scheme

_DEFAULT_FOLDS = 5

Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class FixedFolds:
    """Ready-made folds as a `cv=` object."""

    pairs: list[Pair]

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.pairs)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Pair]:
        return iter(self.pairs)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self.pairs)


def purged_tail(sample: Sample, size: float) -> Pair:
    """The earlier rows, purged, and the latest ones: a share or a count, rounded up to whole time steps."""
    time = sample.timeline.time
    count = size if isinstance(size, Integral) else int(np.ceil(size * len(time)))
    earlier = int(np.searchsorted(distinct(time), time[max(len(time) - int(count), 0)]))
    if not earlier:
        raise InputError(f"No time step is left before the latest {count:,} of {len(time):,} rows.")
    return _pairs(sample, Scheme.checked({"scheme": "holdout", "train": earlier}))[0]


def inner_folds(estimator: Any, sample: Sample) -> FixedFolds:
    """What stands in for the estimator's `cv`: None, a count, a share, or one of our splitters."""
    cv = _DEFAULT_FOLDS if estimator.cv is None else estimator.cv
    try:
        if isinstance(cv, Integral):
            count = min(int(cv), max(2, len(distinct(sample.timeline.time))))
            pairs = _pairs(sample, Scheme.checked({"scheme": "purged_kfold", "splits": count}))
        else:
            pairs = _pairs(sample, cv.scheme) if hasattr(cv, "scheme") else [purged_tail(sample, cv)]
    except InputError as error:
        raise InputError(f"The inner folds of {type(estimator).__name__} cannot be cut. {error}") from None
    if hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator) and not _tests_each_row(estimator):
        # Folds in time are not stratified. One that lacks a class can neither calibrate nor rank.
        classes, codes = np.unique(sample.target, return_inverse=True)
        pairs = [
            (train, test)
            for train, test in pairs
            if len(np.unique(codes[train])) == len(classes) and np.ptp(codes[test])
        ] or pairs
    return FixedFolds(pairs)


def _tests_each_row(classifier: Any) -> bool:
    if is_a(classifier, "CalibratedClassifierCV"):
        return not classifier.ensemble
    tunes = is_a(classifier, "RFECV", "LogisticRegressionCV", "TunedThresholdClassifierCV")
    return not (tunes or is_search(classifier))


def _pairs(sample: Sample, scheme: Scheme) -> list[Pair]:
    timeline = sample.timeline
    folds = cut(scheme.inside(sample.scheme), timeline)
    return [
        (fold.train.index(timeline), folds.test_rows(split).index(timeline))
        for split, fold in enumerate(folds.folds)
    ]
