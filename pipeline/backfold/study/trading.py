"""The study's `trading` section."""

from collections.abc import Callable
from typing import Any

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from backfold.study.base import Section

POSITIONS = ("sign", "proportional", "long_short")


class Trading(Section):
    """How predictions become trades."""

    price: str
    position: str | SkipJsonSchema[Callable[..., Any]] = "sign"
    """sign, proportional, long_short or file.py:function."""
    hold: int | None = Field(None, ge=1)
    """Steps that each position is held. Default: the horizon."""
    lag: int = Field(1, ge=0)
    """Steps from a prediction to its trade."""
    cost_bps: float = Field(0, ge=0, allow_inf_nan=False)
    periods_per_year: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Default: read from the timestamps."""
    long_class: bool | int | str | None = None
    """The class to buy on. Default: the greatest number, or a word such as buy, long or up."""
    short_class: bool | int | str | None = None
    """The class to sell on. Default: the least number, or a word such as sell, short or down."""

    @field_validator("position")
    @classmethod
    def _known_position(cls, position: Any) -> Any:
        if isinstance(position, str) and position not in POSITIONS and ":" not in position:
            raise ValueError(f"{position!r} is none of {', '.join(POSITIONS)} or file.py:function.")
        return position
