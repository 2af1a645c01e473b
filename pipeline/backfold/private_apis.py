"""Every use of another library's undocumented API. `tests/test_private_apis.py` fails when one moves."""

from typing import Any


def reduce_class_by_value(kind: type) -> tuple[Any, ...]:
    """Without cloudpickle's tracking id, with which loading would overwrite the class that is in use."""
    from cloudpickle.cloudpickle import _dynamic_class_reduce

    make, arguments, *rest = _dynamic_class_reduce(kind)
    return make, (*arguments[:-2], None, arguments[-1]), *rest


def multiprocessing_folder() -> str:
    """Where this process and its children keep their Unix sockets. Only a normal exit deletes it."""
    from multiprocessing.util import get_temp_dir

    return get_temp_dir()


def start_fork_server() -> None:
    """Begins its imports now, and not when the first process is asked for."""
    from multiprocessing.forkserver import ensure_running

    ensure_running()
