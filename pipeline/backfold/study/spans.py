"""Lengths of time, as a study writes them."""

import math
import re
from dataclasses import dataclass, field
from datetime import timedelta
from numbers import Integral
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from backfold.errors import InputError

Unit = Literal["steps", "share", "seconds", "days", "months"]

_SPELLINGS: dict[str, tuple[Unit, float]] = {
    "step steps": ("steps", 1),
    "%": ("share", 0.01),
    "ns": ("seconds", 1e-9),
    "us": ("seconds", 1e-6),
    "ms": ("seconds", 1e-3),
    "s sec second seconds": ("seconds", 1),
    "min mins minute minutes": ("seconds", 60),
    "h H hour hours": ("seconds", 3600),
    "d D day days": ("days", 1),
    "w W week weeks": ("days", 7),
    "M MS ME mo month months": ("months", 1),
    "Q quarter quarters": ("months", 3),
    "y Y year years": ("months", 12),
}
_UNITS = {name: meaning for names, meaning in _SPELLINGS.items() for name in names.split()}
_FORMS = "Write a whole number of time steps (5), a duration (90min, 5D, 3mo) or a share (1%)."


@dataclass(frozen=True)
class Span:
    """Time steps, a share of the timeline, elapsed seconds, or calendar days or months."""

    amount: float
    unit: Unit = "steps"
    text: str = field(default="", compare=False)

    @classmethod
    def parse(cls, given: Any) -> "Span":
        if isinstance(given, Span):
            return given
        if isinstance(given, timedelta):
            whole_days = given == timedelta(days=given.days)
            given = f"{given.days}D" if whole_days else f"{given.total_seconds():f}s"
        if isinstance(given, float) and given.is_integer():
            given = int(given)
        if isinstance(given, Integral) and not isinstance(given, bool):
            given = str(given)
        match = (
            re.fullmatch(r"(\d+(?:\.\d+)?)\s*([A-Za-z%]*)", given.strip()) if isinstance(given, str) else None
        )
        if not match or (match[2] or "steps") not in _UNITS:
            raise InputError(f"{given!r} is not a span. {_FORMS} It cannot be negative.")
        unit, size = _UNITS[match[2] or "steps"]
        amount = float(match[1]) * size
        if unit == "days" and not amount.is_integer():
            unit, amount = "seconds", amount * 86_400
        if unit in ("steps", "months") and not amount.is_integer():
            raise InputError(f"{given!r} is not a whole number of {unit}. {_FORMS}")
        if unit == "share" and amount >= 1:
            raise InputError(f"{given!r} is the whole timeline or more. Give a share below 100%.")
        return cls(amount, unit, given.strip()) if amount else cls(0)

    @property
    def is_duration(self) -> bool:
        return self.unit not in ("steps", "share")

    def count(self, steps: int) -> int:
        """The steps that a count or a share stands for on a timeline of `steps`. Shares round up."""
        return math.ceil(round(self.amount * steps, 9)) if self.unit == "share" else int(self.amount)

    def as_written(self) -> int | str:
        """As a study file gives it."""
        return int(self.amount) if self.unit == "steps" else str(self)

    def __bool__(self) -> bool:
        return self.amount > 0

    def __str__(self) -> str:
        return self.text or f"{self.amount:.0f}"


SpanField = Annotated[
    Span,
    PlainValidator(Span.parse),
    PlainSerializer(lambda span: span.as_written()),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 0}, {"type": "string"}]}),
]
