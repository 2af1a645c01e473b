"""Finds the estimators that are nested in an estimator."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

_SCALARS = {type(None), bool, int, float, str}


def is_a(estimator: Any, *names: str) -> bool:
    """`isinstance` by the names of public classes, which imports no library."""
    return not _class_names(estimator.__class__).isdisjoint(names)


@lru_cache(maxsize=512)
def _class_names(kind: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__)


def flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from flattened(value) if isinstance(value, list | tuple) else [value]


def estimators_in(values: Iterable[Any], method: str = "fit") -> list[Any]:
    """The objects that have this method, at any depth of lists and tuples."""
    return [value for value in flattened(values) if hasattr(type(value), method)]


def parts(*estimators: Any) -> Iterator[Any]:
    """Each estimator, and everything in its parameters that has parameters of its own."""
    for part in estimators_in(estimators, "get_params"):
        yield part
        yield from parts(*part.get_params(deep=False).values())


def steps_of(estimator: Any) -> list[Any]:
    """The transformers of a pipeline, and then its model. A subclass may do anything, so it stays whole."""
    if type(estimator) is not Pipeline or not estimator.steps:
        return [estimator]
    *early, last = (step for _, step in estimator.steps)
    return [*(step for step in early if step not in (None, "passthrough")), *steps_of(last)]


def children(estimator: Any) -> list[Any]:
    """The estimators that it will fit itself."""
    # Attributes, because `get_params` costs a good part of a tiny fit.
    values = [
        value
        for name, value in getattr(estimator, "__dict__", {}).items()
        if type(value) not in _SCALARS and name[0] != "_" != name[-1]
    ]
    return [] if isinstance(estimator, FrozenEstimator) else estimators_in(values)
