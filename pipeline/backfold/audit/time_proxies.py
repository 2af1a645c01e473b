"""Finds features that only tell the time: row counters, and others that are monotonic in time."""

from collections.abc import Collection

import numpy as np

from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding
from backfold.splits.folds import Folds

_FEWEST_MOVES = 15
_WINDOWS, _MOST_ROWS, _MOST_COLUMNS, _MOST_LEVELS = 12, 2000, 100, 24
_WANDERING = 0.3
_WHY = (
    "A model can use it to look up the labels of neighbouring rows, and every future value lies outside "
    "the range that it trained on. Leave it out of `data.features`, or list it in `data.cleared` if a trend "
    "is meant."
)
_INTERPOLATES = (
    "The target's level wanders, and this scheme trains on rows after each test, so a model can use it to "
    "interpolate the test's labels. Leave it out of `data.features`, or set `split.scheme: expanding`. "
    "List it in `data.cleared` if the model can only draw a trend from it."
)


def time_proxies(excerpt: Excerpt, cleared: Collection[str], folds: Folds) -> list[Finding]:
    table, index, values = excerpt.table, excerpt.index, excerpt.numbers
    time, entity = table.timeline.time[index], table.timeline.entity
    monotonic = _is_monotonic(values, time, np.zeros(len(index), int))
    if entity is not None:
        # A file that was sorted by entity counts only within each.
        order = np.argsort(entity[index], kind="stable")
        monotonic |= _is_monotonic(values[order], time[order], entity[index][order])
    findings = []
    interpolates = monotonic.any() and _is_two_sided(folds) and _wanders(excerpt)
    for column in np.flatnonzero(monotonic):
        if (name := table.features.numeric_names[column]) in cleared:
            continue
        whole = table.features.numbers[:, column]
        # A series that only rises is still forecast from its latest value.
        if not interpolates and _is_the_labels_column(whole, table.label_column):
            continue
        # Rows of one time come in a random order, so a counter shows there only once it is sorted.
        moves = values[:, column] - whole[excerpt.previous[index]], np.diff(np.sort(whole))
        counts = any((np.abs(move) == 1).mean() > 0.5 for move in moves)
        what = "counts the rows" if counts else "only ever moves one way, like a clock"
        text = f"{name!r} {what}. {_INTERPOLATES if interpolates else _WHY}"
        kind = "counter" if counts else "clock"
        findings.append(Finding(kind, "leak" if interpolates else "warning", text, (name,)))
    return findings


def _is_the_labels_column(values: np.ndarray, column: np.ndarray | None) -> bool:
    return column is not None and bool(((values == column) | np.isnan(column)).all())


def _is_two_sided(folds: Folds) -> bool:
    time = folds.timeline.time
    return any(time[fold.train.ranges[-1, 1] - 1] > folds.blocks[fold.blocks[0]].last for fold in folds.folds)


def _wanders(excerpt: Excerpt) -> bool:
    """Whether the level in each window of time is much of what a trend and the features leave unexplained."""
    table, every = excerpt.table, -(-len(excerpt.index) // _MOST_ROWS)
    rows = excerpt.index[::every]
    columns, indicators = [np.ones(len(rows)), rows / len(table)], []
    others = (
        [] if table.features.others is None else [one.cat.codes for _, one in table.features.others.items()]
    )
    for x in [*excerpt.numbers[::every].T, *(codes.to_numpy()[rows] for codes in others)][:_MOST_COLUMNS]:
        x = np.nan_to_num(x - np.fmin.reduce(x)).astype(float)
        columns.append(x / (x.max() or 1))
        # A month or an hour has an effect of any shape, unless it never comes round again.
        if len(levels := np.unique(x)) <= _MOST_LEVELS and (np.diff(x) < 0).any():
            indicators += [x == level for level in levels[2:]]
    design, y = np.column_stack(columns + indicators[:_MOST_COLUMNS]), table.target[rows].astype(float)
    if len(rows) < design.shape[1] + 10 * _WINDOWS:
        return False
    y -= y.mean()
    errors = y - design @ np.linalg.lstsq(design.T @ design, design.T @ y)[0]
    window = np.arange(len(rows)) * _WINDOWS // len(rows)
    between = (np.bincount(window, errors) ** 2 / np.bincount(window)).sum()
    return bool(between > _WANDERING * (errors @ errors) > 1e-3 * (y @ y))


def _is_monotonic(values: np.ndarray, time: np.ndarray, series: np.ndarray) -> np.ndarray:
    """For each column, whether it only rises, or only falls, from each time of a series to the next."""
    # Rows of one time come in a random order, so their least values are compared.
    firsts = np.r_[True, (time[1:] != time[:-1]) | (series[1:] != series[:-1])]
    moves = np.diff(np.fmin.reduceat(values, np.flatnonzero(firsts)), axis=0)[np.diff(series[firsts]) == 0]
    up, down = (moves > 0).sum(axis=0), (moves < 0).sum(axis=0)
    return (np.maximum(up, down) >= _FEWEST_MOVES) & (np.minimum(up, down) <= 0.002 * (up + down))
