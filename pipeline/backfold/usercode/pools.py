"""Lets process pools send the user's functions and classes, which no other process can import by name."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from backfold.private_apis import override_reduction_in_pools

_reducers: list[Callable[[Any], Any]] = []
_lock = threading.Lock()
_users = 0
_restore: Callable[[], None] | None = None


def reduce_in_pools(reducer: Callable[[Any], Any]) -> None:
    """`reducer` returns a function and its arguments, or None for what pools are to pickle as usual.

    Outside `pools_restored_after`, the process is backfold's own, and its pools stay changed.
    """
    with _lock:
        if reducer not in _reducers:
            _reducers.append(reducer)
        _count_users(0 if _users else 1)


@contextmanager
def pools_restored_after() -> Iterator[None]:
    """For a call in the user's process. Several may be under way."""
    with _lock:
        _count_users(1)
    try:
        yield
    finally:
        with _lock:
            _count_users(-1)


def _count_users(change: int) -> None:
    global _users, _restore
    _users += change
    if _users and _reducers and not _restore:
        _restore = override_reduction_in_pools(_reduce)
    elif _restore and not _users:
        _restore()
        _restore = None


def _reduce(pickler: Any, value: Any) -> Any:
    if callable(value):
        for reducer in _reducers:
            if reduced := reducer(value):
                return reduced
    return NotImplemented
