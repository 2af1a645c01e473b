"""A subprocess that owns a cluster or sandboxes, so that starting them changes nothing in the caller.

The fork server, the environment, the signal handlers and `__main__` that they use are the host's.
"""

import atexit
import math
import multiprocessing
import os
import pickle
import pkgutil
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
from backfold.cluster import scratch
from backfold.cluster.exhaustion import explain_environment
from backfold.cluster.signals import unwinding_on_sigterm
from backfold.cluster.streams import guard_streams
from backfold.errors import BackfoldError, InputError
from backfold.shadowing import libraries_first

# On macOS, a fork can crash once the system's frameworks are loaded.
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
ONE_THREAD["VECLIB_MAXIMUM_THREADS"] = "1"
LOCAL_CLUSTER = "backfold.cluster.runners.local_cluster"
FAULT = "fault"
START_TIMEOUT = 300
_CLOSE_TIMEOUT = 30
_CANNOT_REPLY = 74
# A Unix socket's path has at most 103 bytes on macOS, of which multiprocessing takes up to 32.
_LONGEST_SOCKET_PARENT = 70
_OPEN_FILES = 8192
# Workers are killed, so the tracker is meant to free their semaphores, and need not say so.
_QUIET = ["-W", "ignore:resource_tracker:UserWarning"]
# joblib warns of missing shared memory, which the launch reports.
_QUIET += ["-W", "ignore:[Errno:UserWarning"]
_PYTHON = (sys.executable, "-P", *_QUIET)
_warmed: list["Host"] = []
exits = ExitStack()
"""In a host, what it undoes before it ends."""


class Host:
    """If the caller is killed, it ends its processes and deletes `folder`. For one thread at a time."""

    def __init__(self, parent: str | None = None, fits: bool = True, preload: str = __name__) -> None:
        """With `fits`, the fits run in its own children. Their imports begin at once, as does `preload`."""
        self._idle, self._fits = False, fits
        path = f"import sys; sys.path[:] = {libraries_first(list(map(str, sys.path)))!a}"
        try:
            with ExitStack() as undo:
                self.folder = scratch.new_folder(parent)
                undo.callback(self.folder.rmdir)
                self._owner = self.folder.stat().st_uid
                arguments = (str(self.folder), fits, preload)
                self._process = subprocess.Popen(
                    [*_PYTHON, "-c", f"{path}; from {__name__} import serve; serve{arguments!a}"],
                    stdin=subprocess.PIPE,
                    env=os.environ | (ONE_THREAD if fits else {}),
                    # Ctrl-C reaches a whole process group, and the caller alone must act on it.
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
                undo.pop_all()
        except OSError as error:
            raise _cannot_start(error) from error

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """function(*args) in the host."""
        self.request(function, *args)
        return self.reply()

    def request(self, function: Callable[..., Any] | str, *args: Any) -> None:
        """Begins a call, whose `reply` must be taken before the next. A `module:name` spares us an import."""
        import cloudpickle

        self._idle = False
        try:
            self._send(cloudpickle.dumps((function, args)))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"`cluster.params` and Dask's settings must be picklable: {error}.") from error

    def reply(self, timeout: float = math.inf) -> Any:
        reply, deadline = self.folder / "reply", time.monotonic() + timeout
        while not (reply.exists() and scratch.belongs_to(self.folder, self._owner)):
            if (status := self._process.poll()) == _CANNOT_REPLY:
                raise BackfoldError(
                    f"Cannot write in {self.folder.parent}. Free some space, or set TMPDIR to another folder."
                )
            if status is not None:
                raise BackfoldError(f"The process that starts the workers ended with status {status}.")
            if time.monotonic() > deadline:
                raise BackfoldError(
                    f"The worker processes did not start in {timeout:g} s. Check the machine's memory and "
                    "load, or fit in this process with `workers: 0`."
                )
            time.sleep(0.005)
        self._idle, result = True, pickle.loads(reply.read_bytes())
        reply.unlink()
        if isinstance(result, BackfoldError):
            raise result
        return result

    def fault(self) -> str | None:
        """The resource that the host has run out of since it replied, if any."""
        file = self.folder / FAULT
        with suppress(OSError):
            return (file.exists() and file.read_text("utf-8")) or None
        return None

    def close(self) -> None:
        if not self._idle:
            self._process.terminate()
        # A message, since a fork of this process may hold the pipe open.
        self._send(b"")
        try:
            # A launched cluster may need minutes to give back its machines.
            self._process.communicate(timeout=_CLOSE_TIMEOUT if self._fits else None)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        scratch.remove(self.folder, self._owner)

    def _send(self, request: bytes) -> None:
        if (pipe := self._process.stdin) and not pipe.closed:
            # Windows calls a broken pipe an invalid argument.
            with suppress(OSError):
                pickle.dump(request, pipe)
                pipe.flush()


