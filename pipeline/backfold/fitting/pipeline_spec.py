"""A candidate taken apart once, so that its many fits need not look it over again."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from backfold.data.table import Features
from backfold.fitting.traits import needs_names
from backfold.private_apis import is_valid
from backfold.store.digest import digest
from backfold.store.fingerprint import Fingerprints
from backfold.study.catboost_params import can_set
from backfold.study.estimators import fitted_steps, is_a, parts

_UNCHANGING = (type(None), bool, int, float, str, np.number, np.bool_)
THREAD_COUNTS = ("n_jobs", "nthread", "nthreads", "num_threads", "num_thread", "thread_count")


@dataclass(frozen=True, eq=False)
class PipelineSpec:
    transformers: dict[bytes, Any]
    """The steps before the last. Equal steps after equal steps have equal keys, and equal outputs."""
    model: Any
    """What is fitted on the transformers' output."""
    named: bool
    """Whether the features start as a DataFrame."""

    @classmethod
    def whole(cls, estimator: Any, features: Features) -> "PipelineSpec":
        return cls({}, _single_threaded(estimator), needs_names(estimator, features))

    @classmethod
    def apart(cls, estimator: Any, features: Features, fingerprints: Fingerprints) -> "PipelineSpec":
        named = needs_names(estimator, features)
        *early, model = fitted_steps(_single_threaded(estimator))
        transformers, key = {}, digest(named)
        for step in early:
            key = digest(key, fingerprints.of(step))
            transformers[key] = step
        return cls(transformers, model, named)

    @property
    def keys(self) -> tuple[bytes, ...]:
        return tuple(self.transformers)

    def clone(self, model: Any) -> Any:
        """A clone of its model. Cloning takes a good part of a tiny fit, so a simple model is cloned once."""
        if self._state is None:
            return clone(model)
        copy = object.__new__(type(model))
        vars(copy).update(self._state)
        return copy

    def validated(self) -> AbstractContextManager[None]:
        """Inside it, a simple model's parameters are not checked again."""
        return nullcontext() if self._state is None else config_context(skip_parameter_validation=True)

    @cached_property
    def _state(self) -> dict[str, Any] | None:
        """A clone's attributes, if it is scikit-learn's own, and they are valid and immutable."""
        own = type(self.model).__module__.startswith("sklearn.")
        simple = own and all(isinstance(value, _UNCHANGING) for value in vars(self.model).values())
        return vars(model) if simple and is_valid(model := clone(self.model)) else None


def _single_threaded(estimator: Any) -> Any:
    """Each worker has one core, and an estimator's own thread count would override the worker's limit."""
    if any(map(_thread_counts, parts(estimator))):
        estimator = clone(estimator)
        for part in parts(estimator):
            if counts := _thread_counts(part):
                part.set_params(**dict.fromkeys(counts, 1))
    return estimator


def _thread_counts(part: Any) -> list[str]:
    # Left unset, CatBoost and LightGBM take every core.
    if is_a(part, "CatBoost"):
        return ["thread_count"] if can_set(part, "thread_count") else []
    asked = [name for name in THREAD_COUNTS if getattr(part, name, None) not in (None, 1)]
    if is_a(part, "LGBMModel"):
        asked.append("n_jobs")
    return [name for name in asked if name in part.get_params(deep=False)]
