"""Imports the classes and functions that a study names."""

import importlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from backfold.errors import InputError, suggest
from backfold.usercode.modules import Snapshot, public_name

_snapshot = cache(Snapshot)


def forget_user_modules() -> None:
    """Makes the next import read the files again: they may have changed. What is in use stays as it is."""
    _snapshot.cache_clear()
    importlib.invalidate_caches()


def import_object(reference: str, folder: Path) -> Any:
    """Resolves `package.module.name` or `file.py:name`, looking in `folder` first."""
    source, _, name = reference.rpartition(":" if ":" in reference else ".")
    if not source:
        raise InputError(f"{reference!r} needs its module, as in sklearn.linear_model.Ridge or file.py:name.")
    folders = [folder.absolute()]
    if is_file := source.endswith(".py"):
        if not (file := folder / source).is_file():
            raise InputError(f"Cannot import {reference!r}: there is no file {file}.")
        folders, source = [file.parent.absolute(), *folders], file.stem
    snapshot = _snapshot(tuple(dict.fromkeys(folders)))
    try:
        beside = is_file or snapshot.holds(source.partition(".")[0])
        module = snapshot.module(source) if beside else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot import {reference!r}: {type(error).__name__}: {public_name(str(error))}. "
            "Check the name, and that the module is installed or lies beside the study file."
        ) from error
    if not hasattr(module, name):
        public = [other for other in dir(module) if not other.startswith("_")]
        raise InputError(f"Cannot import {reference!r}: {source} has no {name!r}. {suggest(name, public)}")
    return getattr(module, name)


def import_function(given: str | Callable[..., Any], folder: Path) -> Callable[..., Any]:
    function = import_object(given, folder) if isinstance(given, str) else given
    if not callable(function):
        raise InputError(f"{given!r} is not a function.")
    return function
