"""Ranks within each time step, for many candidates at once."""

from typing import NamedTuple

import numpy as np

from backfold.data.timeline import run_starts


class Ranks(NamedTuple):
    """Each value takes the places from `below` up to `below + tied` among the `size` of its step."""

    below: np.ndarray
    """(candidates, rows)"""
    tied: np.ndarray | int
    size: np.ndarray
    """(rows,)"""

    @property
    def centred(self) -> np.ndarray:
        """The mean rank, less the step's mean rank."""
        return self.below + (self.tied - self.size) / 2


def rank(values: np.ndarray, step: np.ndarray) -> Ranks:
    """`values` are (candidates, rows), and `step` is sorted.

    Steps of like size are sorted as the rows of one array, which is several times quicker than one long sort.
    """
    starts = run_starts(step)
    sizes = np.diff(starts, append=len(step))
    # One more column takes what falls outside a short step.
    below = np.empty((len(values), len(step) + 1), np.int32)
    tied: np.ndarray | None = None
    size_class = np.ceil(4 * np.log2(sizes))
    for chosen in (size_class == one for one in np.unique(size_class)):
        first, places = starts[chosen, None], np.arange(sizes[chosen].max(), dtype=np.int32)
        outside = places >= sizes[chosen, None]
        rows = np.where(outside, len(step), first + places)
        offsets = np.arange(len(rows))[:, None] * len(places)
        for number, own in enumerate(values):
            grid = own.take(rows, mode="clip")
            grid[outside] = np.inf
            order = grid.argsort(axis=1)
            order += offsets
            ordered, targets = grid.take(order), rows.take(order)
            new = np.ones(grid.shape, bool)
            new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
            if (new | outside).all():
                below[number][targets] = places
                continue
            tied = np.ones(below.shape, np.int32) if tied is None else tied
            runs = np.flatnonzero(new)
            lengths = np.diff(runs, append=new.size)
            below[number][targets.ravel()] = np.repeat(runs % len(places), lengths)
            tied[number][targets.ravel()] = np.repeat(lengths, lengths)
    return Ranks(below[:, :-1], 1 if tied is None else tied[:, :-1], np.repeat(sizes, sizes))


def step_totals(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    """For each row, the sum of `values` (..., rows) over its step."""
    starts = run_starts(step)
    return np.repeat(np.add.reduceat(values, starts, axis=-1), np.diff(starts, append=len(step)), axis=-1)
