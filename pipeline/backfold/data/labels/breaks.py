"""Finds where a series of prices breaks: holes in time, and jumps that look like splits."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Break:
    """The first or plainest of its kind in a column."""

    kind: Literal["hole", "split"]
    column: str
    entity: Any
    before: Any
    """The tick of the last value before it."""
    after: Any
    count: int
    """How many there are."""
