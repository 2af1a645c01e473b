"""Which features' distributions moved through time."""

import numpy as np
import pandas as pd

from backfold.audit.excerpt import sampled_rows
from backfold.data.arrays import evenly_spaced, run_starts
from backfold.data.table import Table

_WINDOWS, _PERIODS_A_WINDOW, _BINS = 10, 8, 20
_FEWEST_PERIODS = 40
_LEAST_DISTANCE = 0.15
# Set by simulation on stationary autoregressions; tests/audit/test_drift.py holds it to its level.
_CRITICAL = 25


def drift_table(table: Table) -> pd.DataFrame:
    """`feature`, `start`, `end`, `distance` (0 to 1, from the first window), `drifted` (of the feature)."""
    index, features = sampled_rows(table), table.features
    time = table.timeline.time[index]
    steps = run_starts(time)
    windows = min(_WINDOWS, len(steps) // 2)
    if windows < 2 or not features.names:
        return pd.DataFrame(columns=["feature", "start", "end", "distance", "drifted"])
    periods = windows * min(_PERIODS_A_WINDOW, len(steps) // windows)
    edges = np.r_[evenly_spaced(steps, periods), len(index)]
    period = np.repeat(np.arange(periods), np.diff(edges))

    bins = dict(zip(features.numeric_names, map(_quantile_bins, features.matrix(index).T), strict=True))
    for name, column in () if features.others is None else features.others.items():
        bins[str(name)] = _category_bins(column.cat.codes.to_numpy()[index])
    size = _BINS + 1
    counts = np.array(
        [np.bincount(period * size + bins[name], minlength=periods * size) for name in features.names]
    )
    counts = counts.reshape(-1, periods, size)

    shares = _shares(counts.reshape(len(counts), windows, -1, size).sum(axis=2))
    gaps = shares - shares[:, :1]
    ordered = np.isin(features.names, features.numeric_names)[:, None]
    distance = np.where(ordered, np.abs(gaps.cumsum(axis=2)).max(axis=2), np.abs(gaps).sum(axis=2) / 2)
    drifted = (distance.max(axis=1) >= _LEAST_DISTANCE) & _moved(counts) & (periods >= _FEWEST_PERIODS)
    bounds, times = edges[:: periods // windows], table.timeline.clock.times
    return pd.DataFrame(
        {
            "feature": np.repeat(features.names, windows),
            "start": times(np.tile(time[bounds[:-1]], len(counts))),
            "end": times(np.tile(time[bounds[1:] - 1], len(counts))),
            "distance": distance.ravel().clip(0, 1),
            "drifted": np.repeat(drifted, windows),
        }
    )


def _quantile_bins(values: np.ndarray) -> np.ndarray:
    """Bin 0 holds the missing values."""
    known, bins = ~np.isnan(values), np.zeros(len(values), int)
    _, kind, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    # The middle of a run of equal values, which keeps apart the two values of a flag.
    doubled_rank = 2 * counts.cumsum() - counts
    bins[known] = (1 + doubled_rank * _BINS // (2 * len(kind) + 1))[kind]
    return bins


def _category_bins(codes: np.ndarray) -> np.ndarray:
    """The commonest categories have a bin each, and the rest share the last."""
    _, kind, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _BINS)[kind]


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _moved(counts: np.ndarray) -> np.ndarray:
    """Whether each feature's level, spread or first bin took a step or a trend beyond its wandering."""
    overall = _shares(counts.sum(axis=1))
    rank = overall.cumsum(axis=1) - overall / 2
    scores = np.stack([rank, np.abs(rank - 0.5), np.broadcast_to(np.eye(_BINS + 1)[0], rank.shape)], axis=1)
    series = scores @ _shares(counts).transpose(0, 2, 1)
    series -= series.mean(axis=2, keepdims=True)

    periods = series.shape[2]
    order, margin = np.arange(periods), max(1, periods // 20)
    shapes = np.vstack([order, order >= order[margin : periods - margin + 1, None]]).astype(float)
    shapes -= shapes.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    fits = series @ shapes.T
    best = np.abs(fits).argmax(axis=2)
    size = np.take_along_axis(fits, best[..., None], axis=2)
    left = series - size * shapes[best]

    # The long-run variance of what is left, as an AR(1). Taking out the best shape lowers its persistence.
    squares = (left**2).sum(axis=2) + 1e-12
    persistence = (left[..., 1:] * left[..., :-1]).sum(axis=2) / squares
    persistence = np.clip(persistence + (4 + 16 * persistence) / periods, 0, 0.97)
    long_run = squares / periods * (1 + persistence) / (1 - persistence)
    return (size[..., 0] ** 2 > _CRITICAL * long_run).any(axis=1)
