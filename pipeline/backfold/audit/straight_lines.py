"""Finds the values that lie on the line between their neighbours, where rounding cannot explain them."""

import numpy as np
import pandas as pd

_FEWEST_LINES, _FEWEST_SLOPES, _STANDARD_ERRORS = 16, 4, 4
# In units of the column's last digit: rounding bends a line by up to one.
_ROUNDING = 1.5
# Each tolerance, and how many times commoner than by chance lines must then be. The wider ones are for
# values that were saved to so many significant digits, of which the large ones have a larger unit.
_TOLERANCES = {_ROUNDING: 2, 10 * _ROUNDING: 5, 100 * _ROUNDING: 5}
_CORNER = 3
# Columns are alike if four in five of their steps go the same way.
_ALIKE, _MOST_ALIKE = 0.6, 3


def steps_within(x: np.ndarray, run: np.ndarray) -> np.ndarray:
    """Each value's change from the row before; NaN where a run begins."""
    return np.where(np.diff(run, prepend=-1) == 0, np.diff(x, prepend=np.nan), np.nan)


def last_digit(x: np.ndarray) -> float:
    """The least difference between two values, other than a float's error."""
    levels = np.unique(x[~np.isnan(x)])
    gaps = np.diff(levels)
    return float(gaps[gaps > 1e-12 * np.abs(levels).max(initial=0)].min(initial=np.inf))


def on_a_line(x: np.ndarray, run: np.ndarray) -> np.ndarray:
    """Which values seem to be interpolated: none, unless far more lines begin than chance would give."""
    step, unit = steps_within(x, run), last_digit(x)
    for units, excess in _TOLERANCES.items():
        if (lines := _lines(step, units * unit, excess)).any():
            break
    return lines


def _lines(step: np.ndarray, tolerance: float, excess: float) -> np.ndarray:
    bend, none = np.diff(step, append=np.nan), np.zeros(len(step), bool)
    straight, corner = np.abs(bend) < tolerance, np.abs(bend) > _CORNER * tolerance
    # A flat line is a forward fill.
    moving = np.abs(step) > tolerance
    if (straight & moving).sum() < _FEWEST_LINES:
        return none
    rows = np.arange(len(bend))
    end = np.minimum.accumulate(np.where(straight, rows[-1], rows)[::-1])[::-1]
    # A line runs from corner to corner at one slope, which a smooth series does not.
    between = np.r_[False, corner[:-2] & corner[end[2:]], False] & moving
    starts = between & straight & (np.abs(step[end] - step) < tolerance)
    # However the values are rounded, chance repeats a step about as often as it gives the commonest other
    # bend, or takes a step back.
    others = np.sort(bend[between & (np.abs(bend) >= tolerance)])
    chance = max(
        (others.searchsorted(others + 2 * tolerance) - np.arange(len(others))).max(initial=0),
        (between & (np.abs(bend + 2 * step) < tolerance)).sum(),
    )
    # A counter, a calendar or a steady drift keeps to a few slopes, and gaps do not.
    slopes = np.sort(np.unique((np.abs(step[starts]) / tolerance).round(), return_counts=True)[1])
    found = slopes.clip(max=slopes[-_FEWEST_SLOPES] if len(slopes) >= _FEWEST_SLOPES else 0).sum()
    if found <= max(excess * chance, chance + _STANDARD_ERRORS * np.sqrt(found + chance)):
        return none
    # Once there are lines, those with blunt corners count too.
    return straight & moving


def like_columns(numbers: np.ndarray) -> list[np.ndarray]:
    """For each column, the positions of the few others whose steps most often go with its own."""
    signs = np.nan_to_num(np.sign(np.diff(numbers, axis=0)))
    likeness = np.abs(signs.T @ signs) / (np.abs(signs).T @ np.abs(signs)).clip(_FEWEST_LINES)
    np.fill_diagonal(likeness, 0)
    return [np.argsort(-row, kind="stable")[: min(_MOST_ALIKE, (row > _ALIKE).sum())] for row in likeness]


def apart_on_a_line(x: np.ndarray, alike: np.ndarray, run: np.ndarray) -> np.ndarray:
    """For values too coarse to tell alone: where they part from a like column, most lie on a line."""
    step, tolerance = steps_within(x, run), _ROUNDING * last_digit(x)
    bend, none = np.abs(np.diff(step, append=np.nan)), np.zeros(len(x), bool)
    moving = (np.abs(step) > tolerance) & ~np.isnan(bend)
    straight = moving & (bend < tolerance)
    if not _FEWEST_LINES <= straight.sum() < 0.7 * moving.sum():
        return none
    for other in alike.T:
        theirs = steps_within(other, run)
        if not (both := moving & (np.abs(theirs) > 0)).any():
            continue
        spread = pd.Series(x - np.median(step[both] / theirs[both]) * other)
        distance = (spread - spread.rolling(15, center=True, min_periods=1).median()).abs()
        apart = moving & ~(distance.to_numpy() <= tolerance + 4 * distance.median())
        if min(apart.sum(), (moving & ~apart).sum()) < _FEWEST_LINES:
            continue
        share, usual = straight[apart].mean(), straight[moving & ~apart].mean()
        if share > max(0.6, 2 * usual, usual + _STANDARD_ERRORS * np.sqrt(0.25 / apart.sum())):
            return straight & apart
    return none
