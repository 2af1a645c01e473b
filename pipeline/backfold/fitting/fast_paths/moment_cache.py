"""The moments of a table's rows, summed once for all its training sets."""

from collections import OrderedDict

import numpy as np

from backfold.data.table import Table
from backfold.data.weights import time_decay
from backfold.fitting.fast_paths.moments import Matrix, Moments
from backfold.splits.rows import Rows

_CACHE_BYTES = 32 * 2**20
_FEWEST_ROWS = 256
_MOST_CHUNKS = 128

_Part = tuple[Moments, int]
"""With the table position of its last row."""


class MomentCache:
    """Moments of any ranges of a table, merged from a fixed binary tree of blocks and the rows left over.

    A window that moves on needs only the blocks at its ends anew. Nothing is ever subtracted, so no error
    builds up, and no row outside a range touches its sum. What is cached never changes how a sum is made.
    """

    def __init__(self, table: Table, weighted: bool, entities: np.ndarray | None) -> None:
        """Ranges are counted among the labelled rows of `entities`, so that others do not break them up."""
        self._table, self._weighted = table, weighted
        self._classes = 0 if table.classes is None else len(table.classes)
        self._positions = Rows(np.array([[0, len(table)]]), entities, labelled=True).index(table.timeline)
        numbers = table.features.numbers
        self._block = max(_FEWEST_ROWS, 4 * numbers.shape[1])
        # So many blocks are summed straight from their rows, which keeps the tree small enough to cache.
        self._chunk = max(4, len(self._positions) // (self._block * _MOST_CHUNKS // 2))
        self._room = max(_CACHE_BYTES, numbers.nbytes // 4)
        self._known: OrderedDict[tuple[int, int], _Part] = OrderedDict()
        self._latest: tuple[bytes, Moments] | None = None

    def of(self, rows: Rows) -> Moments:
        """The latest answer is kept, since each feature set asks for it in turn."""
        if self._latest is None or self._latest[0] != rows.identity():
            self._latest = rows.identity(), self._sum(rows)
        return self._latest[1]

    def _sum(self, rows: Rows) -> Moments:
        starts, stops = self._positions.searchsorted(rows.ranges).T
        first, last = -(-starts // self._block), stops // self._block
        long = last - first > 1
        parts = list(map(self._blocks, first[long].tolist(), last[long].tolist()))
        inner = [np.where(long, edge * self._block, stops) for edge in (first, last)]
        loose = Rows(np.array([starts, *inner, stops]).T.reshape(-1, 2)).index(self._table.timeline)
        if len(loose):
            parts.append(self._direct(self._positions[loose]))
        return self._merged(parts)[0]

    def _blocks(self, first: int, last: int) -> _Part:
        # Not `lru_cache` on a method: its cycle would keep a finished table alive.
        if part := self._known.get((first, last)):
            self._known.move_to_end((first, last))
            return part
        part = self._known[first, last] = self._measure(first, last)
        self._room -= _bytes(part)
        while self._room < 0:
            self._room += _bytes(self._known.popitem(last=False)[1])
        return part

    def _measure(self, first: int, last: int) -> _Part:
        # The greatest subtree that begins at `first`, and the greatest that ends at `last`.
        head, tail = first & -first or 2 * last, last & -last
        if last - first != min(head, tail):
            cut = first + head if head < tail else last - tail
        elif last - first > self._chunk:
            cut = (first + last) // 2
        else:
            return self._direct(self._positions[first * self._block : last * self._block])
        return self._merged([self._blocks(first, cut), self._blocks(cut, last)])

    def _direct(self, index: np.ndarray) -> _Part:
        table = self._table
        weight = table.training_weights(index) if self._weighted else None
        matrix = Matrix(table.features.numbers, index)
        return matrix.moments(table.target[index], self._classes, weight), int(index[-1])

    def _merged(self, parts: list[_Part]) -> _Part:
        parts = sorted(parts, key=lambda part: part[1])
        moments, ends = [part[0] for part in parts], [part[1] for part in parts]
        if self._weighted and (half_life := self._table.half_life) is not None:
            # Each part's weights decay from its own last row.
            decay = time_decay(self._table.timeline.take(np.array(ends)), half_life)
            moments = list(map(Moments.reweighted, moments, decay.tolist()))
        return Moments.merged(moments), ends[-1]


def _bytes(part: _Part) -> int:
    return part[0].scatter.nbytes + 2 * part[0].anchor.nbytes + 1000
