"""What a Dask worker keeps for a run, and the tasks that it executes."""

import pickle
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Client
from pathlib import Path

from distributed import Worker, get_worker

from backfold import private_apis
from backfold.cluster.failures import WORKER_LOST, WorkerFailure
from backfold.cluster.fit_process import prepare_process
from backfold.cluster.host import Host
from backfold.cluster.sandbox import SandboxPool, perform, serve_pool

# A driver may fail to end its run and keep its connection. One that is only slow sends its payload again.
_ABANDONED_SECONDS = 900
_POLL_SECONDS = 3
_states: dict[str, "WorkerState"] = {}
_lock = threading.Lock()
_local_pool = cache(SandboxPool)


@dataclass(frozen=True)
class PayloadMissing:
    """The answer of a worker that has yet to get the run's payload."""

    worker: str


class WorkerState:
    """A remote worker's process is not ours, so a host keeps the run's payload and sandboxes."""

    def __init__(self, run: str, payload: bytes, worker: Worker) -> None:
        """`run` is a unique name, a space, and the id of the driver's client."""
        self._run, self._host = run, Host(worker.local_directory)
        try:
            pickle.loads(payload).unpack(self._host.folder)
            self._address, self._key = self._host.call(serve_pool, self._host.folder)
        except BaseException:
            self._host.close()
            raise
        self._busy: set[int] = set()
        self._used, self._closed = time.monotonic(), threading.Event()
        threading.Thread(target=self._close_when_abandoned, args=(worker,), daemon=True).start()

    def call(self, call: bytes, timeout: float | None) -> bytes | WorkerFailure:
        self._busy.add(thread := threading.get_ident())
        try:
            with Client(self._address, authkey=self._key) as connection:
                connection.send((call, timeout))
                return connection.recv()
        except (EOFError, OSError):
            self.close()
            return WORKER_LOST
        finally:
            self._used = time.monotonic()
            self._busy.discard(thread)

    def _close_when_abandoned(self, worker: Worker) -> None:
        while not self._closed.wait(min(_POLL_SECONDS, _ABANDONED_SECONDS / 10)):
            # The scheduler may be lost, or the worker closing.
            with suppress(OSError, RuntimeError):
                if private_apis.client_has_left(worker, self._run.partition(" ")[2]):
                    self.close()
            if not self._busy and time.monotonic() - self._used > _ABANDONED_SECONDS:
                self.close()

    def close(self) -> None:
        with _lock:
            if not self._closed.is_set():
                self._closed.set()
                del _states[self._run]
                self._host.close()


def call_directly(folder: str, call: bytes) -> bytes | WorkerFailure:
    """On a local worker, in its own process, which is quickest while nothing has gone wrong."""
    context = prepare_process(Path(folder))
    try:
        return perform(context, call)
    except BaseException as error:
        return WorkerFailure(type(error).__name__)


def call_locally(folder: str, call: bytes, timeout: float | None) -> bytes | WorkerFailure:
    return _local_pool(Path(folder)).call(call, timeout)


def call_remotely(
    run: str, call: bytes, timeout: float | None, payload: bytes | None = None
) -> bytes | WorkerFailure | PayloadMissing:
    """Always in a sandbox: the worker may have no nanny, many threads, and other people's work."""
    worker = get_worker()
    with _lock:
        if run not in _states:
            if payload is None:
                return PayloadMissing(worker.address)
            _states[run] = WorkerState(run, payload, worker)
        state = _states[run]
    return state.call(call, timeout)


def forget(run: str) -> None:
    """Stops the run's fits on this worker, and deletes its data."""
    if state := _states.get(run):
        state.close()
