"""Reaches the estimators inside a meta-estimator, which clones them and hands them bare rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from backfold.fitting.inner_cv.overriding import subclass
from backfold.fitting.sample import Sample
from backfold.fitting.traits import takes_weights
from backfold.study.estimators import is_a

# They keep the rows, and change the labels beyond recognition.
_RECODERS = ("OneVsRestClassifier", "OutputCodeClassifier", "TransformedTargetRegressor")

Fitter = Callable[[Any, str, Sample], Any]
"""Takes an estimator, "fit" or "fit_transform", and the sample. Returns what that method returns."""


@dataclass(eq=False)
class _Finder:
    """Tells which of the parent's training sets a part was handed, by their size and labels."""

    sample: Sample | None
    subsets: Sequence[np.ndarray]
    recoded: bool

    def find(self, X: Any, y: Any, weight: Any) -> Sample | None:
        if self.sample is None or y is None:
            return None
        whole, y = self.sample, np.asarray(y)
        found = [index for index in (np.arange(len(whole)), *self.subsets) if len(index) == len(y)]
        if not self.recoded:
            ranks = _ranks(y)
            found = [index for index in found if np.array_equal(_ranks(whole.target[index]), ranks)]
        if len(found) > 1:
            found = [index for index in found if np.array_equal(whole.target[index], y)] or found
        if len(found) > 1:
            content = joblib.hash(X)
            found = [index for index in found if joblib.hash(whole.take(index).features) == content] or found
        if not found:
            return None
        weight = None if weight is None else np.asarray(weight)
        return replace(whole, features=X, target=y, weight=weight, timeline=whole.timeline.take(found[0]))


def _ranks(labels: np.ndarray) -> np.ndarray:
    """The same before and after a parent encodes its classes."""
    return np.unique(labels, return_inverse=True)[1].ravel()


@contextmanager
def intercepted(
    parent: Any,
    parts: list[Any],
    sample: Sample,
    subsets: Sequence[np.ndarray],
    fitter: Fitter,
    untimed: Callable[..., Any],
) -> Iterator[None]:
    """Sends each fit of `parts` or of their clones to `fitter`, with the times of the rows that it gets.

    The parent may hand them all of `sample` or one of `subsets`. Other rows go to `untimed`.
    """
    finder = _Finder(sample, subsets, is_a(parent, *_RECODERS))
    originals = {id(part): (part, type(part)) for part in parts}
    for part, _ in originals.values():
        part.__class__ = _intercepting(part, finder, fitter, untimed)
    try:
        yield
    finally:
        # A class is freed late, and would hold the rows until then.
        finder.sample, finder.subsets = None, ()
        for part, kind in originals.values():
            if "is_intercepted" in vars(type(part)):
                part.__class__ = kind


def _intercepting(part: Any, finder: _Finder, fitter: Fitter, untimed: Callable[..., Any]) -> type:
    kind, weighable = type(part), takes_weights(part)

    def intercept(method: str) -> Callable[..., Any]:
        def weighted(self: Any, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
            # From here on it is the user's own class again, so no trace of this stays in the model.
            self.__class__ = kind
            sample = None if params else finder.find(X, y, sample_weight)
            if sample is None:
                return untimed(self, method, X, y, sample_weight, **params)
            return fitter(self, method, sample)

        def unweighted(self: Any, X: Any, y: Any = None, **params: Any) -> Any:
            return weighted(self, X, y, **params)

        # Parents read the signature to learn whether weights are welcome.
        return weighted if weighable else unweighted

    methods = {name: intercept(name) for name in ("fit", "fit_transform") if hasattr(part, name)}
    return subclass(kind, is_intercepted=True, **methods)
