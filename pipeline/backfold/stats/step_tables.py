"""Tables by time step, from parts that are made in any order and wait on disk if they are large."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.spilling import SpilledArrays
from backfold.data.timeline import Timeline
from backfold.store import lazy_tables
from backfold.store.lazy_tables import LazyTable

Key = tuple[int, ...]


class StepTable:
    """Its columns are `time`, the keys, and those of the parts. It is in the order of the keys."""

    def __init__(self, timeline: Timeline, *keys: str) -> None:
        self._clock, self._steps, self._keys = timeline.clock, timeline.steps, keys
        self._entities = pd.Index(timeline.entities or pd.array([None], "str"))
        self._names: Sequence[str] = ()
        self._sizes: dict[Key, int] = {}
        # A traded run has more than a dozen such tables.
        self._columns: SpilledArrays[tuple[Key, str]] = SpilledArrays(share=0.25)

    def add(self, key: Key, columns: Mapping[str, np.ndarray]) -> None:
        """`step` and `entity` are codes."""
        for name, column in columns.items():
            self._columns[key, name] = column
        self._names, self._sizes[key] = list(columns), len(columns["step"])

    def lazy(self) -> LazyTable:
        of_path = self._of_path if self._keys == ("path",) else None
        return LazyTable(sum(self._sizes.values()), self._pieces, of_path)

    def _of_path(self, path: int, columns: Sequence[str] | None) -> pd.DataFrame:
        spans: list[tuple[Key, slice]] = [((path,), slice(0, self._sizes[path,]))]
        if columns is None:
            return self._frame(spans)
        return self._frame(spans, [name for name in self._names if name in ("step", *columns)])[list(columns)]

    def _pieces(self) -> Iterator[pd.DataFrame]:
        most, spans, rows = lazy_tables.PIECE_ROWS, list[tuple[Key, slice]](), 0
        for key, size in sorted(self._sizes.items()):
            for start in range(0, max(1, size), most):
                if rows >= most:
                    yield self._frame(spans)
                    spans, rows = [], 0
                spans.append((key, slice(start, min(start + most, size))))
                rows += min(most, size - start)
        yield self._frame(spans)

    def _times(self, step: np.ndarray) -> pd.Index:
        """Each step is converted once, however many rows it has."""
        first, last = (step.min(), step.max()) if len(step) else (0, 0)
        return self._clock.times(self._steps[first : last + 1]).take(step - first)

    def _frame(self, spans: list[tuple[Key, slice]], names: Sequence[str] = ()) -> pd.DataFrame:
        sizes = [rows.stop - rows.start for _, rows in spans]
        # Copies, since a column that is read from disk holds a file open.
        own: dict[str, Any] = {
            name: np.concatenate([self._columns[key, name][rows].copy() for key, rows in spans])
            for name in names or self._names
        }
        if "entity" in own:
            own["entity"] = self._entities.take(own["entity"])
        keys = np.repeat(np.array([key for key, _ in spans]).T, sizes, axis=1)
        time = self._times(own.pop("step"))
        return pd.DataFrame({"time": time, **dict(zip(self._keys, keys, strict=True)), **own}, copy=False)
