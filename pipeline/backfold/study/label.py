"""The `data.label` section."""

from typing import Literal, Self

from pydantic import Field, model_validator

from backfold.study.base import Section

CROSS_SECTION = "cross_section"
_OWN_KEYS: dict[str, set[str]] = {
    "forward_return": {"log", "relative_to"},
    "forward_value": set(),
    "direction": {"threshold", "relative_to", "side"},
    "event": {"threshold"},
    "triple_barrier": {"upper", "lower", "volatility", "width", "at_horizon", "high", "low", "open", "side"},
}
_COLUMN_KEYS = ("column", "when", "high", "low", "open", "width", "side", "relative_to")


class Label(Section):
    """A target that backfold computes, with each row's label end."""

    kind: Literal["forward_return", "forward_value", "direction", "event", "triple_barrier"]
    column: str
    """The prices or levels; for event, the column that marks events."""
    when: str | None = None
    """A column that is true, or not 0, in the rows to label. The horizon still counts all rows."""
    relative_to: str | None = None
    """forward_return, direction: less the mean return of the cross_section, or of a column's group in it."""
    side: str | None = None
    """direction, triple_barrier: the column whose sign is a bet's direction. The label is 1 if it wins."""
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
    width: str | None = None
    """triple_barrier: a column of returns, such as a volatility, that `upper` and `lower` multiply."""
    high: str | None = None
    """triple_barrier: the column of each bar's highest price, which can then touch a barrier."""
    low: str | None = None
    """triple_barrier: likewise, of its lowest price."""
    open: str | None = None
    """triple_barrier: the column of each bar's first price, for bars that open beyond a barrier."""
    at_horizon: Literal["zero", "sign"] = "zero"
    """triple_barrier: the label where neither barrier is touched: 0, or 1 for a gain and else -1."""

    @property
    def is_return(self) -> bool:
        return self.kind in ("forward_return", "direction", "triple_barrier")

    @property
    def needs_ratios(self) -> bool:
        """A plain `direction` only compares values, which may then be 0 or negative."""
        return self.is_return and bool(self.kind != "direction" or self.threshold or self.relative_to)

    @property
    def columns(self) -> dict[str, str]:
        """The table's columns that the label reads, by key."""
        named = {key: getattr(self, key) for key in _COLUMN_KEYS}
        return {
            key: name for key, name in named.items() if name and (key, name) != ("relative_to", CROSS_SECTION)
        }

    @property
    def known_columns(self) -> list[str]:
        """Those that must be known at their row's time, as features must."""
        return [name for key, name in self.columns.items() if key in ("when", "side", "width", "relative_to")]

    @staticmethod
    def role(key: str) -> str:
        return "label" if key == "column" else f"label.{key}"

    @property
    def read_columns(self) -> dict[str, str]:
        """The same by role."""
        return {self.role(key): name for key, name in self.columns.items()}

    @property
    def feature_roles(self) -> tuple[str, ...]:
        """The roles whose columns are still features by default. Prices and a mere flag are none."""
        keys = ["width", "side", "relative_to"] + ["when"] * (self.when in (self.width, self.side))
        return tuple(map(self.role, keys))

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        own = _OWN_KEYS[self.kind]
        if idle := sorted(self.changed() - own - {"kind", "column", "when"}):
            raise ValueError(f"`{idle[0]}` has no effect on {self.kind}. Remove it.")
        if self.kind == "triple_barrier" and not (self.upper or self.lower):
            raise ValueError("triple_barrier needs `upper`, `lower` or both, such as 0.02 for 2%.")
        if self.volatility and self.width:
            raise ValueError("give `volatility` or `width`, not both.")
        if (self.high or self.low or self.open) and not (self.high and self.low):
            raise ValueError("a bar needs both `high` and `low`.")
        return self
