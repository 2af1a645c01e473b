"""The `models` section."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from backfold.study.base import Section


class Step(Section):
    """One step of a scikit-learn Pipeline."""

    path: str = Field(alias="class")
    """The import path of a class. It may live in a module beside the study file."""
    params: dict[str, Any] = Field(default_factory=dict)
    """A value of the form {class: ..., params: ...} is built too."""


class Distribution(Section):
    """A range to draw a parameter from, both ends included."""

    distribution: Literal["uniform", "loguniform", "randint"]
    low: float
    high: float

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high or (self.distribution == "loguniform" and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 for loguniform.")
        return self


class RandomSearch(Section):
    """Candidates drawn at random."""

    samples: int = Field(ge=1)
    params: dict[str, Any] = Field(min_length=1)
    """For each parameter a list of choices, or {distribution: ..., low: ..., high: ...}."""
    seed: int | None = Field(None, ge=0, lt=2**32)
    """Default: the study's."""


class Model(Section):
    """An estimator, and the settings to try."""

    steps: tuple[Step, ...] = ()
    estimator: SkipJsonSchema[Any] = None
    grid: dict[str, Any] | list[dict[str, Any]] = Field(default_factory=dict)
    """Lists of values by parameter, named STEP__PARAMETER; or several such grids."""
    random: RandomSearch | None = None

    @model_validator(mode="after")
    def _has_an_estimator(self) -> Self:
        if bool(self.steps) == (self.estimator is not None) or isinstance(self.estimator, str | dict):
            raise ValueError("give `steps`, such as [{class: sklearn.linear_model.Ridge}].")
        return self
