"""Gets a run's data to each remote worker that takes a call, and keeps calls from those it does not fit."""

import asyncio
import logging
import math
import pickle
import time
import uuid
from collections.abc import Callable, Coroutine
from typing import Any

from backfold.cluster.failures import WORKER_LOST, WorkerFailure
from backfold.cluster.payloads.remote_payload import Footprint, RemotePayload, Staged, StagingUnreadable
from backfold.cluster.payloads.versions import Versions
from backfold.cluster.runners.admission import MOST_DEATHS, Admission, RemoteWorker
from backfold.cluster.runners.dask_runner import POLL_SECONDS, DaskRunner, new_key
from backfold.cluster.worker_state import PayloadMissing
from backfold.errors import BackfoldError, InputError
from backfold.fitting.jobs import Context
from backfold.study.secrets import hide_in_text
from backfold.study.spec import StudySpec

STAGED_BYTES = 8 * 2**20
_DESCRIBE_SECONDS = 5
_LOAD_TRIES = 2
_FETCH_SECONDS, _FETCH_TRIES = 20.0, 2
_EMPTY_CALL = pickle.dumps((id, ()))
_GIVEN_UP = object()
_log = logging.getLogger(__name__)


class LoadingRunner(DaskRunner):
    """Loading is a task of its own, so that a worker's death during it is not blamed on a fit."""

    _versions: Versions

    def __init__(self, study: StudySpec, context: Context) -> None:
        super().__init__(study, context)
        self._admission = Admission()
        self._staged: Staged | None = None
        self._remote_payload: Any = None
        self._sent_bytes = 0
        self._payload_workers: list[str] | None = None
        """The only workers that may run the payload's task, if some must not."""
        self._loads: dict[RemoteWorker, asyncio.Task[None]] = {}
        self._looking, self._described = asyncio.Lock(), -math.inf

    def _use_client(self, client: Any) -> None:
        super()._use_client(client)
        # By the client's id, workers learn that the driver is gone.
        self._run = f"{uuid.uuid4().hex} {client.id}"

    def _supply(self) -> None:
        study, arrays = self._study, self._payload.arrays
        store = study.store if "://" in str(study.store) else None
        if (location := study.cluster.staging or store) and sum(one.nbytes for one in arrays) > STAGED_BYTES:
            try:
                self._staged = Staged.write(study.locate(location), arrays)
                self._exits.callback(_remove, self._staged)
            except Exception as error:
                self._do_without_staging(f"{type(error).__name__}: {error}")
        self._admission.footprint = Footprint.of(self._payload, self._staged is not None)
        self._exits.callback(self._client.loop.add_callback, self._stop_loading)

    def _stop_loading(self) -> None:
        for load in self._loads.values():
            load.cancel()

    def _do_without_staging(self, cause: str) -> None:
        _log.warning("Staging the data failed, so it goes through the scheduler. %s", hide_in_text(cause))
        self._staged = self._remote_payload = None
        self._admission.footprint = Footprint.of(self._payload, staged=False)

    async def _threads_by_worker(self) -> dict[str, int]:
        # One look at a time, or an older answer could replace a newer one.
        async with self._looking:
            changed = (await self._client.nthreads()).keys() != self._admission.workers.keys()
            if changed or time.monotonic() - self._described > _DESCRIBE_SECONDS:
                self._admission.update((await self._client.scheduler.identity())["workers"])
                self._described = time.monotonic()
        return {one: self._admission.workers[one].info["nthreads"] for one in self._admission.usable()}

    def _explain_no_worker(self) -> str:
        return f"{super()._explain_no_worker()} {self._admission.explain()}".rstrip()

    def _explain_lost_scheduler(self) -> str:
        large = self._sent_bytes > STAGED_BYTES
        return self._admission.explain_lost_scheduler(self._sent_bytes) if large else ""

    async def _result_of(self, future: Any) -> Any:
        """Dask tries for ever to fetch a result from a worker that is registered and cannot be reached."""
        # It ends when the future is released. Cancelling it would cancel the fetches that Dask joined to it.
        fetch, failures = asyncio.create_task(super()._result_of(future)), 0
        fetch.add_done_callback(lambda task: task.cancelled() or task.exception())
        while not (await asyncio.wait([fetch], timeout=_FETCH_SECONDS))[0]:
            unreachable = await self._unreachable_holders(future)
            failures = failures + 1 if unreachable else 0
            if failures == _FETCH_TRIES and not fetch.done():
                for address in unreachable:
                    self._admission.refuse_as_unreachable(address)
                # Its copy of the payload may be the only one.
                self._remote_payload = None
                return _GIVEN_UP
        return fetch.result()

    async def _unreachable_holders(self, future: Any) -> list[str]:
        """Of its result, and of the payload for as long as no worker has loaded that."""
        awaited = [future]
        if self._remote_payload is not None and not any(
            one.loaded for one in self._admission.workers.values()
        ):
            awaited.append(self._remote_payload)
        if not (holders := {one for own in (await self._client.who_has(awaited)).values() for one in own}):
            return []
        answers = await self._client.run(int, workers=list(holders), on_error="return")
        return [address for address, answer in answers.items() if isinstance(answer, OSError)]

    def _allowed(self) -> list[str] | None:
        """None for any worker, one that has yet to join too."""
        usable = self._admission.usable()
        return usable if len(usable) < len(self._admission.workers) else None

    async def _call(self, call: bytes) -> Any:
        args = ("call_remotely", self._run, call, self._study.cluster.fit_timeout)
        loaded, losses = None, 0
        while losses <= MOST_DEATHS:
            self._require_cluster()
            if failure := self._admission.failure():
                raise failure
            if (allowed := self._allowed()) == []:
                await asyncio.sleep(POLL_SECONDS)
                continue
            # The payload is no dependency of a call: Dask drops idle copies of one, and would send it again.
            if workers := allowed or loaded:
                answer = await self._task_among(workers, args, strictly=bool(allowed))
            else:
                answer = await self._task(*args)
            if isinstance(answer, PayloadMissing):
                await self._wait_for_load(answer.worker)
                loaded = [answer.worker] if answer.worker in self._admission.usable() else None
            elif answer is _GIVEN_UP:
                loaded, losses = None, losses + 1
            else:
                if isinstance(answer, bytes):
                    self._admission.answered()
                return answer
        return WORKER_LOST

    async def _task_among(self, workers: list[str], args: tuple[Any, ...], strictly: bool) -> Any:
        task = self._task(*args, workers=workers, allow_other_workers=not strictly)
        return await self._while(lambda: not set(workers).isdisjoint(self._admission.usable()), task)

    async def _while(self, possible: Callable[[], bool], work: Coroutine[Any, Any, Any]) -> Any:
        """Dask can keep a task waiting for ever for workers that are gone, even if it allows others."""
        task = asyncio.create_task(work)
        try:
            while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
                if self._closed or not possible():
                    return _GIVEN_UP
            return task.result()
        finally:
            task.cancel()

    async def _wait_for_load(self, address: str) -> None:
        if address not in self._admission.workers:
            await self._threads_by_worker()
        if address not in self._admission.usable():
            return
        worker = self._admission.workers[address]
        if worker not in self._loads:
            self._loads[worker] = asyncio.create_task(self._load(worker))
        load = self._loads[worker]
        await self._while(lambda: address in self._admission.usable(), asyncio.wait([load]))
        if load.done():
            load.result()

    async def _load(self, worker: RemoteWorker) -> None:
        worker.loaded, failures = False, 0
        try:
            while not (worker.loaded or self._closed) and self._admission.is_able(worker):
                worker.loading_since = time.monotonic()
                if (cause := await self._try_loading(worker)) and (failures := failures + 1) == _LOAD_TRIES:
                    worker.refusal = cause
        finally:
            worker.loading_since = math.inf
            del self._loads[worker]

    async def _try_loading(self, worker: RemoteWorker) -> str | None:
        """Returns the cause of a failure that may be this worker's alone, and may pass."""
        staged, payload = self._staged, self._payload_task(worker)
        task = self._task("call_remotely", self._run, _EMPTY_CALL, None, payload, workers=[worker.address])
        try:
            answer = await self._while(lambda: self._admission.is_able(worker) and self._has(payload), task)
            answer = pickle.loads(answer) if isinstance(answer, bytes) else answer
            if isinstance(answer, Exception):
                raise answer
        except StagingUnreadable as error:
            if staged is self._staged:
                self._do_without_staging(str(error))
            return None
        except MemoryError:
            return self._admission.explain_deaths()
        except InputError:
            raise
        except BackfoldError as error:
            if not isinstance(error.__cause__, OSError):
                return str(error)
            self._admission.refuse_for_disk(worker, error.__cause__)
            return None
        if payload.status == "error":
            # Dask gives up on a task only after several workers have died of it.
            self._admission.count_deaths(worker.loading_since, MOST_DEATHS)
        elif isinstance(answer, WorkerFailure):
            return self._admission.explain_deaths()
        elif answer is not _GIVEN_UP:
            self._admission.accept(worker)
        return None

    def _has(self, payload: Any) -> bool:
        """Whether this task can still give the payload."""
        only = self._payload_workers
        stranded = only is not None and self._admission.workers.keys().isdisjoint(only)
        return payload is self._remote_payload and not stranded

    def _payload_task(self, first: RemoteWorker) -> Any:
        """A task and not scattered data, which would die with its worker."""
        payload = self._remote_payload
        if payload is None or payload.status in ("error", "cancelled") or not self._has(payload):
            arrays = self._staged or [array.tobytes() for array in self._payload.arrays]
            content = pickle.dumps(RemotePayload(self._versions, self._payload.head.content, arrays))
            self._sent_bytes = len(content)
            only = self._payload_workers = None if self._allowed() is None else [first.address]
            self._remote_payload = self._client_submit(bytes, content, key=new_key("payload"), workers=only)
        return self._remote_payload


def _remove(staged: Staged) -> None:
    try:
        staged.remove()
    except Exception as error:
        _log.warning("Cannot delete the staged data %s: %s", staged.name, type(error).__name__)
