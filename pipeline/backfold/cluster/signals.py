"""Makes SIGTERM unwind the stack as Ctrl-C does, so that clusters are closed and finished fits stored."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Terminated(BaseException):
    """Not SystemExit, which is taken for the failure of a fit."""


def _terminate(*_: object) -> None:
    raise _Terminated


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Leaves a handler of the caller's, such as Prefect's, in charge."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except _Terminated:
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
