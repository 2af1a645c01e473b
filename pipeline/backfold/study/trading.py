"""The `trading` section."""

from contextlib import suppress
from numbers import Integral
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from backfold.study.base import Section
from backfold.study.models import Function
from backfold.study.spans import SpanField

POSITIONS = ("sign", "long_only", "proportional", "long_short")


def _share(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError(f"give a number or a share such as 10%, not {given!r}.")
    with suppress(ValueError):
        if isinstance(given, str) and given.endswith("%"):
            return float(given[:-1]) / 100
    return given


Share = Annotated[
    float,
    Field(gt=0, allow_inf_nan=False),
    BeforeValidator(_share),
    WithJsonSchema(
        {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string", "pattern": "%$"}]}
    ),
]


class Quantiles(Section):
    """The entities with the highest signals are bought, and those with the lowest are sold."""

    top: int | float | str | None = None
    """A count, or a share such as 20%."""
    bottom: int | float | str | None = None

    @field_validator("top", "bottom", mode="before")
    @classmethod
    def _count_or_share(cls, given: Any) -> Any:
        """A count becomes an int, and a share a float."""
        size = int(share) if isinstance(share := _share(given), Integral) else share
        if (
            size is None
            or (isinstance(size, int) and size > 0)
            or (isinstance(size, float) and 0 < size <= 1)
        ):
            return size
        raise ValueError(f"give a count such as 10 or a share such as 20%, not {given!r}.")

    @model_validator(mode="after")
    def _has_a_side(self) -> Self:
        if self.top is None and self.bottom is None:
            raise ValueError("give `top`, `bottom` or both.")
        if (
            isinstance(self.top, float)
            and isinstance(self.bottom, float)
            and max(self.top, self.bottom) > 0.5
        ):
            raise ValueError("with both `top` and `bottom`, each can be at most 50%.")
        return self


class Trading(Section):
    """How predictions become trades."""

    price: str
    position: Function | Quantiles = "sign"
    """sign, long_only, proportional, long_short, {top: ..., bottom: ...} or file.py:function."""
    hold: SpanField | None = None
    """The entity's own steps, or the duration, for which each position is held. Default: the horizon."""
    rebalance: SpanField | None = None
    """In place of `hold`: decide at the last step of each such period, and hold until the next."""
    lag: int = Field(1, ge=0)
    """The entity's own steps from a prediction to its trade."""
    cost_bps: float | str = 0.0
    """On the amount traded; a number or a column."""
    borrow_bps: float | str = 0.0
    """A year, on short holdings; a number or a column."""
    target_volatility: Share | None = None
    """A year, such as 10%."""
    max_leverage: float = Field(5, gt=0, allow_inf_nan=False)
    """The most by which `target_volatility` multiplies the positions."""
    side: str | None = None
    """The column whose sign gives each bet's direction. The model then only sizes the bet."""
    benchmark: str | None = None
    """A column of prices to compare with. Default: buying and holding the entities."""
    columns: tuple[str, ...] = ()
    """Further columns for a position function."""
    periods_per_year: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Default: read from the timestamps."""
    long_class: bool | int | str | None = None
    """The class to buy on. Default: the greatest number, or a word such as buy, long or up."""
    short_class: bool | int | str | None = None
    """The class to sell on. Default: the least number, or a word such as sell, short or down."""

    @property
    def ranks(self) -> bool:
        """Whether the position rule compares entities."""
        return self.position == "long_short" or isinstance(self.position, Quantiles)

    @property
    def read_columns(self) -> dict[str, str]:
        """The table's columns that the rules read, by role."""
        named = {key: getattr(self, key) for key in ("price", "cost_bps", "borrow_bps", "side", "benchmark")}
        further = {f"trading column {name}": name for name in self.columns}
        return {role: name for role, name in named.items() if isinstance(name, str)} | further

    def fault(self, has_entities: bool, has_horizon: bool) -> str | None:
        """Why these rules do not suit the study's data, if they do not."""
        if self.ranks and not has_entities:
            return "`trading.position` ranks entities, so it needs `data.entity`."
        if not (self.hold or self.rebalance or has_horizon):
            return "`trading.hold` is required, or `rebalance`, because no horizon says how long to hold."
        return None

    @field_validator("position", mode="before")
    @classmethod
    def _known_position(cls, position: Any) -> Any:
        if isinstance(position, str) and position not in POSITIONS and ":" not in position:
            forms = f"{', '.join(POSITIONS)}, {{top: ..., bottom: ...}} or file.py:function"
            raise ValueError(f"{position!r} is none of {forms}.")
        return Quantiles.checked(position) if isinstance(position, dict) else position

    @field_validator("cost_bps", "borrow_bps")
    @classmethod
    def _rate_or_column(cls, given: float | str) -> float | str:
        try:
            rate = float(given)
        except ValueError:
            return given
        if not 0 <= rate < float("inf"):
            raise ValueError("give a finite number that is not negative, or a column.")
        return rate

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in ("hold", "rebalance"):
            if (span := getattr(self, key)) is not None and (not span or span.unit == "share"):
                raise ValueError(f"`{key}` takes a number of steps or a duration, above 0.")
        faults = {
            "give `hold` or `rebalance`, not both.": self.hold and self.rebalance,
            "`max_leverage` has no effect without `target_volatility`. Remove it.": (
                "max_leverage" in self.changed() and not self.target_volatility
            ),
            "`columns` are handed to a position function, and there is none. Remove them.": (
                self.columns and (self.position in POSITIONS or self.ranks)
            ),
            "`target_volatility` is above 300% a year. Write it as 10% or 0.1.": (
                (self.target_volatility or 0) > 3
            ),
        }
        for message, found in faults.items():
            if found:
                raise ValueError(message)
        return self
