"""Sets of rows, held as ranges."""

from dataclasses import dataclass, replace

import numpy as np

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
        return cls(np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2) + offset)

    @classmethod
    def union(cls, parts: "list[Rows]") -> "Rows":
        """The rows in any of `parts`, which share their masks."""
        ranges = np.concatenate([part.ranges for part in parts])
        if not len(ranges):
            return parts[0]
        ranges = ranges[np.argsort(ranges[:, 0], kind="stable")]
        stops = np.maximum.accumulate(ranges[:, 1])
        gaps = np.flatnonzero(ranges[1:, 0] > stops[:-1])
        merged = np.empty((len(gaps) + 1, 2), np.int64)
        merged[0, 0], merged[1:, 0] = ranges[0, 0], ranges[gaps + 1, 0]
        merged[-1, 1], merged[:-1, 1] = stops[-1], stops[gaps]
        return replace(parts[0], ranges=merged)

    def _outside(self) -> "Rows":
        gaps = np.concatenate([[0], self.ranges.ravel(), [_BEYOND]]).reshape(-1, 2)
        return replace(self, ranges=gaps[gaps[:, 1] > gaps[:, 0]])

    def without(self, *others: "Rows") -> "Rows":
        """These rows less the ranges of `others`."""
        return Rows.union([self._outside(), *others])._outside()

    def clip(self, start: int, stop: int) -> "Rows":
        ranges = np.minimum(np.maximum(self.ranges, start), stop)
        return replace(self, ranges=ranges[ranges[:, 1] > ranges[:, 0]])

    def index(self, timeline: Timeline) -> np.ndarray:
        """The rows' positions in the table, ascending."""
        starts, sizes = self.ranges[:, 0], self.ranges[:, 1] - self.ranges[:, 0]
        index = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        index += np.arange(len(index))
        if self.labelled and timeline.labelled is not None:
            index = index[timeline.labelled[index]]
        if self.entities is None or timeline.entity is None:
            return index
        return index[self.entities[timeline.entity[index]]]

    def count(self, timeline: Timeline) -> int:
        if self.entities is None and not (self.labelled and timeline.labelled is not None):
            return int((self.ranges[:, 1] - self.ranges[:, 0]).sum())
        return len(self.index(timeline))

    def identity(self) -> bytes:
        """Equal for equal sets of one table."""
        entities = b"" if self.entities is None else b"/" + self.entities.tobytes()
        return self.ranges.tobytes() + entities + b"/labelled" * self.labelled
