"""Keeps a user's function from writing files while the audit gives it shortened and altered rows."""

import inspect
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from backfold.usercode.modules import is_user_module, is_user_namespace

_WRITING = os.O_WRONLY | os.O_RDWR
_CHANGES = {"os.remove": 0, "os.rename": 1, "os.truncate": 0}
_state = threading.local()
# These open their files or databases outside Python, so no audit event tells of them.
_NATIVE_WRITERS = {f"to_{kind}" for kind in ("parquet", "feather", "orc", "hdf", "sql")} | {
    f"write_{kind}" for kind in ("table", "parquet", "csv", "database")
}


def native_writer(function: Any) -> str | None:
    """The name of such a writer, if the function or a helper of the user's that it names has one."""
    seen, waiting = set(), [inspect.unwrap(getattr(function, "func", function))]
    while waiting:
        if not isinstance(own := waiting.pop(), FunctionType) or own in seen:
            continue
        seen.add(own)
        if own.__name__ in _NATIVE_WRITERS:
            return own.__name__
        if not is_user_namespace(own.__globals__):
            continue
        if writers := (names := _names(own.__code__)) & _NATIVE_WRITERS:
            return min(writers)
        used = [*map(own.__globals__.get, names), *inspect.getclosurevars(own).nonlocals.values()]
        waiting += used + [vars(one).get(name) for one in filter(is_user_module, used) for name in names]
    return None


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(one) for one in code.co_consts if isinstance(one, CodeType)))


@contextmanager
def read_only() -> Iterator[None]:
    """In this thread, opening a file to write it fails. Python's audit events tell of that."""
    # Found first, since finding it writes a file there.
    scratch = Path(tempfile.gettempdir())
    _install()
    _state.scratch = scratch
    try:
        yield
    finally:
        _state.scratch = None


@cache
def _install() -> None:
    sys.addaudithook(_refuse_writes)


def _refuse_writes(event: str, arguments: tuple[Any, ...]) -> None:
    if not (event in _CHANGES or (event == "open" and arguments[2] & _WRITING)):
        return
    target = arguments[_CHANGES.get(event, 0)]
    if (scratch := getattr(_state, "scratch", None)) is None or isinstance(target, int):
        return
    path = Path(os.fsdecode(target))
    temporary = path.is_relative_to(scratch) and path.relative_to(scratch).as_posix().startswith("tmp")
    if not (temporary or path == scratch or path == Path(os.devnull) or "__pycache__" in path.parts):
        raise PermissionError(
            f"it writes {path.name}, which the audit must not change. Write files elsewhere"
        )
