"""From signals to positions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backfold.data.timeline import Timeline, run_starts
from backfold.errors import InputError

Rule = str | Callable[..., Any]


class Signals(NamedTuple):
    """One value of each for each row, in time order."""

    step: np.ndarray
    entity: np.ndarray
    prediction: np.ndarray
    signal: np.ndarray
    scale: np.ndarray
    """The signal at which a proportional position is full."""


def positions(rule: Rule, signals: Signals, timeline: Timeline) -> np.ndarray:
    if callable(rule):
        return _users_positions(rule, signals, timeline)
    step, signal = signals.step, signals.signal
    if rule == "long_short":
        ranks = centred_ranks(signal, step)
        return ranks / np.maximum(_step_totals(np.abs(ranks), step), 1e-300)
    size = np.sign(signal) if rule == "sign" else np.clip(signal / signals.scale, -1, 1)
    return size / _step_totals(np.ones(len(step)), step)


def _users_positions(function: Callable[..., Any], signals: Signals, timeline: Timeline) -> np.ndarray:
    frame = pd.DataFrame(signals._asdict()).drop(columns="step")
    frame.insert(0, "time", timeline.clock.times(timeline.steps[signals.step]))
    frame["entity"] = np.array(timeline.entities or (None,), object)[signals.entity]
    try:
        sizes = np.asarray(function(frame), float)
    except Exception as error:
        raise InputError(
            f"`trading.position` failed: {type(error).__name__}: {error}. It gets a DataFrame with the "
            f"columns {', '.join(frame)}, and returns one position for each row."
        ) from error
    if sizes.shape != signals.step.shape or np.isinf(sizes).any():
        raise InputError("`trading.position` must return one finite number, or NaN for flat, for each row.")
    return np.nan_to_num(sizes)


def check_causal(rule: Rule, signals: Signals, timeline: Timeline) -> None:
    """Refuses a rule whose early positions change when later signals are taken away."""
    whole, step = positions(rule, signals, timeline), signals.step
    for share in (0.2, 0.5, 0.8):
        stop = np.searchsorted(step, step[int(len(step) * share)], "right")
        early = Signals(*(column[:stop] for column in signals))
        if not np.allclose(positions(rule, early, timeline), whole[:stop]):
            raise InputError(
                "`trading.position` looks ahead: its positions change when later rows are removed. "
                "Use only the same and earlier times, and the `scale` column to size positions."
            )


def centred_ranks(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Each value's mean rank among its step's, less the step's mean rank. `step` is sorted."""
    distinct_rank = np.unique(values, return_inverse=True)[1]
    key = step.astype(np.int64) * len(values) + distinct_rank
    order = np.argsort(key)
    ranks = np.empty(len(values))
    ranks[order] = _run_middles(key[order]) - _run_middles(step)
    return ranks


def _step_totals(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """For each row, the sum of `values` over its step."""
    starts = run_starts(step)
    return np.repeat(np.add.reduceat(values, starts), np.diff(starts, append=len(step)))


def _run_middles(ordered: np.ndarray) -> np.ndarray:
    starts = run_starts(ordered)
    sizes = np.diff(starts, append=len(ordered))
    return np.repeat(starts + (sizes - 1) / 2, sizes)
