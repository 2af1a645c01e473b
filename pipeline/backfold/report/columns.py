"""Columns of numbers as a table shows them: with the same decimals throughout."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from backfold.report import wording as say
from backfold.store.summary import Score

_ROUNDING = 1e-14


def shared_places(*columns: Any) -> int:
    """The decimals that give three figures to a typical large value of every column."""
    each = []
    for column in columns:
        sizes = np.abs(np.asarray(column, float))
        if len(sizes := sizes[np.isfinite(sizes) & (sizes > _ROUNDING)]):
            each.append(2 - int(np.floor(np.log10(np.quantile(sizes, 0.75)))))
    return max(0, *each) if each else 2


def interval_places(scores: Iterable[Score], otherwise: Any) -> int:
    """The decimals that suit the middle one of the intervals or, with none, the values `otherwise`."""
    each = sorted(places for score in scores if (places := say.places_for(score)) is not None)
    return each[len(each) // 2] if each else shared_places(otherwise)


def above_zero(value: float, places: int) -> str:
    """A number that is never rounded down to 0, where being above it decides something."""
    least = 10.0**-places
    return f"<{say.number(least, places)}" if 0 < value < least / 2 else say.number(value, places)
