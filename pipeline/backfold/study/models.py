"""The `models` section."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from backfold.study.base import Section

Function = str | SkipJsonSchema[Callable[..., Any]]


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
    """An estimator, a function or a column of predictions, and the settings to try."""

    steps: tuple[Step, ...] = ()
    estimator: SkipJsonSchema[Any] = None
    column: str | None = None
    """A column that holds predictions made elsewhere."""
    function: Function | None = None
    """file.py:function. It gets the prepared table and a grid point, and returns a prediction a row."""
    grid: dict[str, Any] | list[dict[str, Any]] = Field(default_factory=dict)
    """Lists of values by parameter, named STEP__PARAMETER; or several such grids."""
    random: RandomSearch | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = [self.steps or None, self.estimator, self.column, self.function]
        if sum(kind is not None for kind in kinds) != 1 or isinstance(self.estimator, str | dict):
            raise ValueError(
                "give `steps`, such as [{class: sklearn.linear_model.Ridge}]. Or else give one of `column` "
                "and `function`."
            )
        if self.column is not None and not all(key.startswith("trading.") for key in self.axes):
            raise ValueError("a `column` has no parameters. Keep only trading rules in `grid` and `random`.")
        return self

    @property
    def axes(self) -> set[str]:
        """The keys of its `grid` and `random`."""
        grids = self.grid if isinstance(self.grid, list) else [self.grid]
        return {key for grid in [*grids, self.random.params if self.random else {}] for key in grid}

    @property
    def unfitted(self) -> bool:
        return self.column is not None or self.function is not None
