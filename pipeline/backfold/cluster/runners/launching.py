"""What a host does with a study's cluster class: it launches it, scales it and closes it."""

import asyncio
import inspect
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import Any

import dask

from backfold.cluster.host import exits
from backfold.cluster.runners.launch_params import is_from, safe_params
from backfold.cluster.scratch import scratch_folder
from backfold.errors import BackfoldError, ClusterLost, InputError
from backfold.study.cluster import Cluster
from backfold.study.secrets import hide_in_text
from backfold.usercode.modules import import_object

_CLOSING_SECONDS = 300
_launched: list["_Launch"] = []
_log = logging.getLogger(__name__)


def dask_config() -> dict[str, Any]:
    """The caller's settings, for a host. Its choice of executor is no setting of a cluster."""
    return {key: value for key, value in dask.config.config.items() if key not in ("scheduler", "pool")}


def launch(config: Any, section: Cluster, folder: Path, maker: Any) -> tuple[str, Any]:
    """The scheduler's address, and the security that a client needs. `maker` is the class, or None."""
    dask.config.update(dask.config.config, config)
    dask.config.set({"distributed.scheduler.idle-timeout": f"{section.idle_timeout}s"})
    _launched.append(one := _Launch(section, maker or import_object(str(section.launcher), folder)))
    scratch = Path(exits.enter_context(scratch_folder()))
    exits.callback(one.close)
    one.start(folder, scratch)
    return one.cluster.scheduler_address, getattr(one.cluster, "security", None)


def restarts_its_scheduler() -> bool:
    """If so, a scheduler that ends when it is idle would only reset the clock of whoever ends the cluster."""
    return _launched[0].is_from("dask_kubernetes")


def stop_waiting() -> None:
    """Closing would otherwise spend half a minute on each call to a scheduler that is gone."""
    dask.config.set({"distributed.comm.timeouts.connect": "1s"})


def scale(section: Cluster) -> None:
    _launched[0].begin_scaling(section)


def resize(needed: int) -> str | None:
    """Returns at once, with any trouble since the last call. Raises `ClusterLost` if no worker will come."""
    return _launched[0].resize(needed)


class _Launch:
    def __init__(self, section: Cluster, maker: Any) -> None:
        self._section, self._maker, self.is_from = section, maker, partial(is_from, maker)
        self.cluster: Any = None
        self._queued_size = self._minimum = self._maximum = 0
        self._asked: int | None = None
        self._scale_to: Callable[[int], str | None] = lambda wanted: None
        self._resizing: Future[Any] | None = None

    def start(self, folder: Path, scratch: Path) -> None:
        section, driver = self._section, os.getppid()
        making = _in_thread(self._make, folder, scratch)
        deadline = time.monotonic() + section.worker_timeout
        while not wait([making], 0.1).done:
            if time.monotonic() > deadline or os.getppid() != driver:
                raise ClusterLost(
                    f"{section.launcher} had no scheduler after {section.worker_timeout:g} s "
                    "(`cluster.worker_timeout`). Check that its machine can pull the image, which takes a "
                    "login if that is private, and that this machine can reach the scheduler's port."
                )
        if error := making.exception():
            self.cluster = None
            if isinstance(error, BackfoldError):
                raise error
            cause = error.__cause__ or error
            kind = InputError if isinstance(cause, TypeError | ValueError) else BackfoldError
            raise kind(f"Cannot launch {section.launcher} ({cause}). Check `cluster.params`.") from error
        if not hasattr(self.cluster, "scheduler_address"):
            self.cluster = None
            raise InputError(
                f"{section.launcher} is no Dask cluster class, such as dask_jobqueue.SLURMCluster."
            )

    def _make(self, folder: Path, scratch: Path) -> None:
        maker: Any = self._maker
        params = safe_params(maker, self._section, folder, scratch)
        if self.is_from("dask_jobqueue") and "n_workers" in params:
            # Submitted by `resize`, which hears of a refusal.
            self._queued_size, params["n_workers"] = params["n_workers"], 0
        if not isinstance(maker, type):
            self.cluster = maker(**params)
            return
        # In two steps, so that a cluster whose constructor hangs can still be closed.
        self.cluster = self._maker.__new__(maker, **params)
        self.cluster.__init__(**params)

    def begin_scaling(self, section: Cluster) -> None:
        from backfold.cluster.runners.jobs import Jobs

        cluster, size = self.cluster, section.workers or 0
        if getattr(cluster, "new_spec", None):
            size = size or self._queued_size or len(cluster.plan)
            self._scale_to = partial(cluster.sync, Jobs(cluster).resize)
        elif section.adapt:
            self._scale_to = self._adapt_from
        elif size:
            # Kubernetes, Gateway and Coiled replace workers themselves.
            cluster.scale(size)
        adapt = section.adapt
        self._minimum, self._maximum = (adapt.minimum, adapt.maximum) if adapt else (size, size)

    def _adapt_from(self, wanted: int) -> None:
        """The service sees only the next few batches, so it is told the minimum. It retires idle workers."""
        if wanted != self._asked:
            self.cluster.adapt(minimum=wanted, maximum=self._maximum)
            self._asked = wanted

    def resize(self, needed: int) -> str | None:
        if (last := self._resizing) and not last.done():
            return None
        if isinstance(error := last and last.exception(), ClusterLost):
            raise error
        self._resizing = _in_thread(self._scale_to, min(max(needed, self._minimum), self._maximum))
        # A scheduler that is gone is the driver's to report.
        if last is None or (isinstance(error, OSError) and self._scale_to != self._adapt_from):
            return None
        return hide_in_text(f"Cannot scale the cluster ({error}).") if error else last.result()

    def close(self) -> None:
        from distributed import SpecCluster
        from distributed.core import Status

        if (cluster := self.cluster) is None:
            return
        if isinstance(cluster, SpecCluster) and cluster.status == Status.starting and cluster.loop:
            cluster.loop.add_callback(_stop_starting, cluster)
            # Otherwise it would leave the scheduler's machine running.
            cluster.status = Status.failed
        closing = _in_thread(cluster.close)
        if cause := closing.exception() if wait([closing], _CLOSING_SECONDS).done else "no answer":
            _log.warning(
                "Cannot close %s (%s). See whether its jobs or machines still run.",
                self._section.launcher,
                hide_in_text(str(cause) or type(cause).__name__),
            )


def _stop_starting(cluster: Any) -> None:
    """dask-cloudprovider's wait for a scheduler blocks the event loop for minutes at a time."""
    for task in asyncio.all_tasks():
        if (
            inspect.iscoroutine(call := task.get_coro())
            and inspect.getcoroutinelocals(call).get("self") is cluster
        ):
            task.cancel()


def _in_thread(function: Callable[..., Any], *args: Any) -> Future[Any]:
    """A pool's thread would keep the host from ending, if the call hangs."""
    future: Future[Any] = Future()

    def call() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future
