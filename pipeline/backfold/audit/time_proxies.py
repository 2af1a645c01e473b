"""Finds features that only tell the time: row counters, and others that are monotonic in time."""

from collections.abc import Collection

import numpy as np

from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding

_FEWEST_MOVES = 15
_WHY = (
    "A model can use it to look up the labels of neighbouring rows, and every future value lies outside "
    "the range that it trained on. Leave it out of `data.features`, or list it in `data.cleared` if a trend "
    "is meant."
)


def time_proxies(excerpt: Excerpt, cleared: Collection[str]) -> list[Finding]:
    table, index, values = excerpt.table, excerpt.index, excerpt.numbers
    time, entity = table.timeline.time[index], table.timeline.entity
    monotonic = _is_monotonic(values, time, np.zeros(len(index), int))
    if entity is not None:
        # A file that was sorted by entity counts only within each.
        order = np.argsort(entity[index], kind="stable")
        monotonic |= _is_monotonic(values[order], time[order], entity[index][order])
    findings = []
    for column in np.flatnonzero(monotonic):
        if (name := table.features.numeric_names[column]) in cleared:
            continue
        whole = table.features.numbers[:, column]
        # Rows of one time come in a random order, so a counter shows there only once it is sorted.
        moves = values[:, column] - whole[excerpt.previous[index]], np.diff(np.sort(whole))
        counts = any((np.abs(move) == 1).mean() > 0.5 for move in moves)
        what = "counts the rows" if counts else "only ever moves one way, like a clock"
        text = f"{name!r} {what}. {_WHY}"
        findings.append(Finding("counter" if counts else "clock", "warning", text, (name,)))
    return findings


def _is_monotonic(values: np.ndarray, time: np.ndarray, series: np.ndarray) -> np.ndarray:
    """For each column, whether it only rises, or only falls, from each time of a series to the next."""
    # Rows of one time come in a random order, so their least values are compared.
    firsts = np.r_[True, (time[1:] != time[:-1]) | (series[1:] != series[:-1])]
    moves = np.diff(np.fmin.reduceat(values, np.flatnonzero(firsts)), axis=0)[np.diff(series[firsts]) == 0]
    up, down = (moves > 0).sum(axis=0), (moves < 0).sum(axis=0)
    return (np.maximum(up, down) >= _FEWEST_MOVES) & (np.minimum(up, down) <= 0.002 * (up + down))
