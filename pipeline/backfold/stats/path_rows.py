"""The rows that paths lie on, and their outcomes. Only the latest are held; the others are made again."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from backfold.data.arrays import as_slice, stable_order
from backfold.metrics.outcomes import Outcomes
from backfold.metrics.scorer import Scorer
from backfold.splits.folds import Folds

# Two, because a traded study turns from all its rows to the labelled ones and back.
HELD_ROWS, _FEWEST_HELD = 1_500_000, 2
_held: WeakKeyDictionary[Scorer, dict[Hashable, "PathRows"]] = WeakKeyDictionary()
_lock = threading.RLock()


class PathRows:
    """The rows of some blocks, in the table's order; under by_entity, by period first."""

    def __init__(self, folds: Folds, blocks: Sequence[int], only: np.ndarray | None) -> None:
        index = np.concatenate([folds.block_index(block) for block in blocks])
        order: np.ndarray | slice = slice(None)
        if folds.period_of is not None:
            order = stable_order(folds.period_of[np.asarray(folds.timeline.entity)[index]])
            order = order if only is None else order[only[index[order]]]
        elif not (index[1:] > index[:-1]).all():
            place = np.full(len(folds.timeline), -1)
            place[index] = np.arange(len(index))
            order = place[place >= 0 if only is None else only & (place >= 0)]
        elif only is not None:
            order = as_slice(np.flatnonzero(only[index]))
        self._order, self._ascending = order, folds.period_of is None
        self.sizes = [folds.blocks[block].size for block in blocks]
        """Of the whole blocks."""
        self.index: np.ndarray = index[order]
        """Their positions in the table."""
        self._outcomes: Outcomes | None = None

    def chosen(self, values: np.ndarray) -> np.ndarray:
        """Theirs among values (..., rows) for the whole blocks, laid end to end."""
        order = self._order
        return values[..., order] if isinstance(order, slice) else values.take(order, axis=-1)

    def spread(self, per_block: np.ndarray) -> np.ndarray:
        return self.chosen(np.repeat(per_block, self.sizes, axis=-1))

    @cached_property
    def places(self) -> np.ndarray:
        return self.spread(np.arange(len(self.sizes), dtype=np.min_scalar_type(len(self.sizes))))

    def outcomes(self, scorer: Scorer) -> Outcomes:
        if self._outcomes is None:
            own = scorer.outcomes(self.index)
            if self._ascending and isinstance(rows := as_slice(self.index), slice):
                own = replace(own, target=scorer.table.target[rows], step=scorer.table.timeline.step[rows])
            self._outcomes = own
        return self._outcomes


def forget_long_rows(scorer: Scorer) -> None:
    """Makes room for a large fit."""
    if len(scorer.table) * _FEWEST_HELD > HELD_ROWS:
        with _lock:
            _held.pop(scorer, None)


def path_rows(
    scorer: Scorer, key: Hashable, folds: Folds, blocks: Sequence[int], only: np.ndarray | None
) -> PathRows:
    """Paths with equal keys share them, and so share what metrics derive from the outcomes."""
    with _lock:
        held = _held.setdefault(scorer, {})
        if (rows := held.pop(key, None)) is None:
            fewest = _FEWEST_HELD if scorer.trader else 1
            while len(held) >= fewest and (len(held) + 1) * len(folds.timeline) > HELD_ROWS:
                del held[next(iter(held))]
            rows = PathRows(folds, blocks, only)
        held[key] = rows
        return rows