def warm_up() -> None:
    """Starts the next local cluster's host now. For commands only: if unused, it stays until they exit."""
    _warmed.append(host := local_host())
    atexit.register(host.close)


def local_host() -> Host:
    return _warmed.pop() if _warmed else Host(preload=LOCAL_CLUSTER)


def preloaded_context() -> Any:
    """Makes processes that have the heavy imports done. It claims the fork server, so not for a caller."""
    if START_METHOD == "forkserver":
        multiprocessing.set_forkserver_preload(["backfold.cluster.preload"])
        private_apis.start_fork_server()
    return multiprocessing.get_context(START_METHOD)


def serve(folder: str, fits: bool, preload: str) -> None:
    """The host's main function."""
    from backfold.cluster.descendants import descendants, terminate

    # The programs that a cluster class runs must not read the requests.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    guard_streams()
    folders, status = [folder], 0
    try:
        with unwinding_on_sigterm(), exits, suppress(EOFError):
            failure = None
            try:
                _allow_open_files()
                folders.append(_socket_folder())
                if fits:
                    preloaded_context()
                exits.enter_context(scratch.claimed(Path(folder), folders[-1]))
                import_module(preload)
            except Exception as error:
                failure = _cannot_start(error)
            while request := pickle.load(requests):
                try:
                    # Opened first, since the call may use up the limit on open files.
                    with (draft := Path(folder, "draft")).open("wb") as sink:
                        pickle.dump(failure or _answer(request), sink)
                    draft.replace(Path(folder, "reply"))
                except OSError:
                    sys.exit(status := _CANNOT_REPLY)
    finally:
        # Asking workers to stop would wait for their fits. The resource tracker outlives this signal.
        requests.close()
        terminate(descendants(os.getpid()))
        # A normal exit deletes the sockets' folder, and complains if that is gone.
        for one in folders if fits else [folder]:
            shutil.rmtree(one, ignore_errors=True)
        if fits:
            os._exit(status)


def _allow_open_files() -> None:
    """Each worker takes some twenty of the host's, and macOS allows 256 until it is asked for more."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _OPEN_FILES:
            most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _socket_folder() -> str:
    """Makes the private folder in which the host and its children keep their Unix sockets."""
    usual = tempfile.gettempdir()
    if os.name == "posix" and len(os.fsencode(usual)) > _LONGEST_SOCKET_PARENT:
        tempfile.tempdir = "/tmp"
    try:
        return private_apis.multiprocessing_folder()
    finally:
        tempfile.tempdir = usual


def _answer(request: bytes) -> Any:
    try:
        function, args = pickle.loads(request)
        return (pkgutil.resolve_name(function) if isinstance(function, str) else function)(*args)
    except BackfoldError as error:
        return error
    except Exception as error:
        return _cannot_start(error)


def _cannot_start(error: Exception) -> BackfoldError:
    if cause := explain_environment(error):
        return BackfoldError(f"Cannot start the worker processes. {cause}")
    return BackfoldError(f"Cannot start the worker processes: {error.__cause__ or error}")
