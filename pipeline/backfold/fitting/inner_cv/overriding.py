"""Changes an estimator for the length of one fit, so that the fitted model keeps the user's parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from backfold.private_apis import set_catboost_params
from backfold.study.estimators import is_a


@contextmanager
def overridden(estimator: Any, **params: Any) -> Iterator[None]:
    read = estimator.get_params().get if is_a(estimator, "CatBoost") else partial(getattr, estimator)
    before = {name: read(name) for name in params}
    _set(estimator, params)
    try:
        yield
    finally:
        _set(estimator, before)


def _set(estimator: Any, params: dict[str, Any]) -> None:
    # LightGBM keeps its extra parameters apart, where only `set_params` reaches.
    if is_a(estimator, "LGBMModel"):
        estimator.set_params(**params)
    elif is_a(estimator, "CatBoost"):
        set_catboost_params(estimator, params)
    else:
        vars(estimator).update(params)


def subclass(kind: type, **members: Any) -> type:
    """A subclass under the same name. Unlike a wrapper, it keeps the parameters, tags and attributes."""
    return type(kind)(kind.__name__, (kind,), {"__module__": kind.__module__, **members})
