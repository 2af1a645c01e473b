"""The `data.label` section."""

from typing import Literal, Self

from pydantic import Field, model_validator

from backfold.study.base import Section

_OWN_KEYS: dict[str, set[str]] = {
    "forward_return": {"log"},
    "forward_value": set(),
    "direction": {"threshold"},
    "event": {"threshold"},
    "triple_barrier": {"upper", "lower", "volatility", "at_horizon"},
}


class Label(Section):
    """A target that backfold computes, with each row's label end."""

    kind: Literal["forward_return", "forward_value", "direction", "event", "triple_barrier"]
    column: str
    """The prices or levels; for event, the column that marks events."""
    log: bool = False
    """forward_return: the logarithmic return, not the simple one."""
    threshold: float = Field(default=0, allow_inf_nan=False)
    """direction: the return to exceed. event: the value to exceed."""
    upper: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """triple_barrier: the gain that gives 1, such as 0.02."""
    lower: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """triple_barrier: the loss that gives -1, as a positive number."""
    volatility: int | None = Field(default=None, ge=2)
    """triple_barrier: the barriers count standard deviations of this many past one-step returns."""
    at_horizon: Literal["zero", "sign"] = "zero"
    """triple_barrier: the label where neither barrier is touched: 0, or 1 for a gain and else -1."""

    @property
    def read_columns(self) -> dict[str, str]:
        """The table's columns that the label reads, by role."""
        return {"label": self.column}

    @property
    def feature_roles(self) -> tuple[str, ...]:
        """The roles whose columns are still features by default."""
        return ()

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        own = _OWN_KEYS[self.kind]
        if idle := sorted(self.changed() - own - {"kind", "column"}):
            raise ValueError(f"`{idle[0]}` has no effect on {self.kind}. Remove it.")
        if self.kind == "triple_barrier" and not (self.upper or self.lower):
            raise ValueError("triple_barrier needs `upper`, `lower` or both, such as 0.02 for 2%.")
        return self
