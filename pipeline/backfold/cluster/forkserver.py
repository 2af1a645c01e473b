"""The process that workers are forked from. It has the heavy imports done, so they start at once."""

import atexit
import multiprocessing
import multiprocessing.spawn
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}

Setting = Callable[[], AbstractContextManager[Any]]


@cache
def warm_up() -> None:
    """Starts the imports beside the caller's own work. It opens no port, and ends with this process."""
    if METHOD == "forkserver":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["backfold.cluster.preload"])
        with main_not_rerun():
            forkserver.ensure_running()
        atexit.register(_end_server, forkserver)


def _end_server(forkserver: Any) -> None:
    # Left alone it would first finish its imports, which a run with nothing to fit outpaces.
    with suppress(AttributeError, TypeError, OSError):
        if not multiprocessing.active_children():
            os.kill(forkserver._forkserver._forkserver_pid, signal.SIGKILL)


def shared(setting: Setting) -> Setting:
    """Makes a process-wide setting hold from its first user's entry to its last user's exit."""
    lock, exits, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def use() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                exits.enter_context(setting())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    exits.close()

    return use


@shared
@contextmanager
def main_not_rerun() -> Iterator[None]:
    """Keeps new processes from running the user's script again, which needs no main guard then.

    Whatever the script defines reaches the workers by value.
    """
    original = multiprocessing.spawn.get_preparation_data

    def without_main(name: str) -> dict[str, Any]:
        return {key: value for key, value in original(name).items() if not key.startswith("init_main")}

    multiprocessing.spawn.get_preparation_data = without_main
    try:
        yield
    finally:
        multiprocessing.spawn.get_preparation_data = original


def end_with_parent() -> None:
    """Makes this child process end when its parent does, even if that is killed."""
    if (parent := multiprocessing.parent_process()) is None:
        return
    if sys.platform == "linux":
        import fcntl

        # The closing pipe raises SIGIO, which is fatal. Unlike a thread, that needs no GIL.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def follow() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()
