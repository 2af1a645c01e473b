"""Finds features that are computed from values of the target or the price that came after their row.

Such a feature need not be strong. What gives it away is that the relation is exact.
"""

from collections.abc import Collection
from itertools import chain

import numpy as np
import pandas as pd

from backfold.audit.findings import Finding, feature_leak
from backfold.audit.stretch import Stretch
from backfold.audit.windows import Found, linear_filters, long_windows, spreads_and_extremes
from backfold.data.arrays import run_starts

_FEWEST_ROWS, _FEWEST_COPIES = 30, 10
_FIX = "Compute it from a trailing window, which ends at its own row"
_LABEL_FIX = "Compute it from labels that have ended: a trailing window, lagged by at least `data.horizon`"


def later_values(stretch: Stretch, market: np.ndarray | None, skipped: Collection[str]) -> list[Finding]:
    """`market` is a price that moves as a random walk, if the study has one."""
    names, x = stretch.table.features.numeric_names, stretch.numbers
    if len(x) < _FEWEST_ROWS or not names:
        return []
    # Each series, with the number of rows back at which it is known.
    series = [("labels that are not known at its row's time", stretch.target, stretch.label_lag)]
    for what, values in [
        ("price", market),
        ("label's column", stretch.label_column),
        ("price", stretch.price),
    ]:
        if values is not None and not any(np.array_equal(values, one[1], equal_nan=True) for one in series):
            series.append((f"later values of the {what}", values, 0))
    findings: dict[str, Finding] = {}
    for what, values, lag in reversed(series):
        searches = [_copies(stretch, x, values, lag)]
        if stretch.in_order:
            searches[:0] = [linear_filters(stretch, x, values, lag, values is market)]
            searches += [
                search(stretch, x, values, lag)
                for search in (long_windows, spreads_and_extremes, _running_means)
            ]
        for column, how in chain(*searches):
            if (name := names[column]) not in skipped:
                cause = f"looks ahead: it is computed from {what}, {how}"
                findings.setdefault(
                    name, feature_leak("later_values", name, cause, _LABEL_FIX if lag else _FIX)
                )
    return list(findings.values())


def _copies(stretch: Stretch, x: np.ndarray, values: np.ndarray, lag: int) -> Found:
    """Columns whose values are the series' own, and appear before the series takes them."""
    levels, first = np.unique(values, return_index=True)
    if len(levels) < 0.7 * len(values):
        # Values that repeat also match by chance.
        return
    by_chance = 1 - len(levels) / np.count_nonzero(~np.isnan(values))
    known_at = stretch.end if lag else stretch.time
    probe = x[:: max(len(x) // 50, 1)]
    matched = levels[levels.searchsorted(probe).clip(max=len(levels) - 1)] == probe
    for column in np.flatnonzero(matched.sum(axis=0) > 0.5 * (~np.isnan(probe)).sum(axis=0)):
        rows = np.flatnonzero(~np.isnan(x[:, column]))
        source = first[levels.searchsorted(x[rows, column]).clip(max=len(levels) - 1)]
        same = (values[source] == x[rows, column]) & (stretch.entity[source] == stretch.entity[rows])
        unknown = (known_at[source] > stretch.time[rows]) | ((source == rows) & (lag > 0))
        early = same & unknown & (source > rows - lag)
        starts = run_starts(source)
        repeated = starts[np.diff(starts, append=len(rows)) > 1]
        # Gaps in the rows make some of a fair lag's values look early. They do not make it so throughout,
        # reach the row's own label, or pick out the values that are repeated.
        evident = (
            early.mean() > 0.9
            or len(pd.unique(source[early & (source >= rows)])) >= max(_FEWEST_COPIES, by_chance * len(rows))
            or early[repeated].sum() >= max(_FEWEST_COPIES, 0.9 * len(repeated))
        )
        if (
            evident
            and same.mean() > 0.7
            and len(pd.unique(source)) >= _FEWEST_COPIES
            and not _is_a_count(levels)
        ):
            yield (
                column,
                "as a lead, a backward fill, or a window's or period's last, highest or median value is",
            )


def _is_a_count(levels: np.ndarray) -> bool:
    """Evenly spaced values, which any other counter takes too."""
    gaps = np.diff(levels[~np.isnan(levels)])
    return bool(np.isclose(gaps, gaps.min()).mean() > 0.5)


def _running_means(stretch: Stretch, x: np.ndarray, values: np.ndarray, lag: int) -> Found:
    """An expanding mean always moves towards the value that it has just taken in."""
    if not lag:
        return
    before = stretch.lead(x, -1)
    move = np.sign(x - before)
    both_ways = np.minimum((move > 0).sum(axis=0), (move < 0).sum(axis=0))
    towards = {back: move * (stretch.lead(values, -back)[:, None] - before) for back in {0, 1, lag}}
    unexplained = (towards[lag] < 0).sum(axis=0) > 0.3 * both_ways
    for back in range(min(lag, 2)):
        partly = (towards[back] > 2 * np.abs(x - before)).sum(axis=0) > 0.8 * (towards[back] > 0).sum(axis=0)
        exact = (both_ways >= _FEWEST_ROWS) & ((towards[back] < 0).sum(axis=0) <= 0.002 * both_ways)
        for column in np.flatnonzero(exact & partly & unexplained):
            yield column, "as an expanding mean is if it is not lagged far enough"
