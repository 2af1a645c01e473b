"""Lets the split tasks fit, as many at once as keep the workers busy."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from backfold.sweep.executor import Executor

_POLL_SECONDS = 0.25


class Turns:
    """With more at once, a worker would go back and forth between training sets, and prepare each anew."""

    def __init__(self, executor: Executor, check_wanted: Callable[[], None]) -> None:
        self._executor, self._check_wanted = executor, check_wanted
        self._changed, self._inside = threading.Condition(), 0
        self._unreachable: tuple[float, Exception] | None = None

    @contextmanager
    def take(self) -> Iterator[None]:
        came = time.monotonic()
        with self._changed:
            # Spare tasks hide the round trip. A lone slot may be this process, where they would only queue.
            while self._inside >= 2 * self._slots(came) - 1:
                self._changed.wait(_POLL_SECONDS)
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify()

    def _slots(self, came: float) -> int:
        """One failure to reach the cluster answers every task that was waiting, as it may take minutes."""
        self._check_wanted()
        if self._unreachable and self._unreachable[0] > came:
            raise self._unreachable[1]
        try:
            return self._executor.runner().slots()
        except Exception as error:
            self._unreachable = time.monotonic(), error
            raise
