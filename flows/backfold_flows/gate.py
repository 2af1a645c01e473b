"""Lets the split tasks into the sweep, as many at once as keep the workers busy."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from backfold.cluster.runners.base import Runner
from backfold.sweep.scoring import Sweep

_GATHER_SECONDS, _LINGER_SECONDS, _LOOK_UP_SECONDS = 10, 3, 0.25


class Gate:
    """Starting or ending a task takes the driver milliseconds in which it could feed no worker.

    So the sweep begins once its tasks are running, and in a short sweep none ends before the last score.
    """

    def __init__(self, sweep: Sweep, tasks: int, check_wanted: Callable[[], None]) -> None:
        self._sweep, self._tasks, self._check_wanted = sweep, tasks, check_wanted
        self._arrivals, self._turns = threading.Semaphore(0), threading.Condition()
        self._open, self._over = threading.Event(), threading.Event()
        self._inside = self._through = 0
        self._opened_at = 0.0
        self._unreachable: tuple[float, Exception] | None = None

    def gather(self) -> None:
        """Waits for the tasks, but not for one that Prefect holds back."""
        deadline = time.monotonic() + _GATHER_SECONDS
        for _ in range(self._tasks):
            self._arrivals.acquire(timeout=max(0, deadline - time.monotonic()))

    def open(self) -> None:
        self._opened_at = time.monotonic()
        self._open.set()

    def run(self, splits: range) -> None:
        """A task may come again after a fault. The last one through ends the sweep."""
        came = time.monotonic()
        self._arrivals.release()
        self._open.wait()
        try:
            if self._sweep.waiting[splits].any():
                with self._turn(came):
                    self._sweep.run(splits)
        finally:
            # A cluster that was closed under it is no fault of this task.
            self._check_wanted()
        with self._turns:
            self._through += 1
            if self._through == self._tasks:
                self._sweep.end()
                self._over.set()
        self._over.wait(max(0, self._opened_at + _LINGER_SECONDS - time.monotonic()))

    @contextmanager
    def _turn(self, came: float) -> Iterator[None]:
        with self._turns:
            # Spare tasks hide the round trip. A lone slot may be this process, where they would only queue.
            while self._inside >= 2 * self._runner(came).slots() - 1:
                self._turns.wait(_LOOK_UP_SECONDS)
            self._inside += 1
        try:
            yield
        finally:
            with self._turns:
                self._inside -= 1
                self._turns.notify()

    def _runner(self, came: float) -> Runner:
        """One failure to reach the cluster answers every task that was waiting, as it may take minutes."""
        self._check_wanted()
        if self._unreachable and self._unreachable[0] > came:
            raise self._unreachable[1]
        try:
            return self._sweep.executor.runner()
        except Exception as error:
            self._unreachable = time.monotonic(), error
            raise
