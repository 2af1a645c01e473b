"""Keeps a `SpecCluster` at a size. Its jobs are what run its workers: batch jobs, machines or processes.

Dask's own scaling keeps the place of many a job that has ended, stops busy jobs, and only logs a refusal.
"""

import asyncio
import logging
import math
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import dask
from dask.utils import parse_timedelta
from distributed.core import Status
from distributed.deploy.spec import ProcessInterface

from backfold.errors import ClusterLost
from backfold.study.secrets import hide_in_text

_RETRY_SECONDS = 30
_SQUEUE_SECONDS = 15
_MOST_FAILED_JOBS = 3
_SLURM_ENDS = "BOOT_FAIL,CANCELLED,COMPLETED,DEADLINE,FAILED,NODE_FAIL,OUT_OF_MEMORY,PREEMPTED,TIMEOUT"
_log = logging.getLogger(__name__)


class Jobs:
    """`resize` runs on the cluster's event loop."""

    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self._seen = WeakKeyDictionary[Any, float]()
        """When each job last had a worker."""
        self._patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        self._failed, self._refused_at, self._asked_at = 0, -math.inf, time.monotonic()
        kind = cluster.new_spec["cls"]
        if isinstance(kind, type) and issubclass(kind, ProcessInterface):
            cluster.new_spec["cls"] = type(kind.__name__, (_KeepsRefusal, kind), {})

    async def resize(self, wanted: int) -> str | None:
        """Why there are too few, if it is known. Raises `ClusterLost` if no worker is on its way."""
        cluster = self._cluster
        await self._drop_ended()
        await self._drop_spare(wanted)
        if self._size() < wanted and (not cluster.workers or _since(self._refused_at) > _RETRY_SECONDS):
            cluster.scale(wanted)
        await cluster
        refused = {key: job.refusal for key, job in cluster.workers.items() if getattr(job, "refusal", None)}
        if not refused:
            return None
        await cluster.scale_down(list(refused))
        self._refused_at, trouble = time.monotonic(), f"Cannot start a worker ({min(refused.values())})."
        if not cluster.workers:
            raise ClusterLost(f"{trouble} Check `cluster.params`.")
        return trouble

    def _size(self) -> int:
        return sum(map(_workers_in, self._cluster.workers.values()))

    def _workers_of(self, key: Any) -> set[str]:
        name = str(getattr(self._cluster.workers[key], "name", key))
        return {one for one in map(str, self._cluster.observed) if name in (one, one.rpartition("-")[0])}

    async def _drop_ended(self) -> None:
        ended, awaited = [], {}
        for key, job in self._cluster.workers.items():
            if self._workers_of(key):
                self._failed *= job in self._seen
                self._seen[job] = time.monotonic()
            elif job in self._seen:
                # A nanny may be restarting its worker.
                ended += [key] * (_since(self._seen[job]) > self._patience + 1)
            elif getattr(job, "cancel_command", None) == "scancel":
                awaited[job.job_id] = key
        states = {}
        if awaited and _since(self._asked_at) > _SQUEUE_SECONDS:
            self._asked_at, states = time.monotonic(), await _ended_in_slurm(list(awaited))
        if ended := ended + [awaited[job_id] for job_id in states]:
            await self._cluster.scale_down(ended)
        failed = [(job_id, state) for job_id, state in states.items() if state in ("FAILED", "COMPLETED")]
        self._failed += len(failed)
        if failed and self._failed >= _MOST_FAILED_JOBS and not self._cluster.observed:
            raise ClusterLost(
                f"{self._failed} Slurm jobs in a row ended before their workers connected. The output of job "
                f"{failed[-1][0]} says why: see slurm-{failed[-1][0]}.out, or `log_directory`."
            )

    async def _drop_spare(self, wanted: int) -> None:
        """Those that still queue go first, then idle ones. A busy one stays."""
        cluster, spare = self._cluster, self._size() - wanted
        if spare <= 0:
            return
        idle = set(map(str, await cluster.scheduler_comm.workers_to_close(attribute="name")))
        workers, dropped = {key: self._workers_of(key) for key in cluster.workers}, []
        for key in sorted(workers, key=lambda key: len(workers[key])):
            if workers[key] <= idle and (size := _workers_in(cluster.workers[key])) <= spare:
                dropped.append(key)
                spare -= size
        if names := [name for key in dropped for name in workers[key]]:
            await cluster.scheduler_comm.retire_workers(names=names, close_workers=True)
        await cluster.scale_down(dropped)


class _KeepsRefusal(ProcessInterface):
    """A cluster cannot be closed while it has a job that failed to start."""

    refusal: str | None = None

    async def start(self) -> None:
        try:
            await super().start()
        except Exception as error:
            # dask-jobqueue ends its message with what the queue's command said.
            said = str(error).rpartition("\nstderr:\n")[2].strip() or str(error) or type(error).__name__
            self.refusal, self.status = hide_in_text("; ".join(said.splitlines())), Status.running

    async def close(self) -> None:
        try:
            with suppress(ProcessLookupError):
                await super().close()
        except Exception as error:
            if not self.refusal:
                _log.warning("Cannot stop a worker (%s). Stop it yourself.", hide_in_text(str(error)))
        self.status = Status.closed


def _workers_in(job: Any) -> int:
    return getattr(job, "worker_processes", 1)


def _since(moment: float) -> float:
    return time.monotonic() - moment


async def _ended_in_slurm(job_ids: list[str]) -> dict[str, str]:
    """Dask never hears of a job that ends before its worker connects. If `squeue` fails, none has ended."""
    options = ("--noheader", "--format=%i %T", f"--states={_SLURM_ENDS}", f"--jobs={','.join(job_ids)}")
    try:
        squeue = await asyncio.create_subprocess_exec(
            "squeue", *options, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.DEVNULL
        )
    except OSError:
        return {}
    rows = (line.partition(" ") for line in (await squeue.communicate())[0].decode().splitlines())
    return {job_id: state for job_id, _, state in rows if job_id in job_ids}
