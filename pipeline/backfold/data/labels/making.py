"""Targets that look ahead, each with the time at which it is known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from backfold.data.labels.barriers import TOUCH, barrier_width, first_touches
from backfold.data.labels.windows import HorizonPrices, Windows
from backfold.data.numbers import as_numbers
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.study.label import Label
from backfold.study.spans import Span

_Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Made:
    target: np.ndarray
    """NaN where it is unknown."""
    end: np.ndarray
    events: np.ndarray
    """Whether all that the label needs at its own time is there, and `when` asks for it."""
    exits: tuple[np.ndarray, ...] = ()
    """For barriers: the time and the price, as in `Table.exits`."""


def make_label(
    given: Mapping[str, pd.Series],
    timeline: Timeline,
    label: Label,
    horizon: Span,
    universe: np.ndarray | None = None,
) -> tuple[Made, Windows]:
    """For each row. `given` holds the label's columns by their keys."""
    if not horizon:
        raise InputError("A label needs a `horizon` above 0.")
    columns = {key: _read(column, key, label) for key, column in given.items()}
    when, windows = columns.pop("when", None), Windows.of(timeline, horizon, label.kind == "event")
    if label.kind == "event":
        made = _event(columns["column"][windows.order], windows, label)
    else:
        _check_one_row_a_time(windows, label)
        if label.relative_to:
            columns["section"] = _sections(timeline, columns.pop("relative_to", None), universe)
        make = {"triple_barrier": _barrier, "forward_value": _value}.get(label.kind, _change)
        made = make({key: column[windows.rows] for key, column in columns.items()}, windows, label)
    events = made.events if "side" not in columns else made.events & _is_set(columns["side"][windows.rows])
    events = windows.by_row(events) & (when is None or _is_set(when))
    end = windows.by_row(np.where(np.isnan(made.target), windows.due, made.end))
    target = np.where(events, windows.by_row(made.target), np.nan)
    return Made(target, end, events, tuple(map(windows.by_row, made.exits))), windows


def _is_set(values: np.ndarray) -> np.ndarray:
    return np.abs(values) > 0


def _read(column: pd.Series, key: str, label: Label) -> np.ndarray:
    if key == "relative_to":
        return pd.factorize(column)[0]
    numbers = as_numbers(column, "label column" if key == "column" else f"label's `{key}` column")
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    if label.needs_ratios and key in ("column", "high", "low", "open") and (numbers <= 0).any():
        raise InputError(
            f"{column.name!r} holds {numbers[numbers <= 0][0]:g}, and a return needs prices above 0. "
            "If it marks a gap, list it in `data.read.missing`; else use `forward_value` or `direction`."
        )
    return numbers


def _check_one_row_a_time(windows: Windows, label: Label) -> None:
    if len(windows.rows) < len(windows.order):
        repeated = np.diff(windows.starts, append=len(windows.order)) > 1
        when = windows.timeline.clock.times(windows.time[repeated][:1])[0]
        raise InputError(
            f"Several rows share the time {when}, so {label.column!r} has no one value there. "
            "Set `entity` to the column that tells them apart, or remove the repeats."
        )


def _event(values: np.ndarray, windows: Windows, label: Label) -> Made:
    def in_window(flags: np.ndarray) -> np.ndarray:
        so_far = np.cumsum(np.logical_or.reduceat(flags, windows.starts))
        return so_far[windows.last] > so_far

    quiet = np.where(windows.complete & ~in_window(np.isnan(values)), 0.0, np.nan)
    # At the table's end only events could be known, and keeping just those would inflate their rate.
    target = np.where(in_window(values > label.threshold) & windows.observable, 1.0, quiet)
    return Made(target, windows.due, np.ones(len(target), bool))


def _value(columns: _Columns, windows: Windows, label: Label) -> Made:
    return Made(windows.at_horizon(columns["column"]), windows.reached_at, np.ones(len(windows.time), bool))


def _change(columns: _Columns, windows: Windows, label: Label) -> Made:
    price = columns["column"]
    later = windows.horizon_prices(price)
    if label.needs_ratios:
        change = np.log(later.price / price) if label.log else later.price / price - 1
    else:
        change = later.price - price
    made = Made(change, later.known_at, ~np.isnan(price))
    if label.relative_to:
        made = _relative(made, later, columns["section"])
    if label.kind == "forward_return":
        return made
    gain = made.target * np.sign(columns.get("side", 1))
    right = gain > label.threshold + TOUCH * label.needs_ratios
    return replace(made, target=np.where(np.isnan(gain), np.nan, right))


def _sections(timeline: Timeline, group: np.ndarray | None, universe: np.ndarray | None) -> np.ndarray:
    """A code from 1 for the rows that are compared with each other, and 0 for those that are in no group."""
    code, member = timeline.step, np.ones(len(timeline), bool) if universe is None else universe
    if group is not None:
        code, member = pd.factorize(code * (group.max() + 2) + group)[0], member & (group >= 0)
    return (code + 1) * member


def _relative(returns: Made, later: HorizonPrices, section: np.ndarray) -> Made:
    """Each return less the mean of its section."""
    section = section * returns.events
    events = (section > 0) & (np.bincount(section) > 1)[section]
    if not events.any():
        raise InputError(
            "`relative_to` finds no two entities to compare at any time. Set `entity`, and give "
            "`cross_section` or a column of groups that hold several entities."
        )
    known = ~np.isnan(returns.target)
    count, total = np.bincount(section, known), np.bincount(section, np.where(known, returns.target, 0))
    settled = (count > 1) & (np.bincount(section, later.pending) == 0)
    mean = np.where(settled, total / np.maximum(count, 1), np.nan)
    end = np.full(len(count), returns.end.min())
    np.maximum.at(end, section, returns.end)
    return Made(np.where(events, returns.target - mean[section], np.nan), end[section], events)


def _barrier(columns: _Columns, windows: Windows, label: Label) -> Made:
    price, side = columns["column"], np.sign(columns.get("side", 1))
    width, later = barrier_width(columns, windows, label), windows.horizon_prices(price)
    touch = first_touches(columns, width, windows.last, label)
    touched, time = touch.above | touch.below, windows.time[touch.at]
    first = (touch.above.astype(float) - touch.below) * side
    # A bar that touches both barriers counts as the horizon, or with `side` as the stop.
    gain = (np.where(touched, price[touch.at], later.price) - price) * side
    undecided = np.where(gain > 0, 1.0, -1.0) if label.at_horizon == "sign" else 0.0
    target = np.where(first != 0, first, np.where(np.isnan(gain), np.nan, undecided))
    if label.side:
        target = np.where(touch.above & touch.below, 0, np.maximum(target, 0))
    target[~windows.observable | (touched & windows.overdue & (touch.at == windows.last))] = np.nan
    never = np.inf if time.dtype.kind == "f" else np.iinfo(np.int64).max
    exits = np.where(touched | windows.complete, time, never), touch.fill
    return Made(target, np.where(touched, time, later.known_at), ~np.isnan(price * width), exits)
