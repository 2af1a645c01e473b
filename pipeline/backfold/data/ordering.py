"""One order for a table's rows, whatever order they came in."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def time_order(ticks: np.ndarray, frame: pd.DataFrame, tie_breakers: Iterable[str]) -> np.ndarray:
    """Row positions by time, with ties settled by one column after another."""
    order = np.argsort(ticks, kind="stable")
    ordered = ticks[order]
    starts_run = np.r_[True, ordered[1:] != ordered[:-1]]
    for name in tie_breakers:
        tied = np.flatnonzero(~(starts_run & np.r_[starts_run[1:], True]))
        if not len(tied):
            break
        values = frame[name].take(order[tied])
        if values.dtype == object or isinstance(values.dtype, pd.CategoricalDtype):
            values = values.astype("str")
        rank = pd.factorize(values, sort=True)[0] + 1
        key = np.cumsum(starts_run[tied]) * (rank.max() + 1) + rank
        within = np.argsort(key, kind="stable")
        order[tied], key = order[tied][within], key[within]
        starts_run[tied[1:]] |= key[1:] != key[:-1]
    return order
