"""The labels as functions of a table.

Each returns the columns `target` and `label_end` on the table's own index, whatever its row order.
A row whose label cannot be known has a missing target. `when` names a column that marks the rows to label.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from backfold.data.entities import entity_of, find_entity
from backfold.data.labels.making import make_label
from backfold.data.timeline import Timeline
from backfold.data.universe import members
from backfold.errors import InputError
from backfold.io.columns import as_frame, check_complete, find_column
from backfold.io.times import parse_times
from backfold.study.label import Label
from backfold.study.reading import ReadOptions
from backfold.study.spans import Span


def forward_return(
    frame: Any,
    column: str,
    *,
    time: str,
    horizon: Any,
    entity: str | Sequence[str] | None = None,
    log: bool = False,
    when: str | None = None,
    relative_to: str | None = None,
    universe: str | None = None,
) -> pd.DataFrame:
    """The return of `column` from each row to the horizon.

    `relative_to` takes off the mean return of the "cross_section", or of a column's group in it.
    Only the rows that the column `universe` marks are then compared.

    >>> prices = pd.DataFrame({"day": [1, 2, 3], "close": [100, 150, 75]})
    >>> forward_return(prices, "close", time="day", horizon=1)
       target  label_end
    0     0.5          2
    1    -0.5          3
    2     NaN          3
    """
    keys = {"log": log, "when": when, "relative_to": relative_to}
    return _labelled(frame, time, horizon, entity, universe, kind="forward_return", column=column, **keys)


def forward_value(
    frame: Any,
    column: str,
    *,
    time: str,
    horizon: Any,
    entity: str | Sequence[str] | None = None,
    when: str | None = None,
) -> pd.DataFrame:
    """The value of `column` at the horizon."""
    return _labelled(frame, time, horizon, entity, kind="forward_value", column=column, when=when)


def direction(
    frame: Any,
    column: str,
    *,
    time: str,
    horizon: Any,
    entity: str | Sequence[str] | None = None,
    threshold: float = 0,
    when: str | None = None,
    side: str | None = None,
    relative_to: str | None = None,
    universe: str | None = None,
) -> pd.DataFrame:
    """1 where `column` is higher at the horizon, by a return of more than `threshold`, else 0.

    Where the column `side` is negative, it must be lower. `relative_to` is as in `forward_return`.
    """
    keys = {"threshold": threshold, "when": when, "side": side, "relative_to": relative_to}
    return _labelled(frame, time, horizon, entity, universe, kind="direction", column=column, **keys)


def event_within(
    frame: Any,
    column: str,
    *,
    time: str,
    horizon: Any,
    entity: str | Sequence[str] | None = None,
    threshold: float = 0,
    when: str | None = None,
) -> pd.DataFrame:
    """1 where `column` exceeds `threshold` after the row's time and up to the horizon, else 0."""
    return _labelled(
        frame, time, horizon, entity, kind="event", column=column, threshold=threshold, when=when
    )


def triple_barrier(
    frame: Any,
    column: str,
    *,
    time: str,
    horizon: Any,
    entity: str | Sequence[str] | None = None,
    upper: float | None = None,
    lower: float | None = None,
    volatility: int | None = None,
    at_horizon: Literal["zero", "sign"] = "zero",
    width: str | None = None,
    high: str | None = None,
    low: str | None = None,
    open: str | None = None,
    side: str | None = None,
    when: str | None = None,
) -> pd.DataFrame:
    """1 if the gain `upper` comes first, -1 if the loss `lower` does, 0 if the horizon does.

    The label ends at that moment. With `volatility`, the barriers count standard deviations of that many
    past returns; with `width`, they multiply that column. `at_horizon="sign"` gives 1 or -1 in place of 0.
    `high`, `low` and `open` name a bar's other prices. With `side`, the gain and the loss are those of a bet
    in that column's direction, and the label is 1 or 0.
    """
    barriers = {"upper": upper, "lower": lower, "volatility": volatility, "at_horizon": at_horizon}
    columns = {"column": column, "width": width, "high": high, "low": low, "open": open, "side": side}
    return _labelled(frame, time, horizon, entity, kind="triple_barrier", when=when, **barriers, **columns)


def _labelled(
    table: Any,
    time: str,
    horizon: Any,
    entity: str | Sequence[str] | None,
    universe: str | None = None,
    /,
    **keys: Any,
) -> pd.DataFrame:
    label, frame = Label.checked(keys), as_frame(table)
    if universe and not label.relative_to:
        raise InputError(
            "`universe` has no effect without `relative_to`. Use `when` to label some rows only."
        )
    times = parse_times(frame[find_column(frame, time, "time")], ReadOptions())
    check_complete(times, time)
    parts = find_entity(frame, [entity] if isinstance(entity, str) else entity or ())
    for part in parts:
        check_complete(frame[part], part)
    timeline = Timeline.of(times, entity_of(frame, parts))
    order = np.argsort(timeline.time, kind="stable")
    columns = {key: frame[find_column(frame, name, key)].take(order) for key, name in label.columns.items()}
    member = members(frame[find_column(frame, universe, "universe")])[order] if universe else None
    span, target, end = Span.parse(horizon), np.empty(len(order)), np.empty_like(timeline.time)
    if len(order):
        made, _ = make_label(columns, timeline.take(order), label, span, member)
        target[order], end[order] = made.target, made.end
    index = table.index if isinstance(table, pd.DataFrame) else frame.index
    return pd.DataFrame({"target": target, "label_end": timeline.clock.times(end).array}, index)
