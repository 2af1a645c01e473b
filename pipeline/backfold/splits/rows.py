"""Sets of rows, held as ranges."""

from dataclasses import dataclass

import numpy as np

from backfold.data.arrays import narrow
from backfold.data.timeline import Timeline

_BEYOND = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Rows:
    """Sorted, disjoint ranges of the sorted table, and optionally only some entities' rows in them."""

    ranges: np.ndarray
    """(count, 2): start and stop. A loose row is a range of one."""
    entities: np.ndarray | None = None
    """For each entity, whether its rows belong."""
    labelled: bool = False
    """Whether only the rows with a label belong."""

    @classmethod
    def between(cls, start: int, stop: int) -> "Rows":
        return cls(np.array([[start, stop]] if stop > start else [], np.int64).reshape(-1, 2))

    @classmethod
    def where(cls, chosen: np.ndarray, offset: int = 0) -> "Rows":
        padded = np.zeros(len(chosen) + 2, bool)
        padded[1:-1] = chosen
        return cls((padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2) + offset)

    @classmethod
    def union(cls, parts: "list[Rows]") -> "Rows":
        """The rows in any of `parts`, which share their masks."""
        return parts[0]._at(_joined(np.concatenate([part.ranges for part in parts], dtype=np.int64)))

    def narrowed(self) -> "Rows":
        """In half the memory, which counts where the rows are scattered."""
        return self._at(narrow(self.ranges))

    def _at(self, ranges: np.ndarray) -> "Rows":
        """With the same masks. `dataclasses.replace` would take as long as the rest of a small operation."""
        return Rows(ranges, self.entities, self.labelled)

    def without(self, *others: "Rows") -> "Rows":
        """These rows less the ranges of `others`."""
        if not len(self.ranges):
            return self
        first, last = self.ranges[0, 0], self.ranges[-1, 1]
        met = [
            ranges
            for other in others
            if len(ranges := other.ranges) and ranges[0, 0] < last and ranges[-1, 1] > first
        ]
        return self._at(_outside(_joined(np.concatenate([_outside(self.ranges), *met])))) if met else self

    def clip(self, start: int, stop: int) -> "Rows":
        ranges = np.minimum(np.maximum(self.ranges, start), stop)
        return self._at(ranges[ranges[:, 1] > ranges[:, 0]])

    def index(self, timeline: Timeline) -> np.ndarray:
        """The rows' positions in the table, ascending."""
        if len(self.ranges) == 1:
            index = np.arange(*self.ranges[0].tolist())
        else:
            starts, sizes = self.ranges[:, 0], self.ranges[:, 1] - self.ranges[:, 0]
            index = (starts - sizes.cumsum() + sizes).repeat(sizes)
            index += np.arange(len(index))
        if self.labelled and timeline.labelled is not None:
            index = index[timeline.labelled[index]]
        if self.entities is None or timeline.entity is None:
            return index
        return index[self.entities[timeline.entity[index]]]

    def selector(self, timeline: Timeline) -> np.ndarray | slice:
        """As `index`, but a slice where one serves, which takes no time however many rows it holds."""
        if len(self.ranges) == 1 and not self._is_masked(timeline):
            return slice(*self.ranges[0].tolist())
        return self.index(timeline)

    def _is_masked(self, timeline: Timeline) -> bool:
        return self.entities is not None or (self.labelled and timeline.labelled is not None)

    def count(self, timeline: Timeline) -> int:
        if not self._is_masked(timeline):
            return int((self.ranges[:, 1] - self.ranges[:, 0]).sum())
        return len(self.index(timeline))

    def identity(self) -> bytes:
        """Equal for equal sets of one table."""
        entities = b"" if self.entities is None else b"/" + self.entities.tobytes()
        return self.ranges.astype(np.int64, copy=False).tobytes() + entities + b"/labelled" * self.labelled


def _joined(ranges: np.ndarray) -> np.ndarray:
    """Sorted, with those that overlap or touch made one."""
    if len(ranges) < 2:
        return ranges
    ranges = ranges.take(ranges[:, 0].argsort(kind="stable"), axis=0)
    np.maximum.accumulate(ranges[:, 1], out=ranges[:, 1])
    edges, kept = ranges.ravel(), np.ones(ranges.size, bool)
    kept[1:-1:2] = kept[2::2] = edges[2::2] > edges[1:-1:2]
    return edges[kept].reshape(-1, 2)


def _outside(ranges: np.ndarray) -> np.ndarray:
    edges = np.empty(ranges.size + 2, np.int64)
    edges[0], edges[1:-1], edges[-1] = 0, ranges.ravel(), _BEYOND
    gaps = edges.reshape(-1, 2)
    return gaps.compress(gaps[:, 1] > gaps[:, 0], axis=0)
