"""Where functions of a run's context are called."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from typing import Any

from backfold.cluster.exhaustion import explain_environment
from backfold.errors import BackfoldError
from backfold.fitting.jobs import Context


def import_dask(name: str) -> None:
    """`dask` reads the user's configuration as it is imported, and `distributed` acts on it."""
    try:
        import_module(name)
    except Exception as error:
        cause = explain_environment(error)
        raise BackfoldError(
            cause or f"Cannot load Dask. Check its configuration: {' '.join(str(error).split())}"
        ) from error


class Runner(ABC):
    """Safe across threads. `close` may come at any moment, even during `start`."""

    waited = 0.0
    """Seconds that it has spent on starting workers since `start` returned."""

    def start(self) -> None:
        """Returns once workers are ready."""
        return

    @property
    def cluster(self) -> "Runner | None":
        """The runner that has the workers, or None while the fits run in this process."""
        return self

    def is_lost(self) -> bool:
        """Whether its cluster is gone for good."""
        return False

    def slots(self) -> int:
        """How many calls can run at once, now. Raises `ClusterLost` if none ever will."""
        return 1

    def expect(self, seconds: float) -> None:
        """Hears how much fitting is known to lie ahead."""
        return

    @abstractmethod
    def submit(self, function: Callable[..., Any], *args: Any, alone: bool = False) -> Future[Any]:
        """function(context, *args), or a `WorkerFailure`. With `alone`, no other call runs beside it."""

    def close(self) -> None:
        return


class InProcess(Runner):
    """Runs each call at once in the caller, for notebooks, debugging and simulations."""

    def __init__(self, context: Context) -> None:
        self._context, self._lock = context, threading.Lock()

    @property
    def cluster(self) -> None:
        return None

    def submit(self, function: Callable[..., Any], *args: Any, alone: bool = False) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            future.set_result(function(self._context, *args))
        return future
