"""Launches the Dask cluster of this machine in a host."""

import logging
import os
import sys
from typing import Any

import dask

from backfold.cluster.host import ONE_THREAD, START_METHOD

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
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
_launched: list[Any] = []


def launch_local(
    config: Any, folder: str, workers: int, environ: dict[str, str], path: list[str], cwd: str
) -> str:
    """The scheduler's address. Workers get the driver's present environment, import path and directory."""
    import distributed

    sys.path[:] = path
    os.chdir(cwd)
    dask.config.update(dask.config.config, config)
    dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": folder})
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        env=environ | ONE_THREAD,
        **LOOPBACK,
    )
    # It is never closed: the host ends its processes, which is quicker.
    _launched.append(cluster)
    return cluster.scheduler_address
