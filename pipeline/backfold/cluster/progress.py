"""Shows how far a sweep is, and the time left."""

import threading
import time
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

_LINE_SECONDS = 10


class Progress:
    """Shows nothing. One phase is open at a time; `advance` may come from any thread."""

    def begin(self, label: str, total: int, done: int) -> None:
        return

    def next_round(self, label: str, total: int, done: int) -> None:
        self.end()
        self.begin(label, total, done)

    def advance(self, fits: int) -> None:
        return

    def end(self) -> None:
        return


class Bar(Progress):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._bar: bars.Progress | None = None

    def begin(self, label: str, total: int, done: int) -> None:
        columns = (bars.BarColumn(), bars.MofNCompleteColumn(), "fits", bars.TimeRemainingColumn(), "left")
        self._bar = bars.Progress("{task.description}", *columns, console=self._console, transient=True)
        self._task = self._bar.add_task(label, total=total, completed=done)
        self._bar.start()

    def advance(self, fits: int) -> None:
        if self._bar:
            self._bar.advance(self._task, fits)

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


class Lines(Progress):
    """A line of text now and then, for logs."""

    def __init__(self, console: Console) -> None:
        self._console, self._lock = console, threading.Lock()

    def begin(self, label: str, total: int, done: int) -> None:
        self.next_round(label, total, done)
        self._shown, self._announced = self._began, True
        self._console.out(f"{label}: {total:,} fits, {done:,} reused", highlight=False)

    def next_round(self, label: str, total: int, done: int) -> None:
        """A race has many short rounds, so they get lines only as time passes."""
        self._label, self._total, self._done, self._reused = label, total, done, done
        self._began, self._announced = time.monotonic(), False

    def advance(self, fits: int) -> None:
        with self._lock:
            self._done += fits
            now = time.monotonic()
            if fits and (
                now - self._shown >= _LINE_SECONDS or (self._announced and self._done == self._total)
            ):
                self._shown = now
                left = (now - self._began) * (self._total - self._done) / (self._done - self._reused)
                line = f"{self._label}: {self._done:,}/{self._total:,} fits"
                self._console.out(f"{line}, {timedelta(seconds=round(left))} left", highlight=False)


def visible_progress() -> Progress:
    """On standard error, as suits where that leads."""
    console = Console(stderr=True)
    return Bar(console) if console.is_terminal else Lines(console)
