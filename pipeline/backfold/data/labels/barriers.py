"""Which barrier a price touches first, when, and at what price a position could leave there."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from backfold.data.arrays import run_starts
from backfold.data.labels.windows import Windows
from backfold.errors import InputError
from backfold.study.label import Label

TOUCH = 1e-12
"""A price that meets a barrier exactly touches it, however the product rounds."""
_CHUNK_ROWS = 2**15
# A settlement price may now and then lie outside its bar.
_ROUNDING, _MOST_OUTSIDE = 1e-3, 0.05


@dataclass(frozen=True, eq=False)
class Touches:
    """For each visit. Nothing here depends on a price after `at`."""

    at: np.ndarray
    """The first visit that touches a barrier, or else the window's last."""
    above: np.ndarray
    """Whether the barrier above the price came first. Both are true where one bar does not tell."""
    below: np.ndarray
    fill: np.ndarray
    """The price at the touch, where highs and lows are given; else NaN."""


def barrier_width(columns: Mapping[str, np.ndarray], windows: Windows, label: Label) -> np.ndarray | float:
    """What `upper` and `lower` multiply. NaN where there can be no barriers."""
    if label.volatility:
        return _volatility(columns["column"], windows, label.volatility)
    if (width := columns.get("width")) is None:
        return 1.0
    if (width < 0).any():
        raise InputError(f"The width {label.width!r} is negative in places. Give a return, such as 0.02.")
    return np.where(width > 0, width, np.nan)


def first_touches(
    columns: Mapping[str, np.ndarray], width: np.ndarray | float, last: np.ndarray, label: Label
) -> Touches:
    price = columns["column"]
    rise, fall = (label.upper or np.nan) * width, (label.lower or np.nan) * width
    if "side" in columns:
        short = columns["side"] < 0
        rise, fall = np.where(short, fall, rise), np.where(short, rise, fall)
    high, low = _ranges(columns, label)
    top, bottom = price * (1 + rise - TOUCH), price * (1 - fall + TOUCH)
    up, down = _first_reach(high, top, last), _first_reach(-low, -bottom, last)
    at = np.minimum(np.minimum(up, down), last)
    above, below = up == at, down == at
    if not label.high:
        return Touches(at, above, below, np.full(len(at), np.nan))
    # Leaving at the row's own price favours neither a long nor a short position.
    barrier = price * (1 + np.select([above & below, above, below], [0.0, rise, -fall], np.nan))
    fill = np.clip(barrier, low[at], high[at])
    if "open" in columns:
        opening = columns["open"][at]
        over, under = above & (opening >= top), below & (opening <= bottom)
        above, below, fill = above & ~under, below & ~over, np.where(over | under, opening, fill)
    return Touches(at, above, below, fill)


def _ranges(columns: Mapping[str, np.ndarray], label: Label) -> tuple[np.ndarray, np.ndarray]:
    """The highest and the lowest price that each bar is known to have."""
    if not label.high:
        return columns["column"], columns["column"]
    high, low = columns["high"], columns["low"]
    within = {key: columns[key] for key in ("column", "open") if key in columns}
    for key, price in within.items():
        outside = np.count_nonzero((price > high * (1 + _ROUNDING)) | (price < low * (1 - _ROUNDING)))
        if outside > max(1, _MOST_OUTSIDE * np.count_nonzero(~np.isnan(price))):
            raise InputError(
                f"{getattr(label, key)!r} is not between {label.low!r} and {label.high!r} in {outside:,} "
                "rows. Check their names, and adjust them all alike for splits and dividends."
            )
    prices = [high, low, *within.values()]
    return np.fmax.reduce(prices), np.fmin.reduce(prices)


def _volatility(prices: np.ndarray, windows: Windows, window: int) -> np.ndarray:
    """The deviation of the entity's last `window` returns, which run from one known price to the next."""
    known = np.flatnonzero(~np.isnan(prices))
    returns = pd.Series(prices[known]).pct_change().to_numpy(copy=True)
    returns[run_starts(windows.owner[known])] = np.nan
    deviation = np.full(len(prices), np.nan)
    deviation[known] = pd.Series(returns).rolling(min(window, len(prices) + 1)).std()
    # A flat stretch gives barriers of no width, up to the rounding of a rolling sum.
    return np.where(deviation > 1e-9, deviation, np.nan)


def _first_reach(values: np.ndarray, level: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For each i the first j in (i, last[i]] with values[j] >= level[i], else last[i] + 1.

    Maxima over runs of 1, 2, 4, ... values let every row jump ahead at once, in log(window) passes.
    """
    if np.isnan(level).all():
        return last + 1
    longest = int((last - np.arange(len(last))).max())
    size = max(_CHUNK_ROWS, longest)
    found = np.empty_like(last)
    for start in range(0, len(last), size):
        rows = slice(start, start + size)
        maxima = [np.append(values[start : start + size + longest], np.nan)]
        for power in range(longest.bit_length() - 1):
            shorter = maxima[-1]
            maxima.append(shorter.copy())
            maxima[-1][: -(2**power)] = np.fmax(shorter[: -(2**power)], shorter[2**power :])
        stop = last[rows] - start + 1
        at = np.arange(1, len(stop) + 1)
        for power in reversed(range(len(maxima))):
            at = np.minimum(at + 2**power * ~(maxima[power][at] >= level[rows]), stop)
        found[rows] = at + start
    return found
