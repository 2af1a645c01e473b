"""Makes a request to end unwind the stack as Ctrl-C does, so that clusters are closed and fits stored."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# A closed terminal sends SIGHUP, or on Windows SIGBREAK.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
# One entry for each run in progress. Threads can append and pop without a lock, which a fork could copy held.
_runs: list[None] = []


class _Terminated(BaseException):
    """Not SystemExit, which is taken for the failure of a fit."""


def _terminate(number: int, _: object) -> None:
    raise _Terminated(number)


if sys.platform != "win32":

    class _ForkHooks(threading.local):
        """Give a process that is forked during a run the default action for a request to end.

        A pool ends its processes with SIGTERM and waits for them. One that has inherited a handler prints a
        traceback, or loses a signal that comes just after the fork, and then the pool waits for ever.
        """

        handled: Sequence[int] = ()
        blocked: Sequence[int] = ()

        def block(self) -> None:
            """A signal then stays pending until the child has the default action."""
            self.handled = [number for number in _ENDINGS if _runs and callable(signal.getsignal(number))]
            self.blocked = list(set(self.handled) - signal.pthread_sigmask(signal.SIG_BLOCK, self.handled))

        def unblock(self) -> None:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, self.blocked)

        def reset(self) -> None:
            for number in self.handled:
                signal.signal(number, signal.SIG_DFL)
            self.unblock()

    _hooks = _ForkHooks()
    os.register_at_fork(before=_hooks.block, after_in_parent=_hooks.unblock, after_in_child=_hooks.reset)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Leaves a handler of the caller's, such as Prefect's, in charge, and an ignored signal ignored."""
    in_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDINGS if in_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _terminate)
    _runs.append(None)
    try:
        yield
    except _Terminated as ending:
        if ending.args[0] not in taken:
            raise
        raise SystemExit(128 + ending.args[0]) from None
    finally:
        _runs.pop()
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
