"""Runs calls on a `distributed` cluster, and notices when that is lost."""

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
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from typing import Any

import cloudpickle
import dask
import distributed
from dask.task_spec import Task

from backfold.cluster.failures import WORKER_LOST
from backfold.cluster.forkserver import Setting, shared
from backfold.cluster.payloads.payload import Payload
from backfold.cluster.runners.base import Runner
from backfold.errors import BackfoldError, ClusterLost
from backfold.fitting.batch import Context
from backfold.study.spec import StudySpec

_POLL_SECONDS = 0.5
_SILENCE_SECONDS = 300
_SCHEDULER_LOST = "The connection to the Dask scheduler was lost."


class DaskRunner(Runner):
    """Each call is a coroutine on the client's event loop."""

    def __init__(self, study: StudySpec, context: Context) -> None:
        self._study, self._context = study, context
        self._exits, self._lock, self._closed = ExitStack(), threading.RLock(), False
        self._client: Any = None
        self._payload: Payload
        self._threads_each = 1
        self._loss: str | None = None
        self._threads, self._supplied, self._turns = 0, False, _Turns()
        self._heard = self._staffed = time.monotonic()

    @abstractmethod
    def _connect(self) -> None:
        """Sets the client, by `_open_client`, and puts all that must be undone on the exit stack."""

    @abstractmethod
    def _supply(self) -> None:
        """Puts the parcel where workers can get it."""

    @abstractmethod
    async def _call(self, call: bytes) -> Any:
        """The pickled result, or a `Death`."""

    def start(self) -> None:
        with self._lock:
            self._payload = Payload.pack(self._context)
            self._require_cluster()
            self._connect()
            self._count_threads(self._client.nthreads())
            self._exits.callback(self._on_loop(self._watch()).cancel)

    def is_lost(self) -> bool:
        if self._client is not None and not (self._loss or self._closed):
            patience = self._study.cluster.worker_timeout
            if self._client.status != "running" or time.monotonic() - self._heard > _SILENCE_SECONDS:
                self._loss = _SCHEDULER_LOST
            elif self._heard - self._staffed > patience:
                self._loss = f"The cluster has had no worker for {patience:g} s (`cluster.worker_timeout`)."
        return self._loss is not None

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
        lost, self._closed = self.is_lost(), True
        with self._lock, _impatient() if lost else nullcontext():
            self._exits.close()

    def _open_client(self, target: Any, **options: Any) -> None:
        # Versions are checked later, and with a clearer message.
        with warnings.catch_warnings(action="ignore", category=distributed.versions.VersionMismatchWarning):
            client = distributed.Client(target, set_as_default=False, **options)
        self._heard = self._staffed = time.monotonic()
        self._client = client
        self._exits.callback(self._close_client)

    def _close_client(self) -> None:
        # A client that is trying to reconnect logs a traceback when it is told to stop.
        with suppress(OSError), _quiet_client():
            self._client.close(timeout=5)

    def _on_loop(self, coroutine: Any) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    async def _task(self, name: str, *args: Any, **options: Any) -> Any:
        """Runs a function of `site`. It goes by name, so that the scheduler needs no backfold."""
        function = Task(None, pkgutil.resolve_name, f"backfold.cluster.worker_state:{name}")
        future = self._client.submit(operator.call, function, *args, key=new_key("fits"), **options)
        try:
            return await future
        except (distributed.KilledWorker, CancelledError):
            return WORKER_LOST
        finally:
            future.release()

    async def _answer(self, call: bytes, alone: bool) -> Any:
        async with self._turns.take(alone):
            try:
                answer = await self._call(call)
            except OSError as error:
                if isinstance(error, distributed.comm.CommClosedError):
                    self._loss = _SCHEDULER_LOST
                self._require_cluster()
                raise BackfoldError(f"A worker failed: {error}") from error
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
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(OSError):
                self._count_threads(await self._client.scheduler.ncores())

    def _count_threads(self, by_worker: dict[str, int]) -> None:
        self._threads, self._heard = sum(by_worker.values()), time.monotonic()
        self._threads_each = max(by_worker.values(), default=self._threads_each)
        # An adaptive cluster has no workers while there is no work, and that is no fault.
        if self._threads or not self._turns.taken:
            self._staffed = self._heard

    def _require_cluster(self) -> None:
        if self.is_lost():
            raise ClusterLost(f"{self._loss} Run the study again: what was stored will be reused.")
        if self._closed:
            raise BackfoldError("The run's cluster has been closed.")


def quiet(name: str) -> Setting:
    """Silences one of Dask's loggers."""

    @contextmanager
    def silence() -> Iterator[None]:
        logger = logging.getLogger(name)
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)

    return shared(silence)


_quiet_client = quiet("distributed.client")
# Closing would otherwise spend half a minute on each call to a scheduler that is gone.
_impatient = shared(lambda: dask.config.set({"distributed.comm.timeouts.connect": "1s"}))


def new_key(kind: str) -> str:
    return f"backfold-{kind}-{uuid.uuid4().hex}"


class _Turns:
    """Lets calls run together, or one alone."""

    def __init__(self) -> None:
        self.taken = 0
        self._door, self._empty = asyncio.Lock(), asyncio.Event()
        self._empty.set()

    @asynccontextmanager
    async def take(self, alone: bool) -> AsyncIterator[None]:
        if alone:
            async with self._door:
                await self._empty.wait()
                self.taken += 1
                try:
                    yield
                finally:
                    self.taken -= 1
            return
        async with self._door:
            self.taken += 1
            self._empty.clear()
        try:
            yield
        finally:
            self.taken -= 1
            if not self.taken:
                self._empty.set()
