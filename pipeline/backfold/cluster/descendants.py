"""Finds and ends the processes that one of ours has started."""

from contextlib import suppress

import psutil


def descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).children(recursive=True)
    return []


def terminate(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
