"""Pickles the user's code as it is in memory, with only those globals that it reads."""

import copyreg
import io
import os
import pickle
import pkgutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from types import FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

from backfold.private_apis import reduce_class_by_value
from backfold.usercode import restoring
from backfold.usercode.assignments import Expression
from backfold.usercode.modules import is_user_namespace
from backfold.usercode.needs import Needs, cells_of, is_source_module, own_names

TakeBuffer = Callable[[pickle.PickleBuffer], bool]
_LRU_CACHE: Any = type(cache(int))
_IDENTITY = ("__name__", "__package__", "__file__")
_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__annotations__")


def is_own(definition: Any) -> bool:
    """Whether a function, class or wrapper stands in the user's source."""
    if isinstance(definition, FunctionType):
        return is_user_namespace(definition.__globals__)
    name = getattr(definition, "__module__", None)
    if isinstance(definition, type) and not definition.__flags__ & 1 << 9:  # Built in C.
        return False
    module = sys.modules.get(name) if isinstance(name, str) else None
    return is_source_module(module) if module else name is not None


def _is_definition(value: Any) -> bool:
    """Whether plain pickle would look it up by name in one of the user's modules."""
    if isinstance(value, FunctionType):
        return is_own(value) or is_source_module(sys.modules.get(value.__module__))
    return (isinstance(value, type) or _is_wrapper(value)) and is_own(value)


def _is_wrapper(value: Any) -> bool:
    return callable(value) and "__wrapped__" in getattr(value, "__dict__", ())


def _reduce_lru_cache(wrapper: Any) -> Any:
    return restoring.new_lru_cache, (wrapper.__wrapped__, wrapper.cache_parameters())


def reduce_object(value: Any) -> Any:
    """For what pickle would refuse, copy although it must not, or look up in the user's files."""
    if value is os.environ or value is getattr(os, "environb", os.environ):
        return pkgutil.resolve_name, ("os:environ" if value is os.environ else "os:environb",)
    if isinstance(value, cached_property):
        return restoring.new_cached_property, (value.func, value.attrname)
    if _is_wrapper(value) and is_own(value):
        if isinstance(value, _LRU_CACHE):
            return _reduce_lru_cache(value)
        with suppress(TypeError):
            if isinstance(value.__reduce_ex__(5), str):
                return copyreg.__newobj__, (type(value),), vars(value)  # type: ignore[attr-defined]
    return NotImplemented


def prepare_cloudpickle() -> None:
    """For a worker's process, from which a fitted model goes back by plain cloudpickle."""
    copyreg.pickle(_LRU_CACHE, _reduce_lru_cache)
    copyreg.pickle(cached_property, reduce_object)
    copyreg.pickle(type(os.environ), reduce_object)


class Survey(cloudpickle.Pickler):
    """Looks through a value, but not into code, whose variables each have their own turn."""

    def __init__(self, value: Any) -> None:
        super().__init__(io.BytesIO(), 5, lambda buffer: False)
        self.texts: set[str] = set()
        """The text and the whole numbers in it."""
        self.picklable = False
        with suppress(Exception):
            self.dump(value)
            self.picklable = True

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int):
            self.texts.add(value.decode("latin-1") if isinstance(value, bytes) else str(value))
        return 0 if isinstance(value, type | FunctionType | ModuleType) else None

    def reducer_override(self, value: Any) -> Any:
        return reduce_object(value)


@dataclass(eq=False)
class _Globals:
    """Stands for a module that holds only what is put into it."""

    names: dict[str, Any]


@dataclass(eq=False)
class _WithDefinitions:
    """Stands for a value, and lists the user's functions and classes that were pickled with it."""

    value: Any


