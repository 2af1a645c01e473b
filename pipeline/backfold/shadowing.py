"""Finds the user's files that are named like a library, such as a signal.py beside a script.

It imports only what Python has loaded before any such file can be found.
"""

import os
import sys
from importlib.machinery import PathFinder


def libraries_first(path: list[str]) -> list[str]:
    """For a new process: a folder goes last if it would hide a module that this one has from elsewhere."""
    hiding = [
        folder
        for folder in _ahead_of_libraries(path)
        if any(
            name in sys.stdlib_module_names or (name in sys.modules and _file_of(name) != file)
            for name, file in _modules_in(folder).items()
        )
    ]
    return sorted(path, key=hiding.__contains__)


def explain_shadowing(error: BaseException) -> str | None:
    """Names the files that were imported in place of a library, if there are any."""
    ran, trace = set(), error.__traceback__
    while trace:
        ran.add(os.path.abspath(trace.tb_frame.f_code.co_filename))
        trace = trace.tb_next
    ahead = _ahead_of_libraries(sys.path)
    libraries = sys.path[len(ahead) :]
    files = [
        file
        for folder in ahead
        for name, file in _modules_in(folder).items()
        if not name.startswith(("backfold", "__"))
        and (file == _file_of(name) or file in ran)
        and getattr(PathFinder.find_spec(name, libraries), "origin", None) not in (None, file)
    ]
    if not files:
        return None
    return (
        f"Python imported {' and '.join(dict.fromkeys(files))} in place of the library of the same name "
        f"({type(error).__name__}: {error}). Give your file another name."
    )


def _ahead_of_libraries(path: list[str]) -> list[str]:
    standard = os.path.dirname(os.__file__)
    return path[: path.index(standard)] if standard in path else []


def _modules_in(folder: str) -> dict[str, str]:
    try:
        names = os.listdir(folder := os.path.abspath(folder))
    except OSError:
        return {}
    files = {name[:-3]: os.path.join(folder, name) for name in names if name.endswith(".py")}
    packages = {name: os.path.join(folder, name, "__init__.py") for name in names if name.isidentifier()}
    return files | {name: file for name, file in packages.items() if os.path.isfile(file)}


def _file_of(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__file__", None)
    return file and os.path.abspath(file)
