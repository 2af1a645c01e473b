"""The process that local workers are forked from. It has the heavy imports done, so they start at once."""

import multiprocessing
import multiprocessing.spawn
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
PRELOAD = ["distributed", "backfold.cluster.parcel", "sklearn.linear_model", "sklearn.ensemble"]


def warm_up() -> None:
    """Starts the imports beside the caller's own work. It opens no port, and ends with this process."""
    if METHOD == "forkserver":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(PRELOAD)
        with main_not_rerun():
            forkserver.ensure_running()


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
