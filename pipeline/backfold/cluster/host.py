"""A subprocess that owns a cluster or sandboxes, so that starting them changes nothing in the caller.

The fork server, the environment, the signal handlers and `__main__` that they use are the host's.
"""

import atexit
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from backfold import private_apis
from backfold.cluster.signals import unwinding_on_sigterm
from backfold.errors import BackfoldError, InputError

START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
# Workers are killed, so the tracker is meant to free their semaphores, and need not say so.
_PYTHON = (sys.executable, "-P", "-W", "ignore:resource_tracker:UserWarning")
_warmed: list["Host"] = []
exits = ExitStack()
"""In a host, what it undoes before it ends."""


class Host:
    """If the caller is killed, it ends its processes and deletes `folder`. For one thread at a time."""

    def __init__(self, parent: str | None = None, fits: bool = True, preload: str = __name__) -> None:
        """With `fits`, the fits run in its own children. Their imports begin at once, as does `preload`."""
        self.folder, self._idle = Path(tempfile.mkdtemp(prefix="backfold-", dir=parent)), False
        path = f"import sys; sys.path[:] = {list(map(str, sys.path))!a}"
        arguments = (str(self.folder), fits, preload)
        self._process = subprocess.Popen(
            [*_PYTHON, "-c", f"{path}; from {__name__} import serve; serve{arguments!a}"],
            stdin=subprocess.PIPE,
            env=os.environ | (ONE_THREAD if fits else {}),
            # Ctrl-C reaches a whole process group, and the caller alone must act on it.
            start_new_session=True,
        )

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """function(*args) in the host."""
        self.request(function, *args)
        return self.reply()

    def request(self, function: Callable[..., Any], *args: Any) -> None:
        """Begins a call, whose `reply` must be taken before the next."""
        import cloudpickle

        self._idle = False
        try:
            self._send(cloudpickle.dumps((function, args)))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"`cluster.params` and Dask's settings must be picklable: {error}.") from error

    def reply(self) -> Any:
        reply = self.folder / "reply"
        while not reply.exists():
            if (status := self._process.poll()) is not None:
                raise BackfoldError(f"The process that starts the workers ended with status {status}.")
            time.sleep(0.005)
        self._idle, result = True, pickle.loads(reply.read_bytes())
        reply.unlink()
        if isinstance(result, BackfoldError):
            raise result
        return result

    def close(self) -> None:
        if not self._idle:
            self._process.terminate()
        # A message, since a fork of this process may hold the pipe open.
        self._send(b"")
        self._process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _send(self, request: bytes) -> None:
        if (pipe := self._process.stdin) and not pipe.closed:
            with suppress(BrokenPipeError):
                pickle.dump(request, pipe)
                pipe.flush()


def warm_up() -> None:
    """Starts the next local cluster's host now. For commands only: if unused, it stays until they exit."""
    _warmed.append(host := local_host())
    atexit.register(host.close)


def local_host() -> Host:
    return _warmed.pop() if _warmed else Host(preload="distributed")


def preloaded_context() -> Any:
    """Makes processes that have the heavy imports done. It claims the fork server, so not for a caller."""
    if START_METHOD == "forkserver":
        multiprocessing.set_forkserver_preload(["backfold.cluster.preload"])
        private_apis.start_fork_server()
    return multiprocessing.get_context(START_METHOD)


def serve(folder: str, fits: bool, preload: str) -> None:
    """The host's main function."""
    import psutil

    # The programs that a cluster class runs must not read the requests.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        with unwinding_on_sigterm(), exits, suppress(EOFError):
            if fits:
                preloaded_context()
            import_module(preload)
            while request := pickle.load(requests):
                (draft := Path(folder, "draft")).write_bytes(pickle.dumps(_answer(request)))
                draft.replace(Path(folder, "reply"))
    finally:
        # Asking workers to stop would wait for their fits. The resource tracker outlives this signal.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.terminate()
        for one in (private_apis.multiprocessing_folder(), folder):
            shutil.rmtree(one, ignore_errors=True)
        if fits:
            os._exit(0)


def _answer(request: bytes) -> Any:
    try:
        function, args = pickle.loads(request)
        return function(*args)
    except BackfoldError as error:
        return error
    except Exception as error:
        return BackfoldError(f"Cannot start the worker processes: {error.__cause__ or error}")