class CodePickler(cloudpickle.Pickler):
    """What it writes loads without the user's files, and changes none of the loader's modules or classes."""

    def __init__(self, sink: IO[bytes], take_buffer: TakeBuffer | None = None) -> None:
        super().__init__(sink, protocol=5, buffer_callback=take_buffer)
        self.packages: set[str] = set()
        """The top-level packages that the pickle refers to, or that its functions import."""
        self._modules: dict[int, _Globals] = {}
        self._constants: dict[int, str] = {}
        self._definitions: list[Any] = []

    def stored(self, names: dict[str, Any], name: str, value: Any) -> Any:
        """What is written for a variable of the user's, in or under the module with these globals."""
        # A lock or connection at the top of a module is made anew. A script's work is never done again.
        if names.get(name) is value and names.get("__name__") != "__main__" and not Survey(value).picklable:
            return Expression.find(names, name, lambda made: type(made) is type(value)) or value
        return value

    def stored_names(self, names: dict[str, Any]) -> Iterable[str]:
        """The names that are written of a module from which any may be read."""
        return own_names(names)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _WithDefinitions):
            # The list is full by the time that its turn comes.
            return restoring.with_definitions, (value.value, self._definitions)
        if _is_definition(value):
            self._definitions.append(value)
        if isinstance(value, _Globals):
            identity = {key: value.names[key] for key in _IDENTITY if key in value.names}
            return restoring.new_module, (identity,)
        if not isinstance(value, type | FunctionType | ModuleType):
            known = self._constants.get(id(value))
            return (pkgutil.resolve_name, (known,)) if known else reduce_object(value)
        if is_source_module(value):
            names = vars(value)
            state = {"globals": self._values((names, name) for name in self.stored_names(names))}
            return restoring.same, (self._module(names),), state, None, None, restoring.fill
        if isinstance(value, FunctionType) and is_own(value):
            made = (value.__code__, self._module(value.__globals__))
            return restoring.new_function, made, self._state(value), None, None, restoring.fill
        if isinstance(value, type) and is_own(value):
            return self._class(value)
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        self.packages.add(str(module).partition(".")[0])
        if isinstance(value, FunctionType) and is_source_module(sys.modules.get(module)):
            return self._wrapper(value)
        return super().reducer_override(value)

    def _module(self, names: dict[str, Any]) -> _Globals:
        return self._modules.setdefault(id(names), _Globals(names))

    def _values(self, found: Iterable[tuple[dict[str, Any], str]]) -> list[Any]:
        return [(self._module(names), name, self.stored(names, name, names[name])) for names, name in found]

    def _state(self, function: FunctionType) -> dict[str, Any]:
        needs = Needs.of(function)
        self.packages.update(needs.libraries)
        links = [(self._module(owner), name, self._module(vars(owner[name]))) for owner, name in needs.links]
        read = [owner[name] for owner, name in needs.values if isinstance(owner[name], ModuleType)]
        state = self._held(function)
        state["cells"] |= {
            name: self._module(vars(value))
            for name, value in state["cells"].items()
            if is_source_module(value)
        }
        return state | {
            "submodules": [one for module in read for one in _submodules(module, function)],
            "globals": links + self._values(needs.values),
            "imports": {key: self._module(vars(module)) for key, module in needs.imports.items()},
            "whole": needs.whole,
        }

    def _held(self, function: FunctionType) -> dict[str, Any]:
        """What a function carries, besides its code and its globals."""

        def stored(variables: Iterable[tuple[str, Any]]) -> dict[str, Any]:
            return {name: self.stored(function.__globals__, name, value) for name, value in variables}

        code, defaults = function.__code__, function.__defaults__ or ()
        arguments = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        attributes = {name: getattr(function, name) for name in _ATTRIBUTES} | stored(vars(function).items())
        attributes["__defaults__"] = tuple(stored(zip(arguments, defaults, strict=False)).values()) or None
        attributes["__kwdefaults__"] = stored((function.__kwdefaults__ or {}).items()) or None
        return {"attributes": attributes, "cells": stored(cells_of(function).items())}

    def _wrapper(self, function: FunctionType) -> Any:
        """A library's decorator made it, under the name of the user's function."""
        names, code = function.__globals__, function.__code__
        # It may compare what it holds with the library's constants by identity.
        self._constants |= {
            id(names[key]): f"{names['__name__']}:{key}" for key in code.co_names if key in names
        }
        made = (code, sys.modules[names["__name__"]])
        return restoring.new_function, made, self._held(function), None, None, restoring.fill

    def _class(self, kind: type) -> Any:
        make, arguments, (members, slots), *rest = reduce_class_by_value(kind)
        names = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        members |= {name: self.stored(names, name, members[name]) for name in own_names(members)}
        return make, arguments, (members, slots), *rest


@dataclass(frozen=True)
class Pickled:
    content: bytes
    packages: set[str]
    """The top-level packages of its classes and functions, and those that the user's functions import."""


def pickled(
    value: Any, take_buffer: TakeBuffer | None = None, by: type[CodePickler] = CodePickler
) -> Pickled:
    """The user's classes and functions go by value, so that workers need none of the user's files."""
    sink = io.BytesIO()
    pickler = by(sink, take_buffer)
    # Only a payload has its buffers apart.
    pickler.dump(_WithDefinitions(value) if take_buffer else value)
    return Pickled(sink.getvalue(), pickler.packages)


def _submodules(package: ModuleType, function: FunctionType) -> list[ModuleType]:
    """Those that the function may name. One such as `scipy.stats` may need an import of its own."""
    prefix, names = f"{package.__name__}.", set(function.__code__.co_names)
    inside = [name for name in list(sys.modules) if name.startswith(prefix) and package.__package__]
    return [sys.modules[name] for name in inside if names >= set(name.removeprefix(prefix).split("."))]
