"""Whether a column tells more of the target's next move in certain rows than it does in the others."""

from collections.abc import Iterator

import numpy as np

from backfold.audit.standardising import standardised
from backfold.audit.stretch import Stretch
from backfold.data.arrays import run_starts

_FEWEST_ROWS, _STANDARD_ERRORS = 16, 4
# A line over n rows has a correlation of 1 / sqrt(n) with each of the moves that it spans.
_WEAKEST = 0.1
_SAME = 0.95


def foretells(stretch: Stretch, x: np.ndarray, chosen: np.ndarray, beyond_past: bool = False) -> np.ndarray:
    """For each column. With `beyond_past`, what the target's own latest values tell does not count."""
    found = np.zeros(x.shape[1], bool)
    if min(chosen.sum(), (~chosen).sum()) < _FEWEST_ROWS:
        return found
    for coming, past in _moves(stretch):
        known = past if beyond_past else past[:, :0]
        scale = _unexplained(coming, known).std() + 1e-9 * coming.std() or 1
        (inside, error), (outside, outside_error) = (
            _covariance(x, _unexplained(coming[rows], known[rows]) / scale, rows)
            for rows in (np.flatnonzero(chosen), np.flatnonzero(~chosen))
        )
        # A real signal shows in the other rows too.
        real = np.sign(inside) * outside > 2 * outside_error
        least = np.maximum(_STANDARD_ERRORS * np.hypot(error, real * outside_error), _WEAKEST)
        found |= np.abs(inside) - real * np.abs(outside) > least
    return found


def is_latest_move(stretch: Stretch, step: np.ndarray) -> bool:
    """Whether these are the steps of the very series that is forecast."""
    own = standardised(step[:, None])[:, 0]
    return any((np.abs(own @ past) > _SAME).any() for _, past in _moves(stretch))


def _moves(stretch: Stretch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """What is to come, and its last two known values. The target may be a change or a level."""
    y, lag = stretch.target, stretch.label_lag
    moves = [(y, lag), (y - stretch.lead(y, -lag), lag)]
    moves += [
        (stretch.lead(one, 1) - one, 1) for one in (stretch.label_column, stretch.price) if one is not None
    ]
    for move, back in moves:
        columns = standardised(np.column_stack([stretch.lead(move, -rows) for rows in (0, back, back + 1)]))
        yield columns[:, 0], columns[:, 1:]


def _unexplained(y: np.ndarray, known: np.ndarray) -> np.ndarray:
    design = np.column_stack([np.ones(len(y)), known])
    return y - design @ np.linalg.lstsq(design, y)[0]


def _covariance(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With its standard error, in which neighbouring rows count as one, since a line has one slope."""
    products = standardised(x[rows]) * np.sqrt(len(rows)) * y[:, None]
    mean = products.mean(axis=0)
    sums = np.add.reduceat(products - mean, run_starts(rows - np.arange(len(rows))))
    return mean, np.linalg.norm(sums, axis=0) / len(rows)
