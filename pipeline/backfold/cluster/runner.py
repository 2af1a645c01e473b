"""Where functions of a run's context are called."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from backfold.fitting.batch import Context
from backfold.study.spec import StudySpec


class Runner(Protocol):
    def start(self) -> None:
        """Returns once workers are ready. Safe to call again, and from any thread."""

    def slots(self) -> int:
        """How many calls can run at once, now."""

    def submit(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls function(context, *args). The future has `add_done_callback`, `result` and `cancel`."""

    def close(self) -> None: ...


class InProcess:
    """Runs each call at once in the caller, for notebooks, debugging and simulations."""

    def __init__(self, context: Context) -> None:
        self._context, self._lock = context, threading.Lock()

    def start(self) -> None:
        return

    def slots(self) -> int:
        return 1

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            future.set_result(function(self._context, *args))
        return future

    def close(self) -> None:
        return


def make_runner(study: StudySpec, context: Context) -> Runner:
    """A runner that has started nothing yet."""
    if study.cluster.workers == 0:
        return InProcess(context)
    from backfold.cluster.dask_runner import DaskRunner

    return DaskRunner(study, context)
