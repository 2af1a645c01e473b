"""One order for a table's rows, whatever order they came in."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from pandas.util import hash_array

from backfold.data.timeline import Clock


def time_order(
    times: pd.Series, entity: pd.Series | None, columns: Iterable[pd.Series], seed: str
) -> np.ndarray:
    """Row positions by time and entity. Rows that share both come in a seeded random order.

    Sorting ties by one of `columns` after another undoes the input's order, and reads no more of them than
    it takes to tell the rows apart. Any column may hold the outcome, so the ties are then shuffled.
    Callers that may follow one another need their own `seed`: a shuffle applied twice can undo itself.
    """
    ticks = Clock(times.dtype).ticks(times)
    order = np.argsort(ticks, kind="stable")
    ordered = ticks[order]
    starts_run = np.r_[True, ordered[1:] != ordered[:-1]]
    if entity is not None and not starts_run.all():
        _sort_ties(order, starts_run, entity)
    if starts_run.all():
        return order
    tied = _tied(starts_run)
    firsts = starts_run[tied]
    run, rows = np.cumsum(firsts) - 1, order[tied[firsts]]
    for column in columns:
        _sort_ties(order, starts_run, column)
        if starts_run.all():
            break
    # Each run is shuffled by its own time and entity, so no other row of the table affects it.
    draw = hash_array(_hashes(pd.Series([seed])) + _hashes(times.take(rows)))
    if entity is not None:
        draw = hash_array(draw + _hashes(entity.take(rows)))
    position = (tied - tied[firsts][run]).astype(np.uint64)
    key = run.astype(np.uint64) << 32 | hash_array(draw[run] + position) >> 32
    order[tied] = order[tied][np.argsort(key, kind="stable")]
    return order


def _tied(starts_run: np.ndarray) -> np.ndarray:
    return np.flatnonzero(~(starts_run & np.r_[starts_run[1:], True]))


def _sort_ties(order: np.ndarray, starts_run: np.ndarray, column: pd.Series) -> None:
    """Sorts each run of tied rows by the column, and splits it where the values differ. In place."""
    tied = _tied(starts_run)
    rank = pd.factorize(_comparable(column.take(order[tied])), sort=True)[0] + 1
    key = np.cumsum(starts_run[tied]) * (rank.max() + 1) + rank
    within = np.argsort(key, kind="stable")
    order[tied], key = order[tied][within], key[within]
    starts_run[tied[1:]] |= key[1:] != key[:-1]


def _comparable(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Series(np.asarray(values))
    return values.astype("str") if values.dtype == object else values


def _hashes(values: pd.Series) -> np.ndarray:
    """The same for equal values, whatever their dtype or unit of time."""
    values = _comparable(values)
    if values.dtype.kind == "M":
        nanoseconds = pd.Timedelta(1, values.dt.unit).value
        return hash_array(pd.DatetimeIndex(values).asi8 * nanoseconds)
    if values.dtype.kind in "iu":
        return hash_array(values.to_numpy(np.int64, na_value=0))
    if values.dtype.kind == "f":
        numbers = values.to_numpy(np.float64, na_value=0)
        with np.errstate(invalid="ignore"):
            whole = numbers.astype(np.int64)
        return hash_array(np.where(whole == numbers, whole, numbers.view(np.int64)))
    return hash_array(values.astype("str").to_numpy(object))
