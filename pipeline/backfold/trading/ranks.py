"""Ranks within each time step."""

import numpy as np

from backfold.data.timeline import run_starts


def centred_ranks(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Each value's mean rank among its step's, less the step's mean rank. `step` is sorted."""
    distinct_rank = np.unique(values, return_inverse=True)[1]
    key = step.astype(np.int64) * len(values) + distinct_rank
    order = np.argsort(key)
    ranks = np.empty(len(values))
    ranks[order] = _run_middles(key[order]) - _run_middles(step)
    return ranks


def step_totals(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """For each row, the sum of `values` over its step."""
    starts = run_starts(step)
    return np.repeat(np.add.reduceat(values, starts), np.diff(starts, append=len(step)))


def _run_middles(ordered: np.ndarray) -> np.ndarray:
    starts = run_starts(ordered)
    sizes = np.diff(starts, append=len(ordered))
    return np.repeat(starts + (sizes - 1) / 2, sizes)
