"""Puts the input in time order and runs the user's `prepare` on it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.entities import entity_of, find_entity
from backfold.data.preparing.ordering import time_order
from backfold.data.preparing.tracing import trace_rows
from backfold.data.timeline import Clock
from backfold.errors import InputError
from backfold.io.columns import all_matches, as_frame, check_complete, find_column, matches
from backfold.io.times import join_times, parse_times
from backfold.io.values import check_values
from backfold.study.failures import failure_text
from backfold.study.spec import Data


@dataclass(frozen=True, eq=False)
class Prepared:
    """All rows after `prepare`, sorted by time and entity, with ties in a seeded random order."""

    frame: pd.DataFrame
    """In any order: `order` sorts it."""
    order: np.ndarray
    times: pd.Series
    """Sorted."""
    row: np.ndarray
    """Each sorted row's position in the input; in prepare's output where that made new rows."""
    time_columns: list[str]
    entity_columns: list[str]

    @property
    def clock(self) -> Clock:
        return Clock(self.times.dtype)

    @property
    def entity(self) -> pd.Series | None:
        """Sorted."""
        entity = entity_of(self.frame, self.entity_columns)
        return None if entity is None else entity.take(self.order).reset_index(drop=True)

    def column(self, name: str) -> pd.Series:
        return self.frame[name].take(self.order).reset_index(drop=True)

    def in_order(self, before: Any = None) -> pd.DataFrame:
        """The sorted table, with its time column parsed: all of it, or the rows before a tick."""
        count = None if before is None else self.clock.ticks(self.times).searchsorted(before)
        table = self.frame.take(self.order[:count]).reset_index(drop=True)
        if len(self.time_columns) == 1:
            table[self.time_columns[0]] = self.times.iloc[:count]
        return table


def prepare_rows(
    frame: pd.DataFrame, data: Data, function: Callable[..., Any] | None, price: str | None = None
) -> Prepared:
    """`price` is the column that is traded, which like the labels settles ties last."""
    if function is None:
        return _sort(frame, data, price, "table")
    given, before = in_time_order(frame, data, price)
    after, traced = _run(function, given, data, price)
    position = after.order if traced is None else traced[after.order]
    if before is None or before.clock != after.clock or not _times_within(after, before):
        _check_was_in_order(position, after, made_time=before is None)
    if traced is None:
        return after
    if before is None:
        after, position = _with_ties_shuffled(function, frame, data, price, after, position)
    else:
        position = before.row[position]
    return after if np.bincount(position).max() > 1 else replace(after, row=position)


def _times_within(rows: Prepared, others: Prepared) -> bool:
    """Both are sorted, and have one clock."""
    own, known = (rows.clock.ticks(one.times) for one in (rows, others))
    return bool((known.take(known.searchsorted(own), mode="clip") == own).all())


def take_rows(rows: Prepared, kept: np.ndarray | slice) -> Prepared:
    times = rows.times.iloc[kept].reset_index(drop=True)
    return replace(rows, order=rows.order[kept], times=times, row=rows.row[kept])


def in_time_order(
    frame: pd.DataFrame, data: Data, price: str | None = None
) -> tuple[pd.DataFrame, Prepared | None]:
    """What `prepare` is given. The rows stay as they are where it makes the time column itself."""
    if not all(_has(frame, name) for name in time_names(data)):
        return frame, None
    has_entity = _has_entity(frame, data)
    before = _sort(frame, data if has_entity else data.model_copy(update={"entity": None}), price, "input")
    return before.in_order(), before


def _run(
    function: Callable[..., Any], given: pd.DataFrame, data: Data, price: str | None
) -> tuple[Prepared, np.ndarray | None]:
    """The output of `prepare`, and each of its rows' position in `given` if that can be told."""
    made = _call(function, given, data)
    after = _sort(as_frame(made), data, price, "table")
    likely = [*after.time_columns, *after.entity_columns]
    return after, trace_rows(after.frame, made.index, given, likely)


