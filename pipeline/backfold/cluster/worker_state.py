"""What a Dask worker keeps for a run, and the tasks that it executes."""

import pickle
import shutil
import tempfile
import threading
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from distributed import get_worker

from backfold.cluster.failures import WorkerFailure
from backfold.cluster.forkserver import end_with_parent
from backfold.cluster.payloads.payload import open_context
from backfold.cluster.sandbox import Sandbox, perform
from backfold.errors import BackfoldError

# A driver that was killed never says goodbye. One that is only slow sends its shipment again.
_ABANDONED_SECONDS = 900
_sites: dict[str, "WorkerState"] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Unsupplied:
    """The answer of a worker that has yet to get the run's shipment."""

    worker: str


class WorkerState:
    """A parcel's folder, and a sandbox on it for each thread that has needed one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sandboxes: dict[int, Sandbox] = {}
        self._busy: set[int] = set()
        self._used, self._closed = time.monotonic(), threading.Event()

    def call(self, call: bytes, timeout: float | None) -> bytes | WorkerFailure:
        self._busy.add(thread := threading.get_ident())
        try:
            if thread not in self._sandboxes:
                self._sandboxes[thread] = self._new_sandbox()
            if self._closed.is_set():
                self._sandboxes[thread].close()
            answer = self._sandboxes[thread].call(call, timeout)
            if isinstance(answer, WorkerFailure):
                del self._sandboxes[thread]
            return answer
        finally:
            self._used = time.monotonic()
            self._busy.discard(thread)

    def _new_sandbox(self) -> Sandbox:
        try:
            return Sandbox(self._folder)
        except (BackfoldError, OSError, EOFError):
            # Once may be a stray signal.
            return Sandbox(self._folder)

    def wait_until_abandoned(self) -> None:
        while not self._closed.wait(_ABANDONED_SECONDS / 10):
            if not self._busy and time.monotonic() - self._used > _ABANDONED_SECONDS:
                return

    def close(self) -> None:
        self._closed.set()
        for sandbox in list(self._sandboxes.values()):
            sandbox.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def call_directly(folder: str, call: bytes) -> bytes | WorkerFailure:
    """On a local worker, in its own process: the quickest way, while nothing has gone wrong."""
    context = _local_context(folder)
    try:
        return perform(context, call)
    except BaseException as error:
        return WorkerFailure(type(error).__name__)


def call_locally(folder: str, call: bytes, timeout: float | None) -> bytes | WorkerFailure:
    return _local_site(folder).call(call, timeout)


def call_remotely(
    run: str, call: bytes, timeout: float | None, payload: bytes | None = None
) -> bytes | WorkerFailure | Unsupplied:
    """Always in a sandbox: the worker may have no nanny, many threads, and other people's work."""
    worker = get_worker()
    with _lock:
        if run not in _sites:
            if payload is None:
                return Unsupplied(worker.address)
            _sites[run] = _unpack(payload, worker.local_directory)
            threading.Thread(target=_forget_later, args=(run, _sites[run]), daemon=True).start()
        site = _sites[run]
    return site.call(call, timeout)


def forget(run: str) -> None:
    """Stops the run's fits on this worker, and deletes its data."""
    if site := _sites.pop(run, None):
        site.close()


def _forget_later(run: str, site: WorkerState) -> None:
    site.wait_until_abandoned()
    forget(run)


def _unpack(payload: bytes, parent: str) -> WorkerState:
    folder = Path(tempfile.mkdtemp(prefix="backfold-", dir=parent))
    try:
        pickle.loads(payload).unpack(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return WorkerState(folder)


@cache
def _local_context(folder: str) -> Any:
    end_with_parent()
    return open_context(Path(folder))


@cache
def _local_site(folder: str) -> WorkerState:
    return WorkerState(Path(folder))
