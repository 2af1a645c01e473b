"""Digests of estimators and functions that change whenever their behaviour may."""

import importlib.metadata
import io
import sys
import uuid
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator

from backfold.private_apis import metadata_requests, output_config
from backfold.store.digest import digest
from backfold.usercode.modules import is_compiled, is_user_module, public_name
from backfold.usercode.needs import Needs, cells_of, is_source_module, own_names
from backfold.usercode.pickling import is_own, reduce_object

_ALWAYS_USED = ("numpy", "scipy", "sklearn", "pandas")
_OWN_LAYERS = ("study", "data", "splits", "trading", "metrics", "fitting")


@cache
def own_source() -> bytes:
    """A digest of the part of backfold that decides a fit's result.

    It is read once, as the modules are: an upgrade on disk does not change the code that this process runs.
    """
    root = Path(__file__).parents[1]
    files = [file for layer in _OWN_LAYERS for file in sorted((root / layer).rglob("*.py"))]
    return digest(*(file.read_bytes() for file in [*files, root / "private_apis.py"]))


class Fingerprints:
    """Looks at each function and class once, as it is in memory, so it must not outlive a run.

    With `code=False` it goes by names and parameters alone, as the ledgers of earlier releases did.
    """

    def __init__(self, code: bool = True) -> None:
        self._code = code
        self._known: dict[Any, Any] = {}
        self._bodies: dict[Any, tuple[bytes, list[Any]]] = {}
        self._base = digest(own_source(), [_version(name) for name in _ALWAYS_USED]) if code else None

    def of(self, value: Any) -> bytes:
        return digest(self._base, self._describe(value))

    def _describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str | bytes | np.generic):
            return value
        if isinstance(value, type | FunctionType | ModuleType):
            return self._definition(value)
        # A subclass of a container may have code of its own, and a partial's arguments are never cloned.
        if type(value) in (list, tuple, dict) or not self._code:
            if isinstance(value, list | tuple):
                return type(value).__name__, [self._describe(item) for item in value]
            if isinstance(value, dict):
                return [(self._describe(key), self._describe(item)) for key, item in value.items()]
            if isinstance(value, set | frozenset):
                return sorted(repr(self._describe(item)) for item in value)
            if isinstance(value, partial):
                return self._describe((value.func, value.args, value.keywords))
        # One that defines its own cloning, as a frozen model does, is more than its parameters.
        cloning = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
        if hasattr(value, "get_params") and cloning is BaseEstimator.__sklearn_clone__:
            settings = [output_config(value), metadata_requests(value)]
            return self._describe((type(value), value.get_params(deep=False), settings))
        return self._describe(type(value)), self._state(value)

    def _state(self, value: Any) -> bytes:
        met: list[Any] = []
        state = _digested(value, partial(_position, met))
        # A splitter holds a set, which pickles in another order in each process.
        splitter = any(_module(one).startswith("backfold.") for one in met)
        if self._code or splitter or any(_name(one)[0] != _module(one) for one in met):
            return digest(state, [self._definition(one) for one in met])
        # Ledgers hold this digest, which is steady unless the object holds code from beside a study.
        try:
            return digest(cloudpickle.dumps(value))
        except Exception:
            return state

    def _definition(self, value: Any) -> Any:
        """Covers all the code that can be reached from it, which may refer back to it."""
        if value not in self._known:
            reached, parts = [value], []
            for one in reached if self._code else ():
                body, met = self._body(one)
                parts.append((body, [_position(reached, other) for other in met]))
            self._known[value] = digest(parts) if self._code else _name(value)
        return self._known[value]

    def _body(self, value: Any) -> tuple[bytes, list[Any]]:
        """The digest of one definition, and the others that it refers to."""
        if value not in self._bodies:
            met: list[Any] = []
            content = _digested(self._content(value), partial(_position, met))
            self._bodies[value] = digest(_name(value), content), met
        return self._bodies[value]

    def _content(self, value: Any) -> Any:
        if is_source_module(value):
            return {name: vars(value)[name] for name in own_names(vars(value))}
        if isinstance(value, FunctionType):
            cells, defaults = cells_of(value), (value.__defaults__, value.__kwdefaults__)
            if not is_own(value):
                made = "<locals>" in value.__code__.co_qualname
                return _version(value.__globals__["__name__"]), (cells, defaults) if made else None
            needs = Needs.of(value)
            read = [(name, owner[name]) for owner, name in needs.values]
            read += [(name, held) for name, held in cells.items() if not is_source_module(held)]
            versions = [_version(name) for name in needs.libraries]
            return value.__code__, defaults, vars(value), read, needs.whole, versions
        if isinstance(value, type) and (is_own(value) or "<locals>" in value.__qualname__):
            return members_of(value), value.__bases__, type(value)
        name = _module(value)
        if is_compiled(module := sys.modules.get(name)) and is_user_module(module):
            return Path(str(getattr(module, "__file__", ""))).read_bytes()
        return _version(name)


def members_of(kind: type) -> dict[str, Any]:
    """What a class defines, without what Python and scikit-learn add to it."""
    return {
        name: member
        for name, member in vars(kind).items()
        if (not name.startswith(("__", "_abc")) or callable(getattr(member, "__func__", member)))
        and not (name.startswith("set_") and name.endswith("_request"))
    }


def _version(module: str) -> str | None:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return sys.version.split()[0]
    if version := getattr(sys.modules.get(package), "__version__", None):
        return str(version)
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _module(value: Any) -> str:
    return value.__name__ if isinstance(value, ModuleType) else str(value.__module__)


def _name(value: Any) -> tuple[str, str | None]:
    return public_name(_module(value)), getattr(value, "__qualname__", None)


def _position(found: list[Any], value: Any) -> int:
    if value not in found:
        found.append(value)
    return found.index(value)


class _Describer(cloudpickle.Pickler):
    """Finds code wherever an object holds it. What it writes is the same in every process."""

    refer: Callable[[Any], Any]

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType | ModuleType):
            return self.refer(value)
        if type(value) is str:
            # A new object each time, for pickle writes equal strings differently if they are one object.
            return bytearray(public_name(value), "utf-8", "surrogatepass")
        if type(value) in (set, frozenset):
            return sorted(_digested(item, self.refer) for item in sorted(value, key=repr))
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames
            return [value.co_code, value.co_names, value.co_consts, value.co_exceptiontable, arguments]
        return None

    def reducer_override(self, value: Any) -> Any:
        return reduce_object(value)


def _digested(value: Any, refer: Callable[[Any], Any]) -> bytes:
    describer = _Describer(sink := io.BytesIO(), 5)
    describer.refer = refer
    try:
        describer.dump(value)
    except Exception:
        # What cannot be described must never match a stored result.
        return uuid.uuid4().bytes
    return digest(sink.getvalue())
