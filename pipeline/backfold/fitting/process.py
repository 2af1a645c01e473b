"""Settings of the processes that fit."""

import sys
from functools import cache, lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController

_REUSED_BYTES = 31 * 2**20


def thread_pools() -> ThreadpoolController:
    """The loaded libraries' pools. Finding them takes 20 ms, so it is done only when a package is new."""
    return _pools_of(
        frozenset(name for name in list(sys.modules) if "." not in name) - sys.stdlib_module_names
    )


@lru_cache(1)
def _pools_of(packages: frozenset[str]) -> ThreadpoolController:
    return ThreadpoolController()


@cache
def reuse_freed_memory() -> None:
    """glibc returns large freed blocks to the system, and paging them in again can double a quick fit's time.

    It keeps blocks up to the size of the largest that it has freed, at most 32 MB. This one stays untouched.
    """
    np.empty(_REUSED_BYTES, np.uint8)
