"""A timeline from the loose arguments that scikit-learn's protocols pass round."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from backfold.data.entities import entity_of
from backfold.data.preparing.ordering import time_order
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.io.columns import as_frame, check_complete
from backfold.io.times import parse_times
from backfold.study.reading import ReadOptions
from backfold.study.spans import Span


def timeline_of(
    X: Any, y: Any, time: Any, horizon: Any, label_end: Any, entity: Any
) -> tuple[Timeline, np.ndarray]:
    """The timeline of the rows whose `y` is not missing, and each one's position in X.

    `time`, `label_end` and `entity` are column or index names of X, or one value per row, or None.
    `entity` may also be a list of such names, or a DataFrame of its parts.
    """
    if (horizon is None) == (label_end is None):
        raise InputError(
            "Say how far each label looks ahead, with one of `horizon` (0 is allowed) and `label_end`."
        )
    if X is None and (time is None or isinstance(time, str)):
        raise InputError("These splits depend on the rows' times. Pass X.")
    rows = len(time) if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
    time = _default_time(X, rows) if time is None else time
    times = parse_times(_column(X, time, rows, "time"), ReadOptions())
    check_complete(times, "time")
    timeline = Timeline.of(times, None if entity is None else _entity(X, entity, rows))
    ends = None if label_end is None else parse_times(_column(X, label_end, rows, "label_end"), ReadOptions())
    known = _columns(X, rows, label_end if isinstance(label_end, str) else None)
    content = chain(known, _columns(ends, rows), _columns(y, rows))
    order = time_order(times, None if entity is None else pd.Series(timeline.entity), content, "splitter")
    labelled = np.full(rows, True) if y is None or np.ndim(y) != 1 else pd.notna(np.asarray(y))[order]
    if ends is None:
        timeline = timeline.take(order).with_horizon(Span.parse(horizon), labelled)
    else:
        timeline = timeline.take(order).with_ends(ends.take(order), labelled)
    return timeline.take(labelled), order[labelled]


def names_columns(given: Any, columns: Any, rows: int) -> bool:
    """Whether a list is the names of a compound entity's columns, and not one value for each of the rows."""
    return (
        isinstance(given, list | tuple)
        and (len(given) != rows or all(isinstance(name, str) and name in columns for name in given))
        and 0 < len(given) <= len(columns)
        and all(isinstance(name, str) for name in given)
    )


def _entity(X: Any, given: Any, rows: int) -> pd.Series | None:
    levels = X.index.names if isinstance(X, pd.DataFrame | pd.Series) else ()
    if names_columns(given, [*getattr(X, "columns", ()), *levels], rows):
        parts = list(given)
    elif isinstance(given, pd.DataFrame):
        parts = [column for _, column in given.items()]
    else:
        parts = [given]
    frame = pd.DataFrame({str(at): _column(X, part, rows, "entity") for at, part in enumerate(parts)})
    return entity_of(frame, list(frame))


def _columns(table: Any, rows: int, skipped: str | None = None) -> Iterator[pd.Series]:
    """The columns of anything that scikit-learn takes as X or y, each made only when it is asked for."""
    if hasattr(table, "__arrow_c_stream__") and np.ndim(table) == 2 and not isinstance(table, pd.DataFrame):
        table = as_frame(table)
    if isinstance(table, pd.DataFrame):
        yield from (column for name, column in table.items() if name != skipped)
    elif issparse(table):
        # One projection tells the rows apart, where there may be too many columns to visit.
        yield pd.Series(table @ np.random.default_rng(0).random(table.shape[1]))
    elif isinstance(table, list | tuple | pd.Series):
        yield pd.Series(table)
    elif table is not None:
        yield from map(pd.Series, np.asarray(table).reshape(rows, -1).T)


def _default_time(X: Any, rows: int) -> Any:
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(rows)
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    dated = (level for level in levels if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex))
    return next(dated, np.arange(rows))


def _column(X: Any, given: Any, rows: int, role: str) -> pd.Series:
    if isinstance(given, str):
        if given in getattr(X, "columns", ()):
            given = X[given]
        elif isinstance(X, pd.DataFrame | pd.Series) and given in X.index.names:
            given = X.index.get_level_values(given)
        else:
            raise InputError(
                f"X has no column or index named {given!r}. Pass a DataFrame, or the `{role}` values."
            )
    elif (
        isinstance(given, pd.Series)
        and isinstance(X, pd.DataFrame | pd.Series)
        and not given.index.equals(X.index)
        and given.index.is_unique
        and X.index.isin(given.index).all()
    ):
        # A search inside a cross-validation passes only some of the rows.
        given = given.loc[X.index]
    if len(given) != rows:
        raise InputError(
            f"`{role}` has {len(given):,} values and X has {rows:,} rows. Give a column or index name."
        )
    return pd.Series(given, name=role).reset_index(drop=True)
