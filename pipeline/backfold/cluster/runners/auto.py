"""Fits in this process until the measured cost shows that worker processes would pay."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from backfold.cluster.runners.base import InProcess, Runner
from backfold.errors import InputError
from backfold.fitting.batch import Context

# About what importing the libraries in a new process and starting a scheduler take.
START_SECONDS = 3.0
_log = logging.getLogger(__name__)


class AutoRunner(Runner):
    def __init__(self, context: Context, cores: int, make_workers: Callable[[], Runner]) -> None:
        self._here, self._make_workers = InProcess(context), make_workers
        self._workers: Runner | None = None
        self._saving, self._spent = 1 - 1 / cores, 0.0
        self._lock = threading.Lock()

    def slots(self) -> int:
        return (self._workers or self._here).slots()

    def expect(self, seconds: float) -> None:
        with self._lock:
            # Time already spent counts: it is the best sign of the later stages, which are not known yet.
            if self._workers or (self._spent + seconds) * self._saving < START_SECONDS:
                return
            began = time.perf_counter()
            self._workers = self._make_workers()
            try:
                self._workers.start()
            except InputError as error:
                _log.warning("Fitting in this process. %s", error)
                self._workers = self._here
            self.waited = time.perf_counter() - began

    def submit(self, function: Callable[..., Any], *args: Any, alone: bool = False) -> Future[Any]:
        with self._lock:
            if self._workers:
                return self._workers.submit(function, *args, alone=alone)
            began = time.perf_counter()
            future = self._here.submit(function, *args)
            self._spent += time.perf_counter() - began
            return future

    def close(self) -> None:
        if self._workers:
            self._workers.close()
