"""Digests that tell one trial from another.

A stored fit must be dropped at any doubt, but a trial must not be counted again at any doubt. So unlike
`Fingerprints`, these leave out versions, defaults, docstrings, absolute paths, dates and tables of data.
"""

import dis
import os
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import date
from functools import cache, cached_property, partial
from inspect import signature
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from backfold.store.digest import digest
from backfold.store.fingerprint import members_of
from backfold.study.base import Section
from backfold.usercode.modules import public_name
from backfold.usercode.needs import Needs, cells_of, is_source_module, own_names
from backfold.usercode.pickling import is_own

_DATA = (pd.DataFrame, pd.Series, pd.Index, np.ndarray, date, np.datetime64, type(os.environ))
_WITHOUT_EFFECT = (
    "n_jobs",
    "verbose",
    "verbosity",
    "silent",
    "logging_level",
    "thread_count",
    "allow_writing_files",
)
_LARGEST_CONSTANT = 256


class TrialKeys:
    """Looks at each function and class once, as it is in memory, so it must not outlive a run."""

    def __init__(self) -> None:
        self._bodies: dict[Any, tuple[bytes, list[Any]]] = {}
        self._defaults: Callable[[type], dict[str, Any]] = cache(_defaults)

    def of(self, value: Any) -> str:
        """Covers the value, and all of the user's code that it can reach."""
        reached: list[Any] = []
        parts = [self._describe(value, reached)]
        for definition in reached:
            if definition not in self._bodies:
                met: list[Any] = []
                self._bodies[definition] = digest(self._describe(_content(definition), met)), met
            body, met = self._bodies[definition]
            parts.append(body)
            reached += [other for other in met if other not in reached]
        return digest(parts).hex()

    def _describe(self, value: Any, met: list[Any], within: tuple[int, ...] = ()) -> Any:
        """Plain values that stand for `value`. The user's definitions are named, and added to `met`."""
        if id(value) in within:
            return None
        inner: Callable[[Any], Any] = partial(self._describe, met=met, within=(*within, id(value)))
        if isinstance(value, np.ndarray | np.number | np.bool_) and value.size <= _LARGEST_CONSTANT:
            return inner(value.tolist())
        if value is None or isinstance(value, bool | int | float | bytes):
            return value
        if isinstance(value, str | PurePath):
            return "path" if os.path.isabs(value) else public_name(str(value))
        if isinstance(value, _DATA):
            return "data"
        if isinstance(value, list | tuple):
            return [inner(item) for item in value]
        if isinstance(value, set | frozenset):
            return [inner(item) for item in sorted(value, key=repr)]
        if isinstance(value, dict):
            return [(inner(key), inner(item)) for key, item in value.items()]
        if isinstance(value, type | FunctionType | ModuleType):
            if _is_users(value):
                met += [value] * (value not in met)
                return getattr(value, "__qualname__", None)
            # A library may move a class between its private modules, and may wrap the user's function.
            module = value.__name__ if isinstance(value, ModuleType) else str(value.__module__)
            held = cells_of(value) if isinstance(value, FunctionType) else {}
            wrapped = [one for one in held.values() if isinstance(one, FunctionType) and is_own(one)]
            return module.partition(".")[0], value.__name__, inner(wrapped)
        return inner(self._parts(value))

    def _parts(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, CodeType):
            steps = (step for step in dis.get_instructions(value) if step.opname != "EXTENDED_ARG")
            # A jump's offset moves when a docstring does; its direction and its place in the list do not.
            return [
                (step.opname, None if step.opcode in dis.hasjrel else step.argval, step.is_jump_target)
                for step in steps
                if step.opname != "NOP"
            ]
        if isinstance(value, partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property | cached_property):
            return value.fget if isinstance(value, property) else value.func
        if isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
            return value.__wrapped__
        if isinstance(value, Section):
            return {name: getattr(value, name) for name in sorted(value.changed())}
        if hasattr(kind, "get_params"):
            defaults = self._defaults(kind)
            return kind, {
                name: given
                for name, given in sorted(value.get_params(deep=False).items())
                if name not in _WITHOUT_EFFECT and not _is_default(given, defaults.get(name))
            }
        if is_dataclass(value):
            return kind, {one.name: getattr(value, one.name, None) for one in fields(value) if one.compare}
        if is_own(kind) and hasattr(value, "__dict__"):
            return kind, vars(value)
        return kind, re.sub(r" at 0x\w+", "", repr(value))


def _is_users(definition: Any) -> bool:
    return is_source_module(definition) if isinstance(definition, ModuleType) else is_own(definition)


def _content(definition: Any) -> Any:
    if isinstance(definition, ModuleType):
        return {name: vars(definition)[name] for name in own_names(vars(definition))}
    if isinstance(definition, type):
        return members_of(definition), definition.__bases__
    needs = Needs.of(definition)
    read = {name: held for name, held in cells_of(definition).items() if not is_source_module(held)}
    variables = [(name, owner[name]) for owner, name in needs.values]
    defaults = definition.__defaults__, definition.__kwdefaults__
    return definition.__code__, defaults, read, variables, needs.whole


def _defaults(kind: type) -> dict[str, Any]:
    """A booster inherits most of its parameters."""
    return {
        name: parameter.default
        for base in reversed(kind.__mro__)
        if isinstance(constructor := vars(base).get("__init__"), FunctionType)
        for name, parameter in signature(constructor).parameters.items()
    }


def _is_default(given: Any, default: Any) -> bool:
    plain = isinstance(given, str | int | float | tuple) and isinstance(default, str | int | float | tuple)
    # A share of 1.0 and a count of 1 differ, as in `max_features`.
    return given is default or (plain and repr(given) == repr(default))
