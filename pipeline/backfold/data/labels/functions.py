"""The labels as functions of a table."""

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
    """Labels each row with the return of a column from that row to the horizon.

    Parameters
    ----------
    frame : DataFrame, Polars or Arrow table
        The rows, in any order.
    column : str
        The column of prices, which must be above 0.
    time : str
        The time column.
    horizon : int or str
        How far ahead to look: a number of the entity's own time steps, or a duration such as "3D".
    entity : str or list of str, optional
        The column or columns that say whose a row is, in a panel.
    log : bool, default=False
        Whether to give the logarithmic return in place of the simple one.
    when : str, optional
        A column that is true, or not 0, in the rows to label. By default all rows are labelled.
    relative_to : str, optional
        "cross_section" takes off the mean return of all rows at the same time. The name of a column, such
        as a sector, takes off that of the rows in the same group.
    universe : str, optional
        With `relative_to`, a column that marks the rows to compare.

    Returns
    -------
    DataFrame of shape (n_rows, 2)
        `target` and `label_end`, on the table's index. The target is missing where it cannot be known.

    Examples
    --------
    >>> import backfold as bf
    >>> import pandas as pd
    >>> table = pd.DataFrame({"day": [1, 2, 3], "close": [100, 150, 75]})
    >>> bf.forward_return(table, "close", time="day", horizon=1)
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
    """Labels each row with the value of a column at the horizon.

    Parameters
    ----------
    frame : DataFrame, Polars or Arrow table
        The rows, in any order.
    column : str
        The column to forecast.
    time : str
        The time column.
    horizon : int or str
        How far ahead to look: a number of the entity's own time steps, or a duration such as "3D".
    entity : str or list of str, optional
        The column or columns that say whose a row is, in a panel.
    when : str, optional
        A column that is true, or not 0, in the rows to label. By default all rows are labelled.

    Returns
    -------
    DataFrame of shape (n_rows, 2)
        `target` and `label_end`, on the table's index. The target is missing where it cannot be known.

    Examples
    --------
    >>> import backfold as bf
    >>> import pandas as pd
    >>> table = pd.DataFrame({"day": [1, 2, 3], "sales": [10, 12, 9]})
    >>> bf.forward_value(table, "sales", time="day", horizon=1)
       target  label_end
    0    12.0          2
    1     9.0          3
    2     NaN          3
    """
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
    """Labels each row with 1 if a column is higher at the horizon, and otherwise with 0.

    Parameters
    ----------
    frame : DataFrame, Polars or Arrow table
        The rows, in any order.
    column : str
        The column of prices or levels.
    time : str
        The time column.
    horizon : int or str
        How far ahead to look: a number of the entity's own time steps, or a duration such as "3D".
    entity : str or list of str, optional
        The column or columns that say whose a row is, in a panel.
    threshold : float, default=0
        The return that the rise must exceed.
    when : str, optional
        A column that is true, or not 0, in the rows to label. By default all rows are labelled.
    side : str, optional
        A column whose sign is a bet's direction. Where it is negative, a fall gives 1.
    relative_to : str, optional
        "cross_section" takes off the mean return of all rows at the same time. The name of a column, such
        as a sector, takes off that of the rows in the same group.
    universe : str, optional
        With `relative_to`, a column that marks the rows to compare.

    Returns
    -------
    DataFrame of shape (n_rows, 2)
        `target` and `label_end`, on the table's index. The target is missing where it cannot be known.

    Examples
    --------
    >>> import backfold as bf
    >>> import pandas as pd
    >>> table = pd.DataFrame({"day": [1, 2, 3], "close": [100, 150, 75]})
    >>> bf.direction(table, "close", time="day", horizon=1)
       target  label_end
    0     1.0          2
    1     0.0          3
    2     NaN          3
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
    """Labels each row with 1 if an event comes after it and by the horizon, and otherwise with 0.

    Parameters
    ----------
    frame : DataFrame, Polars or Arrow table
        The rows, in any order.
    column : str
        The column that marks events.
    time : str
        The time column.
    horizon : int or str
        How far ahead to look: a number of the entity's own time steps, or a duration such as "3D".
    entity : str or list of str, optional
        The column or columns that say whose a row is, in a panel.
    threshold : float, default=0
        The value that the column must exceed to count as an event.
    when : str, optional
        A column that is true, or not 0, in the rows to label. By default all rows are labelled.

    Returns
    -------
    DataFrame of shape (n_rows, 2)
        `target` and `label_end`, on the table's index. The target is missing where it cannot be known.

    Examples
    --------
    >>> import backfold as bf
    >>> import pandas as pd
    >>> table = pd.DataFrame({"day": [1, 2, 3, 4, 5], "fault": [0, 0, 0, 1, 0]})
    >>> bf.event_within(table, "fault", time="day", horizon=2)["target"].tolist()
    [0.0, 1.0, 1.0, nan, nan]
    """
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
    """Labels each row with 1 if a gain comes first, -1 if a loss does, and 0 if the horizon does.

    The label ends at that moment.

    Parameters
    ----------
    frame : DataFrame, Polars or Arrow table
        The rows, in any order.
    column : str
        The column of prices, which must be above 0.
    time : str
        The time column.
    horizon : int or str
        How far ahead to look: a number of the entity's own time steps, or a duration such as "3D".
    entity : str or list of str, optional
        The column or columns that say whose a row is, in a panel.
    upper, lower : float, optional
        The gain and the loss, as positive returns such as 0.02. Either may be left out.
    volatility : int, optional
        With it, `upper` and `lower` count standard deviations of this many past one-step returns.
    at_horizon : {"zero", "sign"}, default="zero"
        The label where neither barrier is touched. "sign" gives 1 for a gain and otherwise -1.
    width : str, optional
        A column of returns, such as a volatility, that `upper` and `lower` multiply.
    high, low, open : str, optional
        The columns of each bar's other prices, which can then touch a barrier too.
    side : str, optional
        A column whose sign is a bet's direction. The gain and the loss are then the bet's, and the label
        is 1 if it wins and otherwise 0.
    when : str, optional
        A column that is true, or not 0, in the rows to label. By default all rows are labelled.

    Returns
    -------
    DataFrame of shape (n_rows, 2)
        `target` and `label_end`, on the table's index. The target is missing where it cannot be known.

    Examples
    --------
    >>> import backfold as bf
    >>> import pandas as pd
    >>> table = pd.DataFrame({"day": [1, 2, 3, 4, 5], "close": [100, 103, 102, 99, 100]})
    >>> bf.triple_barrier(table, "close", time="day", horizon=2, upper=0.02, lower=0.02)[:3]
       target  label_end
    0     1.0          2
    1    -1.0          4
    2    -1.0          4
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
