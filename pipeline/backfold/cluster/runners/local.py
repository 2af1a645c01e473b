"""Worker processes on this machine, which only this run can reach."""

import os
import sys
import threading
from typing import Any

import dask
from dask.system import CPU_COUNT

from backfold.cluster.exhaustion import explain_exhaustion
from backfold.cluster.failures import WorkerFailure
from backfold.cluster.host import LOCAL_CLUSTER, START_TIMEOUT, Host, local_host
from backfold.cluster.runners.base import import_dask
from backfold.cluster.runners.dask_runner import DaskRunner
from backfold.errors import BackfoldError, ClusterLost
from backfold.shadowing import libraries_first

_CLIENT_SETTINGS: dict[str, Any] = {
    "distributed.client.preload": [],
    "distributed.client.preload-argv": [],
    "distributed.admin.event-loop": "tornado",
}
_NOT_FOR_WORKERS = ("distributed", "scheduler", "pool")
_connecting = threading.Lock()


class LocalRunner(DaskRunner):
    """Fits run in the workers themselves until one dies, and from then on in sandboxes."""

    _sandboxed = False
    _host: Host | None = None

    def is_lost(self) -> bool:
        if self._host and not self._loss:
            self._loss = self._host.fault()
        return super().is_lost()

    def _connect(self) -> None:
        self._exits.callback((host := local_host()).close)
        self._folder, workers = host.folder, self._study.cluster.workers or CPU_COUNT
        config = {key: value for key, value in dask.config.config.items() if key not in _NOT_FOR_WORKERS}
        process = (dict(os.environ), libraries_first(list(map(str, sys.path))), os.getcwd())
        host.request(f"{LOCAL_CLUSTER}:launch_local", config, host.folder, workers, *process)
        # Both take about as long as the launch.
        import_dask("distributed")
        self._supply()
        self._supplied = True
        (address, security), self._host = host.reply(START_TIMEOUT), host
        try:
            with _connecting, dask.config.set(_CLIENT_SETTINGS):
                self._open_client(address, security=security, timeout=30, direct_to_workers=False)
        except OSError as error:
            cause = host.fault() or explain_exhaustion(error) or error
            raise ClusterLost(f"Cannot reach the worker processes. {cause}") from error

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
        if self._sandboxed or timeout:
            return await self._task("call_locally", str(self._folder), call, timeout)
        answer = await self._task("call_directly", str(self._folder), call)
        self._sandboxed |= isinstance(answer, WorkerFailure)
        return answer
