"""Lets the split tasks into the sweep together."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from backfold.stages.sweep import Sweep

_GATHER_SECONDS, _LINGER_SECONDS = 10, 3


class Gate:
    """Starting or ending a task takes the driver tens of milliseconds, in which it could feed no worker.

    So the sweep begins once its tasks are running, and in a short sweep none ends before the last score.
    """

    def __init__(self, sweep: Sweep, tasks: int) -> None:
        self.sweep, self._tasks, self._through = sweep, tasks, 0
        self._arrivals, self._lock = threading.Semaphore(0), threading.Lock()
        self._open, self._over = threading.Event(), threading.Event()
        self._opened_at = 0.0
        # Without workers each task would queue a batch for this process, and an interrupt wait for them all.
        self._turns = threading.Semaphore(1 if sweep.engine.plan.study.cluster.workers == 0 else tasks)

    def gather(self) -> None:
        """Waits for the tasks, but not for one that Prefect holds back."""
        deadline = time.monotonic() + _GATHER_SECONDS
        for _ in range(self._tasks):
            self._arrivals.acquire(timeout=max(0, deadline - time.monotonic()))

    def open(self) -> None:
        self._opened_at = time.monotonic()
        self._open.set()

    @contextmanager
    def passage(self) -> Iterator[None]:
        """A task may come again after a fault. The last one through ends the sweep."""
        self._arrivals.release()
        self._open.wait()
        with self._turns:
            yield
        with self._lock:
            self._through += 1
            if self._through == self._tasks:
                self.sweep.end()
                self._over.set()
        self._over.wait(max(0, self._opened_at + _LINGER_SECONDS - time.monotonic()))
