"""Centred moments of rows, in chunks that merge."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from backfold.splits.rows import Rows

_SLAB_VALUES = 2**16
_CACHE_BYTES = 32 * 2**20
_MOST_CHUNKS = 128


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the features and then the targets, as columns side by side."""

    weight: float
    anchor: np.ndarray
    """One of the rows. Measured from it, a constant column is exactly 0 and one near 1e9 keeps its digits."""
    offset: np.ndarray
    """The mean, less the anchor."""
    scatter: np.ndarray
    """Weighted sums of products about the mean."""

    @classmethod
    def of(cls, features: np.ndarray, targets: np.ndarray, weight: np.ndarray | None) -> "Moments":
        rows = np.concatenate([features, targets], axis=1, dtype=float)
        anchor = rows[0 if weight is None else weight.argmax()].copy()
        rows -= anchor
        shares = np.ones(len(rows)) if weight is None else weight
        total = float(shares.sum())
        offset = shares @ rows / (total or 1)
        rows -= offset
        if weight is not None:
            rows *= np.sqrt(weight)[:, None]
        return cls(total, anchor, offset, rows.T @ rows)

    @classmethod
    def merged(cls, parts: "Sequence[Moments]") -> "Moments":
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts])
        anchor, total = parts[int(weights.argmax())].anchor, float(weights.sum())
        offsets = np.array([part.anchor - anchor + part.offset for part in parts])
        offset = weights @ offsets / (total or 1)
        apart = (offsets - offset) * np.sqrt(weights)[:, None]
        scatter = apart.T @ apart
        for part in parts:
            scatter += part.scatter
        return cls(total, anchor, offset, scatter)

    @property
    def mean(self) -> np.ndarray:
        return self.anchor + self.offset


def slabs(index: np.ndarray, width: int) -> Iterator[tuple[slice, np.ndarray | slice]]:
    """Parts of `index` small enough for the processor's cache: where each lies in it, and its rows.

    Rows that follow each other come as a slice, which saves a copy.
    """
    size = max(512, _SLAB_VALUES // max(width, 1))
    for start in range(0, len(index), size):
        rows = index[start : start + size]
        together = rows[-1] - rows[0] + 1 == len(rows) and (rows[1:] > rows[:-1]).all()
        yield slice(start, start + len(rows)), slice(rows[0], rows[-1] + 1) if together else rows


@dataclass(frozen=True, eq=False)
class Columns:
    """Features with their target, whose classes count as a column of +1 and -1 each."""

    features: np.ndarray
    target: np.ndarray
    classes: int
    """0 for regression."""

    def moments(self, index: np.ndarray, weight: np.ndarray | None) -> Moments:
        """`weight` has a value for each of `index`."""
        total: list[Moments] = []
        for span, rows in slabs(index, self.features.shape[1]):
            targets = self.target[rows, None]
            if self.classes:
                targets = np.where(targets == np.arange(self.classes), 1.0, -1.0)
            part = Moments.of(self.features[rows], targets, None if weight is None else weight[span])
            total = [Moments.merged([*total, part])]
        return total[0]


class MomentCache:
    """Moments of any ranges of a table, merged from a fixed grid of chunks and the edges left over.

    What is cached never changes how a sum is made, so it cannot change a digit.
    """

    def __init__(
        self, columns: Columns, weight: np.ndarray | None, labelled: np.ndarray | None = None
    ) -> None:
        """Ranges are counted among the `labelled` rows, so that the others do not break them up."""
        self._columns, self._weight = columns, weight
        self._positions = np.arange(len(columns.target)) if labelled is None else np.flatnonzero(labelled)
        rows, width = len(self._positions), columns.features.shape[1] + columns.classes + 1
        self._chunk = max(1024, 16 * width, -(-rows // _MOST_CHUNKS))
        self._room = max(_CACHE_BYTES, columns.features.nbytes // 4) // (8 * width * (width + 2) + 1000)
        self._known: OrderedDict[tuple[int, int], Moments] = OrderedDict()

    def of(self, rows: Rows) -> Moments:
        ranges = self._positions.searchsorted(rows.ranges)
        long = ranges[:, 1] - ranges[:, 0] >= self._chunk
        parts = [self._range(start, stop) for start, stop in ranges[long].tolist()]
        if not long.all():
            loose = [np.arange(start, stop) for start, stop in ranges[~long].tolist()]
            parts.append(self._direct(np.concatenate(loose)))
        return Moments.merged(parts)

    def _range(self, start: int, stop: int) -> Moments:
        # Not `lru_cache` on a method: its cycle would keep a finished table alive.
        moments = self._known.pop((start, stop), None) or self._measure(start, stop)
        self._known[start, stop] = moments
        if len(self._known) > self._room:
            self._known.popitem(last=False)
        return moments

    def _measure(self, start: int, stop: int) -> Moments:
        cuts = [start, *range((start // self._chunk + 1) * self._chunk, stop, self._chunk), stop]
        if len(cuts) == 2:
            return self._direct(np.arange(start, stop))
        return Moments.merged(list(map(self._range, cuts, cuts[1:])))

    def _direct(self, index: np.ndarray) -> Moments:
        index = self._positions[index]
        return self._columns.moments(index, None if self._weight is None else self._weight[index])
