"""Imports the classes and functions that a study names."""

import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from backfold.errors import InputError, suggest

# For each study folder on the path, the modules that were imported before it was put there.
_folders: dict[Path, set[str]] = {}


def forget_user_modules() -> None:
    """Makes the next import read the files again: they may have changed, or be another study's."""
    for folder, before in _folders.items():
        for name in set(sys.modules) - before:
            module = sys.modules[name]
            if is_user_module(module) and Path(module.__file__ or "").is_relative_to(folder):
                del sys.modules[name]
                # Bytecode is trusted by size and whole seconds, so a quick edit could run the old code.
                with suppress(OSError, TypeError):
                    Path(getattr(module.__spec__, "cached", "")).unlink()
    _folders.clear()
    importlib.invalidate_caches()


def is_user_module(module: ModuleType | None) -> bool:
    """Whether a module is the user's own source, as opposed to an installed library."""
    file = getattr(module, "__file__", None)
    if module is None or not isinstance(file, str):
        return False
    package = module.__name__.partition(".")[0]
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return not installed and package not in {"backfold", "backfold_flows", *sys.stdlib_module_names}


def import_object(reference: str, folder: Path) -> Any:
    """Resolves `package.module.name` or `file.py:name`, looking in `folder` first."""
    source, _, name = reference.rpartition(":" if ":" in reference else ".")
    if not source:
        raise InputError(f"{reference!r} needs its module, as in sklearn.linear_model.Ridge or file.py:name.")
    file = folder / source if source.endswith(".py") else None
    if file:
        if not file.is_file():
            raise InputError(f"Cannot import {reference!r}: there is no file {file}.")
        folder, source = file.parent, file.stem
    try:
        module = _import(source, folder)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import {reference!r}: {type(error).__name__}: {error}. "
            "Check the name, and that the module is installed or lies beside the study file."
        ) from error
    if file and Path(getattr(module, "__file__", None) or "").resolve() != file.resolve():
        raise InputError(f"{file.name} has the name of a module that is already imported. Rename the file.")
    if not hasattr(module, name):
        public = [other for other in dir(module) if not other.startswith("_")]
        raise InputError(f"Cannot import {reference!r}: {source} has no {name!r}. {suggest(name, public)}")
    return getattr(module, name)


def import_function(given: str | Callable[..., Any], folder: Path) -> Callable[..., Any]:
    function = import_object(given, folder) if isinstance(given, str) else given
    if not callable(function):
        raise InputError(f"{given!r} is not a function.")
    return function


def _import(name: str, folder: Path) -> ModuleType:
    if name in sys.modules:
        return sys.modules[name]
    root = folder / name.partition(".")[0]
    if not (root.is_dir() or root.with_suffix(".py").is_file()):
        return importlib.import_module(name)
    # The folder stays on the path for imports inside the user's functions.
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    _folders.setdefault(folder, set(sys.modules))
    wrote = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        return importlib.import_module(name)
    finally:
        sys.dont_write_bytecode = wrote
