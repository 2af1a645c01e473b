"""Lets process pools send the user's functions and classes, which no other process can import by name."""

from collections.abc import Callable
from typing import Any

_reducers: list[Callable[[Any], Any]] = []


def reduce_in_pools(reducer: Callable[[Any], Any]) -> None:
    """`reducer` returns a function and its arguments, or None for what pools are to pickle as usual."""
    from multiprocessing.reduction import ForkingPickler

    from joblib.pool import CustomizablePickler

    if reducer not in _reducers:
        _reducers.append(reducer)
    for pickler in (ForkingPickler, CustomizablePickler):
        pickler.reducer_override = _reduce  # type: ignore[method-assign]


def _reduce(pickler: Any, value: Any) -> Any:
    if callable(value):
        for reducer in _reducers:
            if reduced := reducer(value):
                return reduced
    return NotImplemented
