"""Says which resource of the machine ran out, and what to do about it."""

import errno

from backfold.shadowing import explain_shadowing

_MEMORY = "This process ran out of memory ({}). Use fewer rows, columns or workers, or allow it more memory."
_FILES = "Too many files are open ({}). Raise the limit (`ulimit -n`), or use fewer workers."
_PROCESSES = (
    "No more threads or processes can be started ({}). Raise the limit on processes (`ulimit -u`) or on "
    "memory, or use fewer workers."
)
_DISK = "A disk is full ({}). Free some space, or choose another folder with --out, `store` or TMPDIR."
_BY_NUMBER = {
    errno.ENOMEM: _MEMORY,
    errno.EMFILE: _FILES,
    errno.ENFILE: _FILES,
    errno.EAGAIN: _PROCESSES,
    errno.ENOSPC: _DISK,
    errno.EDQUOT: _DISK,
    errno.EFBIG: "A file grew past its limit ({}). Raise the limit (`ulimit -f`), or choose another disk.",
}
# Python, the dynamic loader and Arrow give these no number.
_BY_TEXT = {
    "can't start new thread": _PROCESSES,
    "Failed to launch worker thread": _PROCESSES,
    "failed to map segment": _MEMORY,
    "Cannot allocate memory": _MEMORY,
    "bad_alloc": _MEMORY,
    "Too many open files": _FILES,
    "No usable temporary directory": "There is no temporary folder ({}). Set TMPDIR to one with free space.",
}


def explain_environment(error: BaseException) -> str | None:
    """For an unexpected error: a resource that ran out, or else a user's file that hides a library."""
    return explain_exhaustion(error) or explain_shadowing(error)


def explain_exhaustion(error: BaseException | None) -> str | None:
    """None if neither the error nor any of its causes is of that kind."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        if advice := _advice(error):
            return advice.format((str(error).strip() or type(error).__name__).splitlines()[-1])
        seen.append(error)
        error = error.__cause__ or error.__context__
    return None


def _advice(error: BaseException) -> str | None:
    if isinstance(error, MemoryError):
        return _MEMORY
    if isinstance(error, OSError) and error.errno in _BY_NUMBER:
        return _BY_NUMBER[error.errno]
    return next((advice for text, advice in _BY_TEXT.items() if text in str(error)), None)