def _with_ties_shuffled(
    function: Callable[..., Any],
    frame: pd.DataFrame,
    data: Data,
    price: str | None,
    after: Prepared,
    position: np.ndarray,
) -> tuple[Prepared, np.ndarray]:
    """Where `prepare` makes the time, only its output shows which input rows tie, so it runs once more."""
    kept, first = np.unique(position, return_index=True)
    times = after.times.take(first)
    ticks = after.clock.ticks(times)
    run, rows = np.cumsum(np.r_[True, ticks[1:] != ticks[:-1]]), np.arange(kept[0], kept[-1] + 1)
    previous, following = kept.searchsorted(rows, "right") - 1, kept.searchsorted(rows)
    # A dropped row between two rows of one time has that time too.
    timed = run[previous] == run[following]
    rows, previous = rows[timed], previous[timed]
    if len(rows) == run[-1]:
        return after, position
    entity = find_entity(frame, data.entity_names) if _has_entity(frame, data) else []
    order = _order(frame.take(rows), times.take(previous), entity, data, price, "input")
    source = np.arange(len(frame))
    source[rows] = rows[order[np.argsort(run[previous][order], kind="stable")]]
    # If the times depend on the order, as with a date that is filled down, the rows must stay as they are.
    with suppress(InputError):
        again, traced = _run(function, frame.take(source).reset_index(drop=True), data, price)
        if traced is not None:
            moved = source[traced[again.order]]
            both, at = np.unique(moved, return_index=True)
            _, old, new = np.intersect1d(kept, both, return_indices=True)
            if times.array.take(old).equals(again.times.array.take(at[new])):
                return again, moved
    return after, position


def _call(function: Callable[..., Any], frame: pd.DataFrame, data: Data) -> pd.DataFrame:
    try:
        made = function(frame.copy(deep=False))
    except (Exception, SystemExit) as error:
        cause = f"`prepare` {failure_text(function, error)}"
        raise InputError(cause + _misread_numbers(frame, data)) from error
    if not isinstance(made, pd.DataFrame):
        cause = f"`prepare` must return a pandas DataFrame, not {type(made).__name__}."
        raise InputError(cause + _misread_numbers(frame, data))
    return made


def _misread_numbers(frame: pd.DataFrame, data: Data) -> str:
    try:
        check_values(frame, data.read)
    except InputError as error:
        return f". This may be why: {error}"
    return ""


def time_names(data: Data) -> tuple[str, ...]:
    return (data.time,) if isinstance(data.time, str) else data.time


def _has(frame: pd.DataFrame, name: str) -> bool:
    return len(matches(name, frame.columns)) == 1


def _has_entity(frame: pd.DataFrame, data: Data) -> bool:
    return all(_has(frame, name) for name in data.entity_names)


def _sort(frame: pd.DataFrame, data: Data, price: str | None, seed: str) -> Prepared:
    if not len(frame):
        raise InputError("The table has no rows. Check the data, and what `prepare` drops.")
    names = [find_column(frame, name, "time") for name in time_names(data)]
    parts = [frame[name] for name in names]
    times = parse_times(parts[0], data.read) if len(parts) == 1 else join_times(parts[0], parts[1], data.read)
    entity = find_entity(frame, data.entity_names)
    check_complete(times.replace([np.inf, -np.inf], np.nan) if times.dtype.kind == "f" else times, names[0])
    for part in entity:
        check_complete(frame[part], part)
    order = _order(frame.drop(columns=set(names) - set(entity)), times, entity, data, price, seed)
    return Prepared(frame, order, times.take(order).reset_index(drop=True), order, names, entity)


def _order(
    frame: pd.DataFrame, times: pd.Series, entity: list[str], data: Data, price: str | None, seed: str
) -> np.ndarray:
    """Listed features tell tied rows apart first and outcomes last, so a label alone moves no row."""
    label = data.label.column if data.label else None
    outcomes = all_matches(
        filter(None, [data.target, data.label_end, label, data.weight, price]), frame.columns
    )
    features = all_matches(data.features or (), frame.columns)
    ranked = sorted(set(frame) - set(entity), key=lambda name: (name in outcomes, name not in features, name))
    return time_order(times, entity_of(frame, entity), (frame[name] for name in ranked), seed)


def _check_was_in_order(position: np.ndarray, after: Prepared, made_time: bool) -> None:
    as_given = np.argsort(position, kind="stable")
    ticks = pd.Series(after.clock.ticks(after.times)[as_given])
    latest = ticks.cummax()
    if (entity := after.entity) is not None:
        latest = ticks.groupby(entity.to_numpy()[as_given]).cummax()
    if (ticks < latest).any():
        raise InputError(
            f"`prepare` {'makes' if made_time else 'changes'} the time column {after.time_columns[0]!r}, "
            "and the rows it was given were not in that order, so its windows would have read the future. "
            f"{'Sort the file by time, or name' if made_time else 'Name'} the input's own time column "
            "(or [date, hour] pair) in `data.time`."
        )
