"""Finds the estimators that are nested in an estimator."""

from collections.abc import Iterable, Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator

_SCALARS = {type(None), bool, int, float, str}


def estimators_in(values: Iterable[Any], method: str = "fit") -> Iterator[Any]:
    """The objects that have this method, at any depth of lists and tuples."""
    for value in values:
        if isinstance(value, list | tuple):
            yield from estimators_in(value, method)
        elif hasattr(type(value), method):
            yield value


def parts(*estimators: Any) -> Iterator[Any]:
    """Each estimator, and everything in its parameters that has parameters of its own."""
    for part in estimators_in(estimators, "get_params"):
        yield part
        yield from parts(*part.get_params(deep=False).values())


def children(estimator: Any) -> list[Any]:
    """The estimators that it will fit itself."""
    # Attributes, because `get_params` costs a good part of a tiny fit.
    values = [
        value
        for name, value in getattr(estimator, "__dict__", {}).items()
        if type(value) not in _SCALARS and name[0] != "_" != name[-1]
    ]
    return [] if isinstance(estimator, FrozenEstimator) else list(estimators_in(values))
