"""Finds features that are the target's mean or total over a group or period that includes their row."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding, feature_leak

_MOST_CELLS = 2_000_000
_MOST_COLUMNS = 12
_FEWEST_GROUPS, _FEWEST_PAIRS = 4, 20
# In standard errors. Even the true mean is this near to a group's own in only 1 group of 60.
_TOLERANCE = 0.02
_FIX = "Use only labels that have ended, or put sklearn.preprocessing.TargetEncoder in the model's steps"


def group_statistics(excerpt: Excerpt, skipped: Collection[str]) -> list[Finding]:
    table, findings = excerpt.table, []
    columns = _likeliest(excerpt, skipped)[: np.clip(_MOST_CELLS // len(table), 1, _MOST_COLUMNS)]
    for column in columns:
        if what := _statistic(excerpt, column):
            name = table.features.numeric_names[column]
            cause = (
                f"looks ahead: it is the target's {what} over a group or period that includes its own row "
                "or later ones, as a target encoding of the whole table is"
            )
            findings.append(feature_leak("group_statistic", name, cause, _FIX))
    return findings


def leave_one_out_means(excerpt: Excerpt, skipped: Collection[str]) -> list[Finding]:
    """Within its category, the mean of the other rows falls exactly as the row's own label rises."""
    stretch, features = excerpt.stretch, excerpt.table.features
    x, y, names = stretch.numbers, stretch.target, features.numeric_names
    others = () if features.others is None else features.others.items()
    groupings = [stretch.entity, *(one.cat.codes.to_numpy()[stretch.rows] for _, one in others)]
    groupings += [one for one in x.T if (one == one.round()).all()]
    found: set[str] = set()
    for grouping in groupings[:_MOST_COLUMNS]:
        order = np.lexsort((y, grouping))
        pairs = np.flatnonzero(np.diff(grouping[order]) == 0)
        rises = np.diff(y[order])[pairs] > 0
        if len(np.unique(grouping[order[pairs[rises]]])) < _FEWEST_GROUPS or rises.sum() < _FEWEST_PAIRS:
            continue
        change = x[order[pairs + 1]] - x[order[pairs]]
        opposed = (change[rises] < 0).mean(axis=0) > 0.99
        still = (change[~rises] == 0).sum(axis=0) >= 0.99 * (~rises).sum()
        found |= {names[column] for column in np.flatnonzero(opposed & still)}
    cause = (
        "looks ahead: within a category it falls whenever the row's own label rises, as a leave-one-out "
        "target encoding of the whole table does"
    )
    return [feature_leak("group_statistic", name, cause, _FIX) for name in sorted(found - {*skipped})]


def _likeliest(excerpt: Excerpt, skipped: Collection[str]) -> list[int]:
    """The columns whose values repeat, those that rise most closely with the target first."""
    every = max(len(excerpt.index) // 4000, 1)
    y, names = excerpt.table.target[excerpt.index[::every]], excerpt.table.features.numeric_names
    y, closeness = (y - y.mean()) / (np.ptp(y) or 1), {}
    near = excerpt.stretch.numbers
    for column, x in enumerate(excerpt.numbers[::every].T):
        if names[column] in skipped or len(pd.unique(near[:, column])) > 0.7 * len(near):
            continue
        if len(np.unique(x[known := ~np.isnan(x)])) >= _FEWEST_GROUPS:
            moved = (x[known] - x[known].mean()) / np.ptp(x[known])
            closeness[column] = moved @ y[known] / np.linalg.norm(moved)
    return sorted(closeness, key=lambda one: -closeness[one])


def _statistic(excerpt: Excerpt, column: int) -> str | None:
    table, stretch = excerpt.table, excerpt.stretch
    # Equal totals of different periods must not be pooled.
    x = stretch.numbers[:, column]
    runs = np.cumsum(x != stretch.lead(x, -1))
    # A target that was shifted back from a column is that column again once its label has ended.
    shifted = stretch.lead(stretch.target, -stretch.label_lag)
    for y in (stretch.target, shifted) if stretch.in_order else (stretch.target,):
        if what := _matches(runs, x, y):
            return what
    whole = np.ascontiguousarray(table.features.numbers[:, column], float)
    groups = pd.factorize(whole)[0]
    if what := _matches(groups, whole, table.target):
        return what
    if len(stretch.rows) < len(table) or not stretch.in_order:
        return None
    groups = groups[stretch.rows]
    # A mean across entities of what is known at one time is fair.
    at_one_time = pd.factorize(groups * len(x) + pd.factorize(stretch.time)[0])[0]
    return None if _matches(at_one_time, x, shifted) else _matches(groups, x, shifted)


def _matches(groups: np.ndarray, x: np.ndarray, y: np.ndarray) -> str | None:
    if (missing := np.isnan(x + y)).any():
        groups, x, y = groups[~missing], x[~missing], y[~missing]
    if not len(x):
        return None
    sizes = np.bincount(groups).clip(1)
    mean, value = np.bincount(groups, y) / sizes, np.bincount(groups, x) / sizes
    error = np.sqrt(np.bincount(groups, (y - mean[groups]) ** 2)) / sizes
    varied = error > 1e-9 * np.abs(mean)
    implied = {"mean": value, "total": value / sizes}
    if (usable := varied & (value != y.mean())).sum() >= 2 * _FEWEST_GROUPS:
        # Smoothing adds to each group a fixed number of rows at the overall mean.
        away = value - y.mean()
        added = np.median((sizes * (mean - value))[usable] / away[usable])
        implied["smoothed mean"] = value + max(added, 0) * away / sizes
    for what, estimate in implied.items():
        equal = varied & (np.abs(estimate - mean) <= _TOLERANCE * error)
        if len(np.unique(value[equal])) >= _FEWEST_GROUPS and equal.sum() >= 0.6 * varied.sum():
            return what
    return None
