"""Which class of a target means a rise, and which a fall."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.errors import InputError, suggest

_DIRECTIONS = {
    1: "up buy long rise gain bull bullish positive pos high higher above increase win yes true +",
    -1: "down sell short fall loss bear bearish negative neg low lower below decrease lose no false -",
    0: "flat hold neutral none unchanged same",
}
_DIRECTION_OF = {word: direction for direction, words in _DIRECTIONS.items() for word in words.split()}


def class_directions(classes: np.ndarray, long_class: Any = None, short_class: Any = None) -> np.ndarray:
    """A number for each class: greatest for the one to buy on, and least for the one to sell on."""
    names = [str(name).strip().casefold() for name in classes]
    numbers = pd.to_numeric(pd.Series(names), errors="coerce")
    order = (numbers if numbers.notna().all() else pd.Series(names).map(_DIRECTION_OF)).to_numpy(float)
    stated = np.zeros(len(classes))
    for key, given, direction in (("long_class", long_class, 1), ("short_class", short_class, -1)):
        if given is not None:
            stated[_position(classes, key, given)] += direction
    if long_class is not None and short_class is not None and not stated.any():
        raise InputError("`trading.long_class` and `trading.short_class` name the same class. Change one.")
    if stated.any() and (len(classes) == 2 or np.ptp(stated) == 2):
        return stated
    if len(classes) == 2 and np.isnan(order).sum() == 1:
        order = np.nan_to_num(order)
    if (order == order.max()).sum() == (order == order.min()).sum() == 1:
        for directions in (order, -order):
            if not stated.any() or stated[directions.argmax()] == 1 or stated[directions.argmin()] == -1:
                return directions
    shown = ", ".join(repr(name) for name in classes[:6].tolist())
    keys = "`trading.long_class`" + " and `trading.short_class`" * (len(classes) > 2)
    raise InputError(
        f"The classes ({shown}) do not say which means a rise and which a fall. Name them with {keys}, "
        "or make the classes numbers, the greatest for a rise."
    )


def _position(classes: np.ndarray, key: str, given: Any) -> int:
    for position, name in enumerate(classes.tolist()):
        if name == given or str(name) == str(given):
            return position
    raise InputError(f"`trading.{key}` names {given!r}, which is no class. {suggest(given, classes)}")
