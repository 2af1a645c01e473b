"""Lets scikit-learn's own steps write into rows that nothing else reads, which saves a copy for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

_COPYING = dict.fromkeys((SimpleImputer, StandardScaler), "copy") | dict.fromkeys(
    (Ridge, RidgeClassifier, LinearRegression, Lasso, ElasticNet), "copy_X"
)


@contextmanager
def without_copies(estimator: Any) -> Iterator[None]:
    """Only up to the first step of another kind, which may keep its input or its output."""
    known = takewhile(lambda step: type(step) in _COPYING, _steps(estimator))
    copying = [at for at, step in enumerate(known) if getattr(step, _COPYING[type(step)], None) is True]

    def allow_copies(value: bool) -> None:
        # By position, since a pipeline may put clones in place of its steps.
        for step in map(_steps(estimator).__getitem__, copying):
            step.set_params(**{_COPYING[type(step)]: value})

    allow_copies(False)
    try:
        yield
    finally:
        allow_copies(True)


def _steps(estimator: Any) -> list[Any]:
    plain = type(estimator) is Pipeline and estimator.memory is None
    return [step for _, step in estimator.steps] if plain else [estimator]
