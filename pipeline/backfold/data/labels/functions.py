"""The labels as functions of a table.

Each returns the columns `target` and `label_end` on the table's own index, whatever its row order.
A row whose label cannot be known has a missing target.
"""

from typing import Any, Literal

import numpy as np
import pandas as pd

from backfold.data.labels.making import make_label
from backfold.data.timeline import Timeline
from backfold.io.columns import as_frame, check_complete, find_column
from backfold.io.times import parse_times
from backfold.study.label import Label
from backfold.study.reading import ReadOptions
from backfold.study.spans import Span


def forward_return(
    frame: Any, column: str, *, time: str, horizon: Any, entity: str | None = None, log: bool = False
) -> pd.DataFrame:
    """The return of `column` from each row to the horizon.

    >>> prices = pd.DataFrame({"day": [1, 2, 3], "close": [100, 150, 75]})
    >>> forward_return(prices, "close", time="day", horizon=1)
       target  label_end
    0     0.5          2
    1    -0.5          3
    2     NaN          3
    """
    return _labelled(frame, time, horizon, entity, kind="forward_return", column=column, log=log)


def forward_value(
    frame: Any, column: str, *, time: str, horizon: Any, entity: str | None = None
) -> pd.DataFrame:
    """The value of `column` at the horizon."""
    return _labelled(frame, time, horizon, entity, kind="forward_value", column=column)


def direction(
    frame: Any, column: str, *, time: str, horizon: Any, entity: str | None = None, threshold: float = 0
) -> pd.DataFrame:
    """1 where `column` is higher at the horizon, by a return of more than `threshold`, else 0."""
    return _labelled(frame, time, horizon, entity, kind="direction", column=column, threshold=threshold)


def event_within(
    frame: Any, column: str, *, time: str, horizon: Any, entity: str | None = None, threshold: float = 0
) -> pd.DataFrame:
    """1 where `column` exceeds `threshold` after the row's time and up to the horizon, else 0."""
    return _labelled(frame, time, horizon, entity, kind="event", column=column, threshold=threshold)


def triple_barrier(
    frame: Any,
    column: str,
    *,
    time: str,
    horizon: Any,
    entity: str | None = None,
    upper: float | None = None,
    lower: float | None = None,
    volatility: int | None = None,
    at_horizon: Literal["zero", "sign"] = "zero",
) -> pd.DataFrame:
    """1 if the gain `upper` comes first, -1 if the loss `lower` does, 0 if the horizon does.

    The label ends at that moment. With `volatility`, the barriers count standard deviations of that many
    past returns. `at_horizon="sign"` gives 1 or -1 in place of 0.
    """
    barriers = {"upper": upper, "lower": lower, "volatility": volatility, "at_horizon": at_horizon}
    return _labelled(frame, time, horizon, entity, kind="triple_barrier", column=column, **barriers)


def _labelled(table: Any, time: str, horizon: Any, entity: str | None, **keys: Any) -> pd.DataFrame:
    label, frame = Label.checked(keys), as_frame(table)
    times = parse_times(frame[find_column(frame, time, "time")], ReadOptions())
    check_complete(times, time)
    entities = None if entity is None else frame[find_column(frame, entity, "entity")]
    if entities is not None:
        check_complete(entities, entities.name)
    timeline = Timeline.of(times, entities)
    order = np.argsort(timeline.time, kind="stable")
    values = frame[find_column(frame, label.column, "column")].to_numpy()[order]
    target, end = make_label(values, timeline.take(order), label, Span.parse(horizon))
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    index = table.index if isinstance(table, pd.DataFrame) else frame.index
    return pd.DataFrame({"target": target[back], "label_end": timeline.clock.times(end[back]).array}, index)
