"""Shows a run's progress in Prefect as well as on the terminal."""

import contextvars
import logging
import threading
from typing import Self, cast
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from backfold.cluster.progress import Progress

_UPDATE_SECONDS = 5
_log = logging.getLogger(__name__)


class Stopped(BaseException):
    """Ends a task whose flow has ended. Like an interrupt, it is no fault to retry."""


class ArtifactProgress(Progress):
    """A context manager. A thread of its own talks to the API, so that no fit waits for it."""

    def __init__(self, terminal: Progress) -> None:
        self._terminal, self._lock, self._stopped = terminal, threading.Lock(), threading.Event()
        self._label, self._total, self._done = "Sweep", 0, 0
        self._artifact: UUID | None = None
        self._shown = ""
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=[self._follow], daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._stopped.set()

    def begin(self, label: str, total: int, done: int) -> None:
        with self._lock:
            self._label, self._total, self._done = label, total, done
        self._terminal.begin(label, total, done)

    def next_round(self, label: str, total: int, done: int) -> None:
        with self._lock:
            self._label, self._total, self._done = label, total, done
        self._terminal.next_round(label, total, done)

    def advance(self, fits: int) -> None:
        self.check_wanted()
        with self._lock:
            self._done += fits
        self._terminal.advance(fits)

    def end(self) -> None:
        self._terminal.end()

    def check_wanted(self) -> None:
        """A signal reaches only the main thread. The others learn of it here."""
        if self._stopped.is_set():
            raise Stopped

    def finish(self) -> None:
        """It waits for the server."""
        self.stop()
        self._thread.join()
        self._show(100, "All fits are done.")

    def _follow(self) -> None:
        while not self._stopped.wait(_UPDATE_SECONDS):
            with self._lock:
                label, total, done = self._label, self._total, self._done
            if total:
                self._show(100 * done / total, f"{label}: {done:,} of {total:,} fits")

    def _show(self, percent: float, text: str) -> None:
        try:
            if self._artifact is None:
                self._artifact = cast(UUID, create_progress_artifact(percent, description=text))
            elif text != self._shown:
                update_progress_artifact(self._artifact, percent, text)
            self._shown = text
        except Exception as error:
            _log.debug("Cannot show progress in Prefect: %s", type(error).__name__)
