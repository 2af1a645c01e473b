"""Decides which remote workers can take a run's data, and says why the others cannot."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from backfold.cluster.failures import WorkersKeepDying
from backfold.cluster.payloads.remote_payload import Footprint
from backfold.errors import BackfoldError, ClusterLost, InputError

# Measured: a Dask worker that has imported the libraries which unpack the data.
_IDLE_WORKER_BYTES = 250 * 10**6
# At these shares of its memory limit, Dask spills a worker's data and restarts the worker.
_SPILL_SHARE, _RESTART_SHARE = 0.7, 0.95
MOST_DEATHS = 3
_MOST_FITTING_DEATHS = 5
# Measured, and rounded up: the copies that the scheduler holds of what passes through it.
_SCHEDULER_COPIES = 5
_SLOW_LOAD_SECONDS = 30
_FITTING_ADVICE = (
    "A fit may need more memory than their container or job allows, or more time than its wall time."
)
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class RemoteWorker:
    address: str
    info: Mapping[str, Any]
    """As the scheduler describes it."""
    refusal: str | None = None
    loading_since: float = math.inf
    loaded: bool = False
    loaded_at: float = math.inf

    @property
    def kind(self) -> tuple[str, int]:
        """What stays the same when it is restarted."""
        return self.info["host"], self.memory_limit

    @property
    def memory_limit(self) -> int:
        return self.info["memory_limit"] or 0


@dataclass
class _Deaths:
    """Of workers in a row. Those that were busy at once count as one: their host may have been lost."""

    count: int = 0
    first: float = math.inf
    last: float = -math.inf

    def add(self, busy_since: float, count: int) -> None:
        if busy_since >= self.last:
            self.count, self.last = self.count + count, time.monotonic()
            self.first = min(self.first, self.last)


class Admission:
    """For one thread."""

    def __init__(self) -> None:
        self.footprint = Footprint(0, 0, False)
        self.workers: dict[str, RemoteWorker] = {}
        self._deaths, self._deaths_of = _Deaths(), defaultdict[tuple[str, int], _Deaths](_Deaths)
        self._ever_loaded, self._said = False, set[str]()
        self._fitting_deaths, self._last_life = _Deaths(), 0.0
        """Since a call was last answered, and the seconds for which the latest of them had the data."""

    def update(self, infos: Mapping[str, Mapping[str, Any]]) -> None:
        """Takes all the workers that the scheduler has now."""
        for address in self.workers.keys() - infos.keys():
            if (worker := self.workers.pop(address)).loading_since < math.inf:
                self._deaths_of[worker.kind].add(worker.loading_since, 1)
                self.count_deaths(worker.loading_since, 1)
            elif worker.loaded:
                self._count_fitting_death(worker)
        for address, info in infos.items():
            if address in self.workers:
                self.workers[address].info = info
                continue
            self.workers[address] = worker = RemoteWorker(address, info)
            if self._all_die() or self._deaths_of[worker.kind].count >= MOST_DEATHS:
                worker.refusal = self.explain_deaths()
        if infos and all(info["status"] == "paused" for info in infos.values()):
            self._say(self.explain())

    def count_deaths(self, loading_since: float, count: int) -> None:
        if not self._deaths.count:
            self._say(f"A worker was lost while it loaded the data ({_size(self.footprint.data)}).")
        self._deaths.add(loading_since, count)

    def _count_fitting_death(self, worker: RemoteWorker) -> None:
        self._fitting_deaths.add(worker.loaded_at, 1)
        self._last_life = time.monotonic() - worker.loaded_at
        if self._fitting_deaths.count == 2:
            self._say(
                "Two workers in a row were lost before a fit had finished. "
                f"The run stops after {_MOST_FITTING_DEATHS}. {_FITTING_ADVICE}"
            )

    def answered(self) -> None:
        self._fitting_deaths = _Deaths()

    def accept(self, worker: RemoteWorker) -> None:
        worker.loaded = self._ever_loaded = True
        worker.loaded_at = time.monotonic()
        self._deaths, self._deaths_of[worker.kind] = _Deaths(), _Deaths()

    def refuse_for_disk(self, worker: RemoteWorker, error: OSError) -> None:
        worker.refusal = (
            f"A worker cannot write the data ({_size(self.footprint.data)}) in "
            f"{worker.info['local_directory']} on {worker.info['host']}: {error.strerror}. "
            "Free some space there, or give the worker another `--local-directory`."
        )

    def refuse_as_unreachable(self, address: str) -> None:
        if worker := self.workers.get(address):
            worker.refusal = (
                f"The scheduler cannot connect to the worker {address}, so its results cannot be fetched. "
                "Open that port to the scheduler, or correct the worker's `--host` or `--contact-address`."
            )

    def is_able(self, worker: RemoteWorker) -> bool:
        """Whether it is still there, and nothing says that the data does not fit it."""
        return self.workers.get(worker.address) is worker and not self._refusal(worker)

    def usable(self) -> list[str]:
        """The workers to send calls to. One that is slow to load is not waited for if another is ready."""
        able = [
            worker
            for worker in self.workers.values()
            if not self._refusal(worker) and worker.info["status"] != "paused"
        ]
        slow = time.monotonic() - _SLOW_LOAD_SECONDS if any(one.loaded for one in able) else -math.inf
        return [worker.address for worker in able if worker.loading_since > slow]

    def failure(self) -> BackfoldError | None:
        """The error that ends the run, if waiting for other workers is pointless. Otherwise it warns."""
        deaths = self._fitting_deaths
        # A worker that has outlived them all may yet finish a long fit.
        if deaths.count >= _MOST_FITTING_DEATHS and not any(
            one.loaded_at < deaths.first and not one.refusal for one in self.workers.values()
        ):
            return WorkersKeepDying(
                f"{deaths.count} workers in a row were lost before a fit had finished, the last after "
                f"{self._last_life:,.0f} s. {_FITTING_ADVICE} Raise that limit, and run the study again."
            )
        refusals = [self._refusal(worker) for worker in self.workers.values()]
        if all(refusals):
            if self._all_die():
                return ClusterLost(self.explain_deaths())
            if refusals and not self._ever_loaded:
                return InputError(self.explain())
        for refusal in filter(None, refusals):
            self._say(f"Not all workers are used. {refusal}")
        return None

    def explain(self) -> str:
        """Why no worker is usable, as far as that is known."""
        for worker in sorted(self.workers.values(), key=lambda one: -one.memory_limit):
            if refusal := self._refusal(worker):
                return refusal
            if worker.info["status"] == "paused":
                limit = _size(worker.memory_limit)
                return f"Dask has paused a worker near its memory limit of {limit}. {self._advice()}"
        return self.explain_deaths() if self._deaths.count else ""

    def _refusal(self, worker: RemoteWorker) -> str | None:
        if worker.refusal or worker.loaded or not 0 < worker.memory_limit * _RESTART_SHARE < self._peak():
            return worker.refusal
        return (
            f"A worker's memory limit of {_size(worker.memory_limit)} is too low for the data "
            f"({_size(self.footprint.data)}). {self._advice()}"
        )

    def _all_die(self) -> bool:
        return self._deaths.count >= MOST_DEATHS and not any(one.loaded for one in self.workers.values())

    def explain_deaths(self) -> str:
        return (
            f"Workers died while they loaded the data ({_size(self.footprint.data)}), perhaps at the "
            f"memory limit of their container or job. {self._advice()}"
        )

    def explain_lost_scheduler(self, sent: int) -> str:
        """For one that was lost after it was sent so many bytes. Nothing, if a worker ever got them."""
        if self._ever_loaded:
            return ""
        staging = "" if self.footprint.staged else ", or set `cluster.staging`, which goes round it"
        return (
            f" It was taking the data ({_size(sent)}), and may have run out of memory. "
            f"Give it {_size(_IDLE_WORKER_BYTES + _SCHEDULER_COPIES * sent)} or more{staging}."
        )

    def _peak(self) -> int:
        return _IDLE_WORKER_BYTES + self.footprint.memory

    def _advice(self) -> str:
        advice = f"Give each worker {_size(self._peak() / _SPILL_SHARE)} or more"
        if self.footprint.staged or self.footprint.memory < _IDLE_WORKER_BYTES / 2:
            return f"{advice}."
        return f"{advice}, or set `cluster.staging`, from which workers read the table a piece at a time."

    def _say(self, warning: str) -> None:
        if warning not in self._said:
            self._said.add(warning)
            _log.warning("%s", warning)


def _size(count: float) -> str:
    return f"{math.ceil(count / 1e6):,} MB"
