"""Picks the runner that a study's `cluster` section asks for, or without one, the runner that pays."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from joblib import cpu_count

from backfold.cluster.runners.base import InProcess, Runner, import_dask
from backfold.errors import BackfoldError
from backfold.fitting.jobs import Context
from backfold.study.cluster import OfClient, Unspecified
from backfold.study.estimators import steps_of
from backfold.study.spec import StudySpec

# About what importing the libraries in a new process and starting a scheduler take.
START_SECONDS = 3.0
# Rows x features x ensembles or networks. One split of so many takes a second or more.
_MANY_VALUES = 3 * 10**6
_SLOW_LIBRARIES = ("sklearn.ensemble", "sklearn.neural_network", "lightgbm", "xgboost", "catboost")
_log = logging.getLogger(__name__)


def make_runner(study: StudySpec, context: Context) -> Runner:
    """A runner that has started no worker yet."""
    if study.cluster.workers == 0:
        return InProcess(context)
    return (AutoRunner if isinstance(study.cluster, Unspecified) else _on_workers)(study, context)


def _on_workers(study: StudySpec, context: Context) -> Runner:
    # A run that needs no worker is spared the import of `distributed`.
    import_dask("dask" if study.cluster.is_local else "distributed")
    if study.cluster.is_local:
        from backfold.cluster.runners.local import LocalRunner

        return LocalRunner(study, context)
    if study.cluster.launcher:
        from backfold.cluster.runners.launched import LaunchedRunner

        return LaunchedRunner(study, context)
    from backfold.cluster.runners.borrowed import ClientRunner
    from backfold.cluster.runners.remote import RemoteRunner

    return (ClientRunner if isinstance(study.cluster, OfClient) else RemoteRunner)(study, context)


def _is_clearly_long(context: Context) -> bool:
    models = (steps_of(context.estimators[family.members[0]])[-1] for family in context.families)
    slow = sum(type(model).__module__.startswith(_SLOW_LIBRARIES) for model in models)
    return slow * len(context.table) * len(context.table.features.names) >= _MANY_VALUES


class AutoRunner(Runner):
    """Fits in this process until the size or the measured cost shows that worker processes would pay."""

    def __init__(self, study: StudySpec, context: Context) -> None:
        self._study, self._context, self._here = study, context, InProcess(context)
        self._workers: Runner | None = None
        self._saving, self._spent = 1 - 1 / cpu_count(), 0.0
        self._lock, self._closed = threading.Lock(), False

    @property
    def cluster(self) -> Runner | None:
        return self._workers.cluster if self._workers else None

    def start(self) -> None:
        if self._saving and _is_clearly_long(self._context):
            self.expect(math.inf)
            # The executor times this call.
            self.waited = 0

    def slots(self) -> int:
        return (self._workers or self._here).slots()

    def expect(self, seconds: float) -> None:
        with self._lock:
            # Time already spent counts: it is the best sign of the later sweeps, which are not known yet.
            if self._workers or (self._spent + seconds) * self._saving < START_SECONDS:
                return
            began = time.perf_counter()
            try:
                self._workers = _on_workers(self._study, self._context)
                self._workers.start()
            except BackfoldError as error:
                if self._closed:
                    raise
                _log.warning("Fitting in this process. %s", error)
                if self._workers:
                    self._workers.close()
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
        self._closed = True
        if self._workers:
            self._workers.close()
