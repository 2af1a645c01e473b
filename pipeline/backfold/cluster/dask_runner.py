"""Runs calls on a `distributed` cluster."""

import logging
import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT

from backfold.cluster import forkserver
from backfold.cluster.parcel import Parcel
from backfold.errors import BackfoldError
from backfold.fitting.batch import Context
from backfold.study.spec import StudySpec


class DaskRunner:
    def __init__(self, study: StudySpec, context: Context) -> None:
        self._study, self._context = study, context
        self._exits, self._lock = ExitStack(), threading.RLock()
        self._client: Any = None
        self._parcel: Any = None
        self._scratch: Path | None = None

    def start(self) -> None:
        with self._lock:
            if self._client is not None:
                return
            target = self._study.cluster.address
            if target is None:
                self._scratch = Path(
                    self._exits.enter_context(tempfile.TemporaryDirectory(prefix="backfold-"))
                )
                target = self._exits.enter_context(_local_cluster(self._study.cluster.workers, self._scratch))
            try:
                self._client = distributed.Client(target, set_as_default=False)
            except OSError as error:
                raise BackfoldError(f"Cannot reach the Dask scheduler: {error}") from error
            self._exits.callback(self._client.close)
            self._client.wait_for_workers(1)

    def slots(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, function: Callable[..., Any], *args: Any) -> Any:
        with self._lock:
            if self._parcel is None:
                # Through a task, not scattered: scattered data dies with its worker.
                parcel = Parcel.pack(self._context, self._scratch and self._scratch / "snapshot")
                self._parcel = self._client.submit(
                    _Call(_deliver, (parcel,)), key=f"snapshot-{uuid.uuid4().hex}"
                )
        key = f"{function.__name__}-{uuid.uuid4().hex}"
        return self._client.submit(_Call(_with_context, (function, args)), self._parcel, key=key)

    def close(self) -> None:
        with self._lock:
            self._client = self._parcel = None
            self._exits.close()


class _Call:
    """Hides arguments from Dask, which would walk through every one of them."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args

    def __call__(self, *inputs: Any) -> Any:
        return self.function(*self.args, *inputs)


def _deliver(parcel: Parcel) -> Parcel:
    return parcel


def _with_context(function: Callable[..., Any], args: tuple[Any, ...], parcel: Parcel) -> Any:
    return function(parcel.open(), *args)


@contextmanager
def _local_cluster(workers: int | None, scratch: Path) -> Iterator[Any]:
    environment = dict(os.environ)
    settings = {"distributed.worker.multiprocessing-method": forkserver.METHOD}
    try:
        with dask.config.set(settings), forkserver.main_not_rerun():
            forkserver.warm_up()
            with distributed.LocalCluster(
                n_workers=workers or CPU_COUNT,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                local_directory=str(scratch),
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            ) as cluster:
                yield cluster
    finally:
        # The nanny leaves its thread limits in our environment.
        for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
            os.environ.pop(name, None)
            if name in environment:
                os.environ[name] = environment[name]
