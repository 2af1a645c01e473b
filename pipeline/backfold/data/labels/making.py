"""Targets that look ahead, each with the time at which it is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backfold.data.months import MonthlyDates
from backfold.data.timeline import Timeline, run_starts
from backfold.errors import InputError
from backfold.study.label import Label
from backfold.study.spans import Span

_CHUNK_ROWS = 2**15
# A price that meets a barrier exactly touches it, however the product rounds.
_TOUCH = 1e-12


@dataclass(frozen=True)
class _Visits:
    """The distinct times of each entity, one entity after another, and each one's window."""

    time: np.ndarray
    owner: np.ndarray
    last: np.ndarray
    """The last visit in the window."""
    complete: np.ndarray
    """Whether the entity lasts until the horizon."""
    observable: np.ndarray
    """Whether the table does."""


def make_label(
    values: np.ndarray, timeline: Timeline, label: Label, horizon: Span
) -> tuple[np.ndarray, np.ndarray]:
    """The target (NaN where unknown) and the label end of each row."""
    if not horizon:
        raise InputError("A label needs a `horizon` above 0.")
    values, time, entity = _as_numbers(values, label), timeline.time, timeline.entity
    if not len(time):
        return values, time
    order = np.arange(len(time)) if entity is None else _by_entity(entity)
    owner = np.zeros(len(time), np.int64) if entity is None else entity[order].astype(np.int64)
    first_rows = run_starts(owner * len(time) + timeline.step[order])
    sizes = np.diff(first_rows, append=len(time))
    rows = order[first_rows]
    if label.kind != "event" and len(rows) < len(time):
        when = timeline.clock.times(time[rows[sizes > 1][:1]])[0]
        raise InputError(
            f"Several rows share the time {when}, so {label.column!r} has no one value there. "
            "Set `entity` to the column that tells them apart, or remove the repeats."
        )
    planned = timeline.with_horizon(horizon).end[rows]
    if horizon.unit == "months" and timeline.monthly:
        planned = _monthly_ends(timeline.monthly, time[rows], owner[first_rows], horizon)
    visits = _visits(timeline, rows, owner[first_rows], planned, horizon, label.kind == "event")
    if label.kind == "event":
        target, end = _event(values[order], first_rows, visits, label), planned
    else:
        make = _barriers if label.kind == "triple_barrier" else _change
        target, reached = make(values[rows], visits, label)
        end = np.where(np.isnan(target), planned, visits.time[reached])
    targets, ends = np.empty(len(time)), np.empty_like(time)
    targets[order], ends[order] = np.repeat(target, sizes), np.repeat(end, sizes)
    return targets, ends


def _monthly_ends(monthly: MonthlyDates, time: np.ndarray, owner: np.ndarray, horizon: Span) -> np.ndarray:
    """For each visit, its entity's own date in the month that the horizon reaches."""
    ends, dated = monthly.clock.add(time, horizon).copy(), np.flatnonzero(monthly.holds(time))
    # In ascending order, as the visits are.
    key = (owner[dated] << 32) + monthly.month(time[dated]).astype(np.int64)
    wanted = key + int(horizon.amount)
    at = key.searchsorted(wanted, "right") - 1
    reached = np.where(key[at] == wanted, time[dated[at]], monthly.add(time[dated], horizon, last=True))
    # An entity with several rows round one date is not monthly there.
    alone = ~pd.Index(key).duplicated(keep=False)
    ends[dated[alone]] = reached[alone]
    return ends


def _by_entity(entity: np.ndarray) -> np.ndarray:
    # NumPy sorts 16-bit keys in linear time.
    return np.argsort(entity.astype(np.uint16) if entity.max() < 2**16 else entity, kind="stable")


def _as_numbers(values: np.ndarray, label: Label) -> np.ndarray:
    try:
        numbers = pd.Series(values).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(
            f"The label's column {label.column!r} must hold numbers, or true and false."
        ) from None
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    needs_ratio = label.kind in ("forward_return", "triple_barrier") or (
        label.kind == "direction" and label.threshold
    )
    if needs_ratio and (numbers <= 0).any():
        raise InputError(
            f"{label.column!r} holds {numbers[numbers <= 0][0]:g}, and a return needs prices above 0. "
            "If it marks a gap, list it in `data.read.missing`; else use `forward_value` or `direction`."
        )
    return numbers


