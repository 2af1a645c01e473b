"""Finds features that only tell the time: row counters and clocks."""

from collections.abc import Collection

import numpy as np

from backfold.analysis.excerpt import Excerpt
from backfold.analysis.findings import Finding

_FEWEST_TICKS = 15
_WHY = (
    "A model can use it to look up the labels of neighbouring rows, and every future value lies outside "
    "the range that it trained on. Leave it out of `data.features`, or list it in `data.cleared` if a trend "
    "is meant."
)


def clocks(excerpt: Excerpt, cleared: Collection[str]) -> list[Finding]:
    table, index, values = excerpt.table, excerpt.index, excerpt.numbers
    time, matrix = table.timeline.time, table.features.matrix
    # Through the whole table, or through each entity: a file sorted by entity counts only that way.
    steady = _one_way(np.diff(values, axis=0)[np.diff(time[index]) > 0])
    before = excerpt.previous[index]
    moves = (values - matrix(before))[before >= 0]
    if table.timeline.entity is not None:
        steady |= _one_way(moves[(time[index] > time[before])[before >= 0]])
    findings = []
    for column in np.flatnonzero(steady):
        if (name := table.features.numeric_names[column]) in cleared:
            continue
        by_row = values[1:, column] - table.features.numbers[index[1:] - 1, column]
        counts = any((np.abs(steps) == 1).mean() > 0.5 for steps in (moves[:, column], by_row))
        what = "counts the rows" if counts else "only ever moves one way, like a clock"
        findings.append(
            Finding("counter" if counts else "clock", "warning", f"{name!r} {what}. {_WHY}", (name,))
        )
    return findings


def _one_way(moves: np.ndarray) -> np.ndarray:
    up, down = (moves > 0).sum(axis=0), (moves < 0).sum(axis=0)
    return (np.maximum(up, down) >= _FEWEST_TICKS) & (np.minimum(up, down) <= 0.002 * (up + down))
