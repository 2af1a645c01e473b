"""Launches the Dask cluster of this machine in a host."""

import logging
import multiprocessing
import os
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
import distributed

from backfold import private_apis
from backfold.cluster.credentials import private_params
from backfold.cluster.exhaustion import explain_exhaustion
from backfold.cluster.host import FAULT, ONE_THREAD, START_METHOD, START_TIMEOUT
from backfold.errors import BackfoldError

_LOCAL_SETTINGS: dict[str, Any] = {
    "distributed.worker.multiprocessing-method": START_METHOD,
    # Its setting for malloc would undo `reuse_freed_memory` in sandboxes.
    "distributed.nanny.pre-spawn-environ": {},
    # Dask would try a batch that kills its worker on three more before telling us.
    "distributed.scheduler.allowed-failures": 0,
    # A fit that holds the GIL silences its worker, and the nanny notices a real failure anyway.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    # So long may a batch wait behind another while a worker idles.
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "500ms",
}
# A nanny's two queues take three each.
_SEMAPHORES_EACH = 6


class _Faults(logging.Handler):
    """Dask only logs that a worker cannot be started or a connection accepted, and then waits for ever."""

    def __init__(self, outcomes: queue.SimpleQueue[Any], file: Path) -> None:
        super().__init__(logging.ERROR)
        self._outcomes, self._file = outcomes, file

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := record.exc_info[1]):
            self.report(error)

    def report(self, error: BaseException | None) -> None:
        if self._outcomes.empty():
            self._outcomes.put(error)
        if (cause := explain_exhaustion(error)) and not self._file.exists():
            with suppress(OSError):
                self._file.write_text(cause, "utf-8")


_launched: list[Any] = []


def launch_local(
    config: Any, folder: Path, workers: int, environ: dict[str, str], path: list[str], cwd: str
) -> tuple[str, distributed.Security]:
    """The scheduler's address and keys. Workers get the driver's environment, import path and directory."""
    sys.path[:] = path
    os.chdir(cwd)
    dask.config.update(dask.config.config, config)
    # The user's settings are meant for other clusters. Here they could open a port, or stop the workers.
    dask.config.config["distributed"] = private_apis.dask_defaults()["distributed"]
    dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": str(folder)})
    _require_semaphores(workers * _SEMAPHORES_EACH)
    params, outcomes = private_params(folder), queue.SimpleQueue[Any]()
    faults = _Faults(outcomes, folder / FAULT)
    for name in ("", "distributed", "tornado", "tornado.application"):
        logging.getLogger(name).handlers = [faults]
    threading.excepthook = lambda failure: faults.report(failure.exc_value)

    def launch() -> None:
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            env=environ | ONE_THREAD,
            **params,
        )
        # It is never closed: the host ends its processes, which is quicker.
        _launched.append(cluster)
        outcomes.put(cluster.scheduler_address)

    threading.Thread(target=launch, daemon=True).start()
    outcome = outcomes.get(timeout=2 * START_TIMEOUT)
    if isinstance(outcome, EOFError | ConnectionError) and not explain_exhaustion(outcome):
        raise BackfoldError(
            "A worker process could not be made, or ended at once. Check the limits on processes "
            "(`ulimit -u`) and memory, or use fewer workers."
        )
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome, params["security"]


def _require_semaphores(count: int) -> None:
    """The system's error would not say which disk is full."""
    try:
        _ = [multiprocessing.get_context(START_METHOD).Lock() for _ in range(count)]
    except OSError as error:
        raise BackfoldError(
            f"Worker processes need shared memory (/dev/shm on Linux), and get none: {error.strerror}. "
            "Free or enlarge it, or fit in this process with `workers: 0`."
        ) from error
