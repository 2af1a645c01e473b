"""Sets up a process that fits, so that a model may start processes of its own and none outlives it."""

import multiprocessing
import os
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

from backfold.cluster.descendants import descendants, terminate
from backfold.cluster.payloads.payload import open_context
from backfold.usercode import restoring
from backfold.usercode.pools import reduce_in_pools


@cache
def prepare_process(folder: Path) -> Any:
    """In a local worker or a sandbox. Returns the context of the payload in the folder."""
    _end_with_parent()
    # A daemon may have no children, lest they be orphaned.
    multiprocessing.current_process().daemon = False
    # A model gets the platform's start method, as it would in a script, and not the one that started us.
    multiprocessing.set_start_method(None, force=True)
    return _load(folder)[0]


def kill_with_descendants(process: Any) -> None:
    """Also those that have left its process group."""
    started = descendants(process.pid) if process.is_alive() else []
    process.kill()
    terminate(started)
    process.join()


@cache
def _load(folder: Path) -> tuple[Any, list[Any]]:
    context, definitions = open_context(folder), list(restoring.last_definitions)
    references = {id(one): (_definition, (folder, number)) for number, one in enumerate(definitions)}
    reduce_in_pools(lambda value: references.get(id(value)))
    return context, definitions


def _definition(folder: Path, number: int) -> Any:
    """One of the user's functions or classes. A forked process has them, and a spawned one loads them."""
    return _load(folder)[1][number]


@cache
def _end_with_parent() -> Any:
    """Returns what watches for the end, which the cache keeps alive."""
    if (parent := multiprocessing.parent_process()) is None:
        return None
    if sys.platform == "win32":

        def follow() -> None:
            parent.join()
            terminate(descendants(os.getpid()))
            os._exit(1)

        return threading.Thread(target=follow, daemon=True).start()
    else:
        os.setpgid(0, 0)
        script = Path(__file__).with_name("watchdog.py")
        watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(os.getpid()), str(parent.sentinel)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[parent.sentinel],
            process_group=0,
        )
        assert watchdog.stdin
        os.register_at_fork(after_in_child=watchdog.stdin.close)
        return watchdog
