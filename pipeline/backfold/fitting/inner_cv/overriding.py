"""Changes an estimator for the length of one fit, so that the fitted model keeps the user's parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from backfold.fitting.traits import is_a


@contextmanager
def overridden(estimator: Any, **params: Any) -> Iterator[None]:
    before = {name: getattr(estimator, name) for name in params}
    _set(estimator, params)
    try:
        yield
    finally:
        _set(estimator, before)


def _set(estimator: Any, params: dict[str, Any]) -> None:
    # LightGBM keeps its extra parameters apart, where only `set_params` reaches.
    if is_a(estimator, "LGBMModel"):
        estimator.set_params(**params)
    else:
        vars(estimator).update(params)


def subclass(kind: type, **members: Any) -> type:
    """A subclass under the same name. Unlike a wrapper, it keeps the parameters, tags and attributes."""
    return type(kind)(kind.__name__, (kind,), {"__module__": kind.__module__, **members})
