"""Finds where a series of prices breaks: holes in time, and jumps that look like splits."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from backfold.data.labels.windows import Windows
from backfold.data.timeline import Timeline

_MOST_KEPT = 4
# A series that usually moves by more, as small counts do, is no price.
_MOST_USUAL_MOVE = 0.15
# In logarithms, and in the entity's mean absolute moves.
_LEAST_JUMP, _LEAST_MOVES = 0.5, 6
_LEAST_TOLERANCE, _TOLERATED_MOVES, _MOST_TOLERANCE = 0.03, 4, 0.15


@dataclass(frozen=True)
class Break:
    """One of a few of its kind in a column."""

    kind: Literal["hole", "split"]
    column: str
    entity: Any
    before: Any
    """The tick of the last value before it."""
    after: Any
    count: int
    """How many there are in all."""
    ratio: float = 1.0
    """For a split: the price after it over the price before."""


def holes(windows: Windows, column: str) -> list[Break]:
    timeline, time, found = windows.timeline, windows.time, windows.holes
    return [
        Break("hole", column, _name(timeline, windows.owner[at]), time[at], time[at + 1], len(found))
        for at in found[:_MOST_KEPT]
    ]


def stock_splits(price: np.ndarray, timeline: Timeline, column: str) -> list[Break]:
    """Moves by nearly a whole factor, far beyond the entity's usual ones."""
    if (price <= 0).any():
        return []
    rows = timeline.entity_order()
    rows = rows[np.isfinite(price)[rows]]
    entity = timeline.entity_codes[rows]
    same, owner = entity[1:] == entity[:-1], entity[1:]
    move = np.abs(np.diff(np.log(price[rows]))) * same
    if not len(at := np.flatnonzero(move > _LEAST_JUMP)):
        return []
    total, moves = np.bincount(owner, np.minimum(move, _LEAST_JUMP)), np.bincount(owner, same)
    usual = total[owner[at]] / moves[owner[at]]
    miss = np.abs(move[at] - np.log(np.round(np.exp(move[at]))))
    tolerance = np.minimum(_LEAST_TOLERANCE + _TOLERATED_MOVES * usual, _MOST_TOLERANCE)
    at = at[(move[at] > _LEAST_MOVES * usual) & (miss < tolerance) & (usual < _MOST_USUAL_MOVE)]
    found = []
    for one in at[np.argsort(-move[at], kind="stable")[:_MOST_KEPT]]:
        (before, after), (old, new) = timeline.time[rows[one : one + 2]], price[rows[one : one + 2]]
        found.append(Break("split", column, _name(timeline, owner[one]), before, after, len(at), new / old))
    return found


def _name(timeline: Timeline, entity: int) -> Any:
    return timeline.entities[entity] if timeline.entities else None
