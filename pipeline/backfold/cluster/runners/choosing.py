"""Picks the runner that a study's `cluster` section asks for, or without one, the runner that pays."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib import cpu_count

from backfold.cluster.runners.base import InProcess, Runner
from backfold.errors import InputError
from backfold.fitting.jobs import Context
from backfold.study.cluster import Unspecified
from backfold.study.spec import StudySpec

# About what importing the libraries in a new process and starting a scheduler take.
START_SECONDS = 3.0
_log = logging.getLogger(__name__)


def make_runner(study: StudySpec, context: Context) -> Runner:
    """A runner that has started no worker yet."""
    if study.cluster.workers == 0:
        return InProcess(context)
    return (AutoRunner if isinstance(study.cluster, Unspecified) else _on_workers)(study, context)


def _on_workers(study: StudySpec, context: Context) -> Runner:
    # A run that needs no worker is spared the import of `distributed`.
    from backfold.cluster.runners import local, remote

    return (local.LocalRunner if study.cluster.is_local else remote.RemoteRunner)(study, context)


class AutoRunner(Runner):
    """Fits in this process until the measured cost shows that worker processes would pay."""

    def __init__(self, study: StudySpec, context: Context) -> None:
        self._study, self._context, self._here = study, context, InProcess(context)
        self._workers: Runner | None = None
        self._saving, self._spent = 1 - 1 / cpu_count(), 0.0
        self._lock = threading.Lock()

    def slots(self) -> int:
        return (self._workers or self._here).slots()

    def expect(self, seconds: float) -> None:
        with self._lock:
            # Time already spent counts: it is the best sign of the later sweeps, which are not known yet.
            if self._workers or (self._spent + seconds) * self._saving < START_SECONDS:
                return
            began = time.perf_counter()
            self._workers = _on_workers(self._study, self._context)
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
