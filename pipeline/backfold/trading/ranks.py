"""Ranks within each time step, for many candidates at once."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from backfold.data.arrays import run_starts

# So many values are ranked together, which keeps them in cache, and so many are sorted by one call.
_RANKED_AT_ONCE, _SORTED_AT_ONCE = 2**16, 2**12


class Ranks(NamedTuple):
    centred: np.ndarray
    """(candidates, rows): the mean rank of the values that equal each one, less the step's mean rank."""
    tied: np.ndarray | int
    """How many values of its step equal each one."""
    starts: np.ndarray
    """Where each step begins."""

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=self.centred.shape[1])

    def power_sums(self, power: Literal[1, 2]) -> np.ndarray:
        """(candidates or 1, steps): of the sizes of `centred`. With no ties, it takes no sum."""
        if isinstance(self.tied, int):
            sizes = self.sizes[None].astype(float)
            return sizes**2 // 4 if power == 1 else (sizes**3 - sizes) / 12
        return np.add.reduceat((np.abs if power == 1 else np.square)(self.centred), self.starts, axis=1)

    def between(self, start: int, stop: int) -> "Ranks | None":
        """Those of some rows on their own; None if that would part the rows of a step."""
        edges = np.r_[self.starts, self.centred.shape[1]]
        first, last = edges.searchsorted([start, stop])
        if edges[first] != start or edges[last] != stop:
            return None
        tied = self.tied if isinstance(self.tied, int) else self.tied[:, start:stop]
        return Ranks(self.centred[:, start:stop], tied, self.starts[first:last] - start)


def rank(values: np.ndarray, starts: np.ndarray) -> Ranks:
    """`values` are (candidates, rows), and `starts` says where each step begins."""
    centred, edges = np.empty(values.shape), np.r_[starts, values.shape[1]]
    tied: np.ndarray | None = None
    for steps in _pieces(edges, _RANKED_AT_ONCE):
        rows, layout = slice(steps[0], steps[-1]), _layout((steps - steps[0]).astype(np.int64).tobytes())
        places, (orders, alike) = layout.places, _rough_orders(values[:, rows], layout)
        for number, order in enumerate(orders):
            if not alike[number].any():
                centred[number, rows][order] = places
                continue
            runs = _equal_runs(values[number, rows], order, alike[number])
            lengths = np.diff(runs, append=len(order))
            tied = np.ones(values.shape, np.int32) if tied is None else tied
            centred[number, rows][order] = np.repeat(places[runs] + (lengths - 1) / 2, lengths)
            tied[number, rows][order] = np.repeat(lengths, lengths)
    return Ranks(centred, 1 if tied is None else tied, starts)


def _pieces(edges: np.ndarray, rows: int) -> Iterator[np.ndarray]:
    """The edges of consecutive groups of steps, each with about so many rows."""
    cuts = [*run_starts(edges[:-1] // rows).tolist(), len(edges) - 1]
    return (edges[first : last + 1] for first, last in pairwise(cuts))


class _Layout(NamedTuple):
    """Of some steps' rows. Every candidate shares it."""

    places: np.ndarray
    """Each row's place in its step, from the middle."""
    tags: np.ndarray
    """Each row's step in the first bits, and its own number in the last."""
    step_bits: int
    width: int
    """The rows of each step, if they all have the same, and enough to be sorted one by one; else 0."""
    sorts: list[slice]


def _layout(edges: bytes) -> _Layout:
    """The latest are kept, unless one step is far larger than a piece."""
    small = np.frombuffer(edges, np.int64)[-1] <= 2 * _RANKED_AT_ONCE
    return _kept_layout(edges) if small else _new_layout(edges)


def _new_layout(packed: bytes) -> _Layout:
    edges = np.frombuffer(packed, np.int64)
    sizes, rows, step_bits = np.diff(edges), np.arange(edges[-1]), (len(edges) - 1).bit_length()
    return _Layout(
        rows + np.repeat((1 - edges[:-1] - edges[1:]) / 2, sizes),
        rows + np.repeat(np.arange(len(sizes)) << (63 - step_bits), sizes),
        step_bits,
        int(sizes[0]) if sizes.min() == sizes.max() > 16 else 0,
        [slice(steps[0], steps[-1]) for steps in _pieces(edges, _SORTED_AT_ONCE)],
    )


_kept_layout = lru_cache(16)(_new_layout)


def _rough_orders(values: np.ndarray, layout: _Layout) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's rows by step and leading digits, and which of them are level with the next.

    The step, the digits and the row make one integer, since sorting those is far quicker than an argsort.
    """
    row_mask = (1 << values.shape[1].bit_length()) - 1
    # Floats that are not negative are in the order of their bits. This sum is never -0.0.
    if not np.isfinite(least := values.min(axis=1, keepdims=True)).all():
        least = (values := np.nan_to_num(values)).min(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        keys = np.add(values, 0.0 - least, dtype=float, order="C").view(np.int64)
    keys >>= layout.step_bits
    keys &= ~row_mask
    keys += layout.tags
    if layout.width:
        keys.reshape(len(keys), -1, layout.width).sort()
    else:
        for rows in layout.sorts:
            keys[:, rows].sort()
    alike = (keys[:, 1:] ^ keys[:, :-1]) <= row_mask
    keys &= row_mask
    return keys, alike


def _equal_runs(values: np.ndarray, order: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """Finishes a rough order in place, and says where in it each run of equal values begins."""
    ordered = values.take(order)
    if (swapped := alike & (ordered[1:] < ordered[:-1])).any():
        run = np.r_[0, np.cumsum(~alike)]
        wrong = np.flatnonzero(np.isin(run, run[1:][swapped]))
        right = wrong[np.lexsort((ordered[wrong], run[wrong]))]
        order[wrong], ordered[wrong] = order[right], ordered[right]
    return np.flatnonzero(np.r_[True, ~alike | (ordered[1:] != ordered[:-1])])
