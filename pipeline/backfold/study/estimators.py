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


def is_ranker(estimator: Any) -> bool:
    return is_a(estimator, "LGBMRanker", "XGBRanker", "CatBoostRanker")


def is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample") and not hasattr(step, "steps")


def is_resampling_pipeline(estimator: Any) -> bool:
    """Whether it is imbalanced-learn's pipeline, or a subclass."""
    return isinstance(estimator, Pipeline) and hasattr(type(estimator), "fit_resample")


def is_library_pipeline(estimator: Any) -> bool:
    """A subclass of the user's may do anything, so it is never taken apart."""
    kind = type(estimator)
    return kind is Pipeline or (kind.__module__ == "imblearn.pipeline" and kind.__name__ == "Pipeline")


def steps_of(estimator: Any) -> list[Any]:
    """What new rows go through: the transformers of a pipeline, and then its model."""
    if not is_library_pipeline(estimator) or not estimator.steps:
        return [estimator]
    *early, last = (step for _, step in estimator.steps)
    applied = (step for step in early if step not in (None, "passthrough") and not is_sampler(step))
    return [*applied, *steps_of(last)]


def fitted_steps(estimator: Any) -> list[Any]:
    """What is fitted in turn. The steps from a sampler on stay one pipeline, since they get other rows."""
    if not is_library_pipeline(estimator) or not estimator.steps:
        return [estimator]
    steps = [step for _, step in estimator.steps]
    first = next((at for at, step in enumerate(steps[:-1]) if is_sampler(step)), None)
    early = [step for step in steps[: -1 if first is None else first] if step not in (None, "passthrough")]
    return [*early, *(fitted_steps(steps[-1]) if first is None else [estimator[first:]])]


def children(estimator: Any) -> list[Any]:
    """The estimators that it will fit itself."""
    # Attributes, because `get_params` costs a good part of a tiny fit.
    values = [
        value
        for name, value in getattr(estimator, "__dict__", {}).items()
        if type(value) not in _SCALARS and name[0] != "_" != name[-1]
    ]
    return [] if isinstance(estimator, FrozenEstimator) else estimators_in(values)
