"""Refuses a limit on memory under which the libraries cannot load.

SciPy's OpenBLAS retries a failed allocation without end while it is imported, so this must come first.
"""

import os
import sys

from backfold.errors import BackfoldError

# MiB, measured on Linux. NumPy's OpenBLAS and SciPy's each give a thread a buffer and a stack.
_LIBRARIES = {"-v": 520, "-d": 240}
_PER_THREAD = 80
_MOST_THREADS = 64


def check_memory_limits() -> None:
    if sys.platform != "linux":
        return
    import resource

    threads = min(_threads_asked(), len(os.sched_getaffinity(0)), _MOST_THREADS)
    for flag, kind in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        limit, needed = resource.getrlimit(kind)[0] >> 20, _LIBRARIES[flag] + _PER_THREAD * threads
        if 0 <= limit < needed:
            fewer = f", or set OPENBLAS_NUM_THREADS=1, as each thread takes {_PER_THREAD} MiB"
            raise BackfoldError(
                f"This process is limited to {limit:,} MiB of memory (`ulimit {flag}`), and needs over "
                f"{needed:,} MiB to start. Raise the limit{fewer if threads > 1 else ''}."
            )


def _threads_asked() -> int:
    asked = (os.environ.get(f"{name}_NUM_THREADS", "") for name in ("OPENBLAS", "GOTO", "OMP"))
    return next((int(count) for count in asked if count.isdecimal() and int(count)), _MOST_THREADS)
