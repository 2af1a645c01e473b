"""Worker processes on this machine, reachable on loopback only."""

import os
import sys
from importlib import import_module
from typing import Any

from dask.system import CPU_COUNT

from backfold.cluster.failures import WorkerFailure
from backfold.cluster.host import local_host
from backfold.cluster.runners.dask_runner import DaskRunner
from backfold.cluster.runners.launching import dask_config
from backfold.cluster.runners.local_cluster import launch_local
from backfold.errors import BackfoldError


class LocalRunner(DaskRunner):
    """Fits run in the workers themselves until one dies, and from then on in sandboxes."""

    _sandboxed = False

    def _connect(self) -> None:
        self._exits.callback((host := local_host()).close)
        self._folder, workers = host.folder, self._study.cluster.workers or CPU_COUNT
        process = (dict(os.environ), sys.path, os.getcwd())
        host.request(launch_local, dask_config(), str(host.folder), workers, *process)
        # Both take about as long as the launch.
        import_module("distributed")
        self._supply()
        self._supplied = True
        self._open_client(host.reply())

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
