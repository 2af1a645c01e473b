"""Runs calls on a `distributed` cluster, and notices when that is lost.

It imports `distributed` late, so that a local cluster can start meanwhile.
"""

import asyncio
import logging
import operator
import pickle
import pkgutil
import threading
import time
import uuid
import warnings
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError, Future
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import Any

import cloudpickle
import dask
from dask.task_spec import Task

from backfold.cluster.failures import WORKER_LOST
from backfold.cluster.payloads.payload import Payload
from backfold.cluster.runners.base import Runner
from backfold.errors import BackfoldError, ClusterLost
from backfold.fitting.jobs import Context
from backfold.study.spec import StudySpec

POLL_SECONDS = 0.5
SILENCE_SECONDS = 300
_SCHEDULER_LOST = "The connection to the Dask scheduler was lost."


class DaskRunner(Runner):
    """Each call is a coroutine on the client's event loop."""

    def __init__(self, study: StudySpec, context: Context) -> None:
        self._study, self._context = study, context
        self._exits, self._lock, self._closed = ExitStack(), threading.RLock(), False
        self._client: Any = None
        self._payload: Payload
        self._threads_each = 1
        self._tasks: set[Any] = set()
        """Dask's futures of the calls under way."""
        self._loss: str | None = None
        self._threads, self._supplied, self._running = 0, False, _SharedLock()
        self._heard = self._had_workers = time.monotonic()

    @abstractmethod
    def _connect(self) -> None:
        """Sets the client, by `_open_client`, and puts all that must be undone on the exit stack."""

    @abstractmethod
    def _supply(self) -> None:
        """Puts the payload where workers can get it."""

    @abstractmethod
    async def _call(self, call: bytes) -> Any:
        """The pickled result, or a `WorkerFailure`."""

    def start(self) -> None:
        with self._lock:
            self._payload = Payload.pack(self._context)
            self._require_cluster()
            self._connect()
            self._count_threads(self._ask(self._threads_by_worker))
            self._exits.callback(self._on_loop(self._watch()).cancel)

    def is_lost(self) -> bool:
        if self._client is not None and not (self._loss or self._closed):
            timeout = self._study.cluster.worker_timeout
            if self._client.status != "running" or time.monotonic() - self._heard > SILENCE_SECONDS:
                self._loss = _SCHEDULER_LOST
            elif self._heard - self._had_workers > timeout:
                self._loss = self._explain_no_worker()
        return self._loss is not None

    def _explain_no_worker(self) -> str:
        timeout = self._study.cluster.worker_timeout
        return f"The cluster has had no worker for {timeout:g} s (`cluster.worker_timeout`)."

    def _explain_lost_scheduler(self) -> str:
        return ""

    def slots(self) -> int:
        self._require_cluster()
        return max(1, self._threads)

    def submit(self, function: Callable[..., Any], *args: Any, alone: bool = False) -> Future[Any]:
        call = cloudpickle.dumps((function, args))
        with self._lock:
            self._require_cluster()
            if not self._supplied:
                self._supply()
                self._supplied = True
            return self._on_loop(self._answer(call, alone))

    def close(self) -> None:
        self.is_lost()  # Records a loss, which shortens the closing.
        self._closed = True
        with self._lock:
            self._exits.close()

    def _open_client(self, target: Any, **options: Any) -> None:
        import distributed

        # At Dask's own level, a lost connection is logged with a traceback before the run explains it.
        if (logger := logging.getLogger("distributed")).level == logging.INFO:
            logger.setLevel(logging.WARNING)
            self._exits.callback(logger.setLevel, logging.INFO)
        # Versions are checked later, and with a clearer message.
        with warnings.catch_warnings(action="ignore", category=distributed.versions.VersionMismatchWarning):
            self._use_client(distributed.Client(target, set_as_default=False, **options))
        self._exits.callback(self._close_client)

    def _use_client(self, client: Any) -> None:
        self._client = client
        self._heard = self._had_workers = time.monotonic()

    def _close_client(self) -> None:
        # A client that is trying to reconnect logs a traceback when it is told to stop.
        logger, silence = logging.getLogger("distributed.client"), lambda record: False
        logger.addFilter(silence)
        self._exits.callback(logger.removeFilter, silence)
        with suppress(OSError):
            self._client.close(timeout=5)

    def _on_loop(self, coroutine: Any) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    def _ask(self, question: Callable[[], Any]) -> Any:
        """Awaits a coroutine function that needs the scheduler, from another thread than the loop's."""
        try:
            return self._client.sync(question, callback_timeout=SILENCE_SECONDS)
        except OSError:
            self._loss = _SCHEDULER_LOST
            self._require_cluster()

    def _client_submit(self, *args: Any, **options: Any) -> Any:
        """Dask's warning of a large graph advises on how to call Dask, which is not up to the user."""
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self._client.submit(*args, **options)

    async def _task(self, name: str, *args: Any, **options: Any) -> Any:
        """Runs a function of `worker_state`. It goes by name, so that the scheduler needs no backfold."""
        from distributed import KilledWorker

        if self._closed:
            return WORKER_LOST
        function = Task(None, pkgutil.resolve_name, f"backfold.cluster.worker_state:{name}")
        future = self._client_submit(operator.call, function, *args, key=new_key("fits"), **options)
        self._tasks.add(future)
        try:
            return await self._result_of(future)
        except (KilledWorker, CancelledError):
            return WORKER_LOST
        except OSError as error:
            if future.status == "error":
                raise BackfoldError(f"A worker failed: {error}") from error
            raise
        finally:
            self._tasks.discard(future)
            future.release()

    async def _result_of(self, future: Any) -> Any:
        return await future

    async def _answer(self, call: bytes, alone: bool) -> Any:
        async with self._running.hold(alone):
            try:
                answer = await self._call(call)
            except OSError:
                self._loss = self._loss or _SCHEDULER_LOST
                self._require_cluster()
                raise
            except Exception:
                self._require_cluster()
                raise
        if not isinstance(answer, bytes):
            self._require_cluster()
            return answer
        if isinstance(result := pickle.loads(answer), Exception):
            raise result
        return result

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(OSError):
                self._count_threads(await self._threads_by_worker())

    async def _threads_by_worker(self) -> dict[str, int]:
        """Of the workers that can take calls."""
        return await self._client.nthreads()

    def _count_threads(self, by_worker: dict[str, int]) -> None:
        self._threads, self._heard = sum(by_worker.values()), time.monotonic()
        self._threads_each = max(by_worker.values(), default=self._threads_each)
        # An adaptive cluster has no workers while there is no work, and that is no fault.
        if self._threads or not self._running.holders:
            self._had_workers = self._heard

    def _require_cluster(self) -> None:
        if self.is_lost():
            gone = self._loss == _SCHEDULER_LOST or (self._client and self._client.status != "running")
            cause = f"{self._loss}{self._explain_lost_scheduler() if gone else ''}"
            raise ClusterLost(f"{cause} Run the study again: what was stored will be reused.")
        if self._closed:
            raise BackfoldError("The run's cluster has been closed.")


def new_key(kind: str) -> str:
    return f"backfold-{kind}-{uuid.uuid4().hex}"


class _SharedLock:
    """Lets calls run together, or one alone."""

    def __init__(self) -> None:
        self.holders = 0
        self._entry, self._empty = asyncio.Lock(), asyncio.Event()
        self._empty.set()

    @asynccontextmanager
    async def hold(self, alone: bool) -> AsyncIterator[None]:
        async with AsyncExitStack() as entry:
            await entry.enter_async_context(self._entry)
            # A call that runs alone keeps later ones out. Any other lets them in at once.
            await (self._empty.wait() if alone else entry.aclose())
            self.holders += 1
            self._empty.clear()
            try:
                yield
            finally:
                self.holders -= 1
                if not self.holders:
                    self._empty.set()
