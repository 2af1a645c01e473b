"""The schedules that were used last. Paths, splits and windows often trade the same rows again."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from backfold.trading.schedule import TradeSchedule

# A schedule takes the memory of so many rows, however few it has.
_LEAST_ROWS = 1000
# Positions are held over the gaps between scattered rows, so those take memory too.
_BARS_A_GAP = 10


class _Held:
    def __init__(self, size: int) -> None:
        self.size, self.making = size, threading.Lock()
        self.schedule: TradeSchedule | None = None


class HeldSchedules:
    def __init__(self, most_rows: int) -> None:
        self._most_rows, self._rows, self._lock = most_rows, 0, threading.Lock()
        self._held: dict[Hashable, _Held] = {}

    def __reduce__(self) -> Any:
        return HeldSchedules, (self._most_rows,)

    def clear(self) -> None:
        with self._lock:
            self._held, self._rows = {}, 0

    def keep(self, rows: np.ndarray, timing: Hashable, make: Callable[[], TradeSchedule]) -> TradeSchedule:
        """That of these rows, which ascend, under rules with this timing."""
        ends = np.flatnonzero(np.diff(rows) != 1)
        key = timing, np.r_[rows[0], rows[ends], rows[ends + 1], rows[-1]].tobytes()
        size = max(min(len(rows) + _BARS_A_GAP * len(ends), rows[-1] + 1 - rows[0]), _LEAST_ROWS)
        with self._lock:
            if (found := self._held.pop(key, None)) is None:
                while self._held and self._rows + size > self._most_rows:
                    self._rows -= self._held.pop(next(iter(self._held))).size
                found = _Held(size)
                self._rows += size
            self._held[key] = found
        with found.making:
            found.schedule = found.schedule or make()
        return found.schedule
