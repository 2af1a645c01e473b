"""Makes a request to end unwind the stack as Ctrl-C does, so that clusters are closed and fits stored."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A closed terminal sends SIGHUP, or on Windows SIGBREAK.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class _Terminated(BaseException):
    """Not SystemExit, which is taken for the failure of a fit."""


def _terminate(number: int, _: object) -> None:
    raise _Terminated(number)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Leaves a handler of the caller's, such as Prefect's, in charge, and an ignored signal ignored."""
    in_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDINGS if in_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _terminate)
    try:
        yield
    except _Terminated as ending:
        if ending.args[0] not in taken:
            raise
        raise SystemExit(128 + ending.args[0]) from None
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
