"""Keeps a run going when the Prefect server is lost, and then ends the process without waiting for it."""

import contextvars
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from prefect.client.schemas.objects import FlowRun

from backfold.errors import BackfoldError
from backfold_flows.connecting import api_fault, impatient_client, is_no_connection_error
from backfold_flows.unreported import keep_ending

_WORKING_SECONDS, _WAITING_SECONDS = 3, 0.5
_PREFECT_LOGS = ("prefect", "APILogWorker", "EventsWorker")
_current: contextvars.ContextVar["ServerWatch"] = contextvars.ContextVar("server_watch")
_log = logging.getLogger(__name__)


class ServerWatch:
    """A context manager, whose thread checks the health of the server.

    Prefect retries each request for a minute, and each queued event in turn even at the interpreter's
    exit, and nothing cancels that. So if the server is lost while the process has nothing left to do but
    talk to it, `before_exit` is given the run's error and the process ends with the status that it returns.
    """

    def __init__(
        self, before_exit: Callable[[BaseException | None], int] | None = None, working: bool = False
    ) -> None:
        self.fault: str | None = None
        self._before_exit, self._lock, self._wake = before_exit, threading.Lock(), threading.Event()
        self._working, self._stopped, self._said = working, False, False
        self._error: BaseException | None = None
        self._keep_ending: Callable[[], None] | None = None
        self._consoles = [*logging.getLogger().handlers, *logging.getLogger("prefect._internal").handlers]
        self._raises = logging.raiseExceptions

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        # Prefect prints each batch of logs that it could not send, unless this is off.
        logging.raiseExceptions = False
        for handler in self._consoles:
            handler.addFilter(self._is_news)
        threading.Thread(target=contextvars.copy_context().run, args=[self._follow], daemon=True).start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, BackfoldError):
            # Prefect may have given up before the thread has noticed.
            with impatient_client() as client:
                self._note(api_fault(client))
        with self._lock:
            self._stopped = True
        logging.raiseExceptions = self._raises
        for handler in self._consoles:
            handler.removeFilter(self._is_news)
        _current.reset(self._token)

    @contextmanager
    def working(self, out: Path, run: FlowRun) -> Iterator[None]:
        """The process is not ended inside this block, so nothing in it may wait for the server."""
        with self._lock:
            self._working = True
        try:
            yield
        except BaseException as error:
            self._error = error
            raise
        finally:
            self._keep_ending = lambda: keep_ending(out, run.id, self._error)
            self.end_work()

    def end_work(self) -> None:
        self._working = False
        self._wake.set()

    def _follow(self) -> None:
        with impatient_client() as client:
            while True:
                self._wake.wait(_WORKING_SECONDS if self._working else _WAITING_SECONDS)
                self._wake.clear()
                if self._stopped:
                    return
                self._note(api_fault(client))

    def _note(self, fault: str | None) -> None:
        with self._lock:
            if self._stopped:
                return
            self.fault = fault
            if not fault:
                return
            if not (self._working or self._keep_ending):
                self._end(BackfoldError(f"{fault} Start it again, and repeat the command."))
            if not self._said:
                self._said = True
                _log.warning("%s The run does not need it to finish and be saved.", fault)
            if not self._working:
                self._end(self._error)

    def _end(self, error: BaseException | None) -> None:
        if self._before_exit is None:
            return
        status = 1
        try:
            if self._keep_ending:
                with suppress(OSError):
                    self._keep_ending()
            status = self._before_exit(error)
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)

    def _is_news(self, record: logging.LogRecord) -> bool:
        """Prefect would repeat the cause for every event."""
        return is_no_connection_error(record) and not (self.fault and record.name.startswith(_PREFECT_LOGS))


@contextmanager
def server_watch(run: FlowRun) -> Iterator[ServerWatch]:
    """The command line's, or a new one. It ends no process that belongs to a program of the user's."""
    if watch := _current.get(None):
        yield watch
    elif run.deployment_id:
        # Never left, since Prefect reports the run's state after the flow has returned.
        watch = ServerWatch(_deployment_exit_status, working=True).__enter__()
        try:
            yield watch
        finally:
            watch.end_work()
    else:
        with ServerWatch(working=True) as watch:
            yield watch


def _deployment_exit_status(error: BaseException | None) -> int:
    if isinstance(error, BackfoldError):
        _log.error("The run failed: %s", error)
    # Any other status would have the run marked as crashed, whatever its kept ending says.
    return 0