def _visits(
    timeline: Timeline, rows: np.ndarray, owner: np.ndarray, due: np.ndarray, horizon: Span, stop_short: bool
) -> _Visits:
    """A duration that ends between visits stops at the one before if `stop_short`, else at the one after."""
    steps, index, starts = timeline.steps, np.arange(len(rows)), run_starts(owner)
    lengths = np.diff(starts, append=len(rows))
    final = np.repeat(starts + lengths - 1, lengths)
    own_time, own_step = timeline.time[rows], timeline.step[rows]
    if horizon.is_duration:
        due_step = np.searchsorted(steps, due, "right") - 1 if stop_short else np.searchsorted(steps, due)
        base = owner * (len(steps) + 1)
        wanted = (
            np.searchsorted(base + own_step, base + due_step, "right" if stop_short else "left") - stop_short
        )
        complete, observable = due <= own_time[final], due <= steps[-1]
    else:
        wanted = index + min(horizon.count(len(steps)), len(steps))
        complete, observable = wanted <= final, own_step[final] + wanted - final < len(steps)
    return _Visits(own_time, owner, np.minimum(wanted, final), complete, observable)


def _change(prices: np.ndarray, visits: _Visits, label: Label) -> tuple[np.ndarray, np.ndarray]:
    later = np.where(visits.complete, prices[visits.last], np.nan)
    if label.kind == "forward_value":
        return later, visits.last
    if label.kind == "forward_return":
        return np.log(later / prices) if label.log else later / prices - 1, visits.last
    rose = later / prices - 1 > label.threshold + _TOUCH if label.threshold else later > prices
    return np.where(np.isnan(later - prices), np.nan, rose), visits.last


def _event(values: np.ndarray, first_rows: np.ndarray, visits: _Visits, label: Label) -> np.ndarray:
    def in_window(flags: np.ndarray) -> np.ndarray:
        so_far = np.cumsum(np.logical_or.reduceat(flags, first_rows))
        return so_far[visits.last] > so_far

    quiet = np.where(visits.complete & ~in_window(np.isnan(values)), 0.0, np.nan)
    # At the table's end only events could be known, and keeping just those would inflate their rate.
    return np.where(in_window(values > label.threshold) & visits.observable, 1.0, quiet)


def _barriers(prices: np.ndarray, visits: _Visits, label: Label) -> tuple[np.ndarray, np.ndarray]:
    width = _volatility(prices, visits, label.volatility) if label.volatility else 1.0
    never = visits.last + 1
    up, down = never, never
    if label.upper:
        up = _first_reach(prices, prices * (1 + label.upper * width - _TOUCH), visits.last)
    if label.lower:
        down = _first_reach(-prices, -prices * (1 - label.lower * width + _TOUCH), visits.last)
    final = np.where(visits.complete, prices[visits.last], np.nan)
    untouched = np.where(final > prices, 1.0, -1.0) if label.at_horizon == "sign" else 0.0
    target = np.select([up < down, down < up, ~np.isnan(final)], [1.0, -1.0, untouched], np.nan)
    target[np.isnan(prices * width) | ~visits.observable] = np.nan
    return target, np.minimum(np.minimum(up, down), visits.last)


def _volatility(prices: np.ndarray, visits: _Visits, window: int) -> np.ndarray:
    """The deviation of the entity's last `window` returns, which run from one known price to the next."""
    known = np.flatnonzero(~np.isnan(prices))
    returns = pd.Series(prices[known]).pct_change().to_numpy(copy=True)
    returns[run_starts(visits.owner[known])] = np.nan
    deviation = np.full(len(prices), np.nan)
    deviation[known] = pd.Series(returns).rolling(min(window, len(prices) + 1)).std()
    # A flat stretch gives barriers of no width, up to the rounding of a rolling sum.
    return np.where(deviation > 1e-9, deviation, np.nan)


def _first_reach(values: np.ndarray, level: np.ndarray, last: np.ndarray) -> np.ndarray:
    """For each i the first j in (i, last[i]] with values[j] >= level[i], else last[i] + 1.

    Maxima over runs of 1, 2, 4, ... values let every row jump ahead at once, in log(window) passes.
    """
    longest = int((last - np.arange(len(last))).max())
    size = max(_CHUNK_ROWS, longest)
    found = np.empty_like(last)
    for start in range(0, len(last), size):
        rows = slice(start, start + size)
        maxima = [np.append(values[start : start + size + longest], np.nan)]
        for power in range(longest.bit_length() - 1):
            shorter = maxima[-1]
            maxima.append(shorter.copy())
            maxima[-1][: -(2**power)] = np.fmax(shorter[: -(2**power)], shorter[2**power :])
        stop = last[rows] - start + 1
        at = np.arange(1, len(stop) + 1)
        for power in reversed(range(len(maxima))):
            at = np.minimum(at + 2**power * ~(maxima[power][at] >= level[rows]), stop)
        found[rows] = at + start
    return found
