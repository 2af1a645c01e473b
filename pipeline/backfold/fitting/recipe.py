"""A candidate taken apart once, so that its many fits need not look it over again."""

from dataclasses import dataclass
from typing import Any

from sklearn.pipeline import Pipeline

from backfold.data.table import Features
from backfold.fitting.inputs import needs_names
from backfold.store.fingerprint import Fingerprints, digest


@dataclass(frozen=True, eq=False)
class Stage:
    """A step of a pipeline before the last."""

    step: Any
    key: bytes
    """Equal for equal steps after equal steps, whose outputs are therefore equal."""


@dataclass(frozen=True, eq=False)
class Recipe:
    stages: tuple[Stage, ...]
    model: Any
    """What is fitted on the stages' output."""
    named: bool
    """Whether the features start as a DataFrame."""

    @classmethod
    def whole(cls, estimator: Any, features: Features) -> "Recipe":
        return cls((), estimator, needs_names(estimator, features))

    @classmethod
    def apart(cls, estimator: Any, features: Features, fingerprints: Fingerprints) -> "Recipe":
        named = needs_names(estimator, features)
        *early, model = _steps(estimator)
        stages, key = [], digest(named)
        for step in early:
            if step is not None and step != "passthrough":
                key = digest(key, fingerprints.of(step))
                stages.append(Stage(step, key))
        return cls(tuple(stages), model, named)

    @property
    def keys(self) -> tuple[bytes, ...]:
        return tuple(stage.key for stage in self.stages)


def _steps(estimator: Any) -> list[Any]:
    """A subclass of Pipeline may do anything, so it stays whole."""
    if type(estimator) is not Pipeline or estimator.transform_input or not estimator.steps:
        return [estimator]
    *early, last = (step for _, step in estimator.steps)
    return [*early, *_steps(last)]
