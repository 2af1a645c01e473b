"""Worker processes on this machine, reachable on loopback only."""

import logging
import multiprocessing.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
import distributed
import psutil
from dask.system import CPU_COUNT

from backfold.cluster import forkserver
from backfold.cluster.failures import WorkerFailure
from backfold.cluster.runners.dask_runner import DaskRunner, quiet
from backfold.errors import BackfoldError

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
_SETTINGS: dict[str, Any] = {
    "distributed.worker.multiprocessing-method": forkserver.METHOD,
    # The nanny would leave these in our own environment.
    "distributed.nanny.pre-spawn-environ": {},
    # A fit that holds the GIL silences its worker, and the nanny notices a real death anyway.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "500ms",
}
_LEFT_BY_NANNIES = ("PYTHONHASHSEED", "__DASK_PARENT_PID", "DASK_PARENT")
_JANITOR = """
import shutil, sys
killed = not sys.stdin.readline()
for folder in sys.argv[1 : 2 + killed]:
    shutil.rmtree(folder, ignore_errors=True)
"""


class LocalRunner(DaskRunner):
    """Fits run in the workers themselves until one dies, and from then on in sandboxes."""

    _wary = False

    def _connect(self) -> None:
        self._folder = self._exits.enter_context(_scratch())
        self._exits.enter_context(_settings())
        with dask.config.set({"temporary-directory": str(self._folder)}):
            cluster = distributed.LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                # Dask would try a deadly batch on three more workers before telling us.
                scheduler_kwargs={"dashboard": False, "allowed_failures": 0},
                local_directory=str(self._folder),
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                env={**os.environ, **forkserver.ONE_THREAD},
                **LOOPBACK,
            )
        self._exits.callback(_close, cluster)
        self._open_client(cluster)
        cluster.scale(self._study.cluster.workers or CPU_COUNT)
        try:
            cluster.sync(_started, cluster)
        except Exception as error:
            raise BackfoldError(f"Cannot start the worker processes: {error.__cause__ or error}") from error

    def _supply(self) -> None:
        try:
            self._payload.write(self._folder)
        except OSError as error:
            raise BackfoldError(
                f"Cannot write the workers' copy of the data in {self._folder.parent}: {error.strerror}. "
                "Free some space, or set TMPDIR to another folder."
            ) from error

    async def _call(self, call: bytes) -> Any:
        timeout = self._study.cluster.fit_timeout
        if self._wary or timeout:
            return await self._task("call_locally", str(self._folder), call, timeout)
        answer = await self._task("call_directly", str(self._folder), call)
        self._wary |= isinstance(answer, WorkerFailure)
        return answer


@forkserver.shared
@contextmanager
def _settings() -> Iterator[None]:
    unset = [name for name in _LEFT_BY_NANNIES if name not in os.environ]
    try:
        with dask.config.set(_SETTINGS), forkserver.main_not_rerun(), quiet("distributed")():
            yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


async def _started(cluster: Any) -> None:
    await cluster


def _close(cluster: Any) -> None:
    try:
        cluster.sync(_kill_workers, cluster)
    finally:
        cluster.close()


async def _kill_workers(cluster: Any) -> None:
    """They hold nothing of value, and asking would wait for their fits."""
    for nanny in list(cluster._created):
        if nanny.status == distributed.Status.running:
            nanny.close_gracefully()
        with suppress(psutil.Error):
            if nanny.pid:
                worker = psutil.Process(nanny.pid)
                for process in (worker, *worker.children(recursive=True)):
                    with suppress(psutil.Error):
                        process.kill()


@contextmanager
def _scratch() -> Iterator[Path]:
    """A private folder. Another process deletes it, so that it goes even if this one is killed."""
    folder = tempfile.mkdtemp(prefix="backfold-")
    # The second folder, with the fork server's socket, is deleted by any exit that is not a killing.
    command = [sys.executable, "-I", "-S", "-c", _JANITOR, folder, multiprocessing.util.get_temp_dir()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as janitor:
        try:
            yield Path(folder)
        finally:
            # A line, since a fork of this process may hold the pipe open.
            janitor.communicate(b"\n")
