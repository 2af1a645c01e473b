"""Tells the user's modules from libraries, and imports what a study names, under a private package."""

import builtins
import importlib.util
import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import machinery
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from backfold.errors import InputError, suggest
from backfold.usercode.pools import reduce_in_pools

_PRIVATE = re.compile(r"_backfold_[0-9a-f]{32}\.")
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)
_importing = threading.RLock()


def public_name(text: str) -> str:
    """The text with modules named as the user names them."""
    return _PRIVATE.sub("", text)


def is_user_module(module: ModuleType | None) -> bool:
    """Whether a module is the user's own, as opposed to an installed library."""
    return isinstance(module, ModuleType) and is_user_namespace(vars(module))


def is_user_namespace(names: Mapping[str, Any]) -> bool:
    name = str(names.get("__name__"))
    if name == "__main__" or name not in sys.modules or _PRIVATE.match(name):
        return True
    return _is_user_path(name, [names["__file__"]] if names.get("__file__") else names.get("__path__", ()))


def is_user_package(name: str) -> bool:
    """For a top-level name, which is not imported to find out."""
    if name in sys.modules:
        return is_user_module(sys.modules[name])
    spec = importlib.util.find_spec(name)
    return spec is not None and _is_user_path(name, spec.submodule_search_locations or [str(spec.origin)])


def is_compiled(module: ModuleType | None) -> bool:
    return str(getattr(module, "__file__", "")).endswith(tuple(machinery.EXTENSION_SUFFIXES))


def _is_user_path(name: str, paths: Iterable[str]) -> bool:
    if name.partition(".")[0] in {"backfold", "backfold_flows", *sys.stdlib_module_names}:
        return False
    return any({"site-packages", "dist-packages"}.isdisjoint(Path(path).parts) for path in paths)


class Snapshot:
    """The modules in some folders. Each is read once, and their imports of each other stay inside."""

    def __init__(self, folders: Sequence[Path], name: str | None = None) -> None:
        self._name = name or f"_backfold_{uuid.uuid4().hex}"
        self._builtins = vars(builtins) | {"__import__": self.import_}
        self._root = sys.modules[self._name] = ModuleType(self._name)
        vars(self._root).update(__path__=[str(folder) for folder in folders], __snapshot__=self)
        # The processes that joblib starts for the user's code cannot import this package.
        cloudpickle.register_pickle_by_value(self._root)

    @staticmethod
    def around(names: Mapping[str, Any]) -> "Snapshot | None":
        """The one that holds the module with these globals."""
        root = sys.modules.get(str(names.get("__name__")).partition(".")[0])
        return vars(root).get("__snapshot__") if root else None

    def holds(self, package: str) -> bool:
        """A library that is already imported comes first, and any library comes before a plain folder."""
        if package in sys.modules and (package == "__main__" or not is_user_package(package)):
            return False
        if f"{self._name}.{package}" in sys.modules:
            return True
        spec = _find(f"{self._name}.{package}", self._root)
        return spec is not None and bool(
            spec.origin or is_user_package(package) or not importlib.util.find_spec(package)
        )

    def module(self, name: str) -> ModuleType:
        return self._load(f"{self._name}.{name}")

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Stands in for `__import__`."""
        package = name.partition(".")[0]
        if level:
            module = self._load(importlib.util.resolve_name("." * level + name, globals["__package__"]))
        elif self.holds(package):
            module = self.module(name)
        else:
            return builtins.__import__(name, globals, locals, fromlist, level)
        if not fromlist:
            return self.module(package)
        for item in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
            if not hasattr(module, item) and _find(inner := f"{module.__name__}.{item}", module):
                self._load(inner)
        return module

    def _load(self, name: str) -> ModuleType:
        with _importing:
            above, _, last = name.rpartition(".")
            parent = self._load(above) if above else self._root
            if name in sys.modules:
                return sys.modules[name]
            if (spec := _find(name, parent)) is None:
                raise ModuleNotFoundError(f"No module named {public_name(name)!r}", name=public_name(name))
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                self._execute(module, spec)
            except BaseException:
                del sys.modules[name]
                raise
            setattr(parent, last, module)
            return module

    def _execute(self, module: ModuleType, spec: Any) -> None:
        if not isinstance(spec.loader, machinery.SourceFileLoader):
            spec.loader.exec_module(module)
            return
        reduce_in_pools(_reduce_definition)
        # Never from bytecode, which is trusted by size and whole seconds, and so misses a quick edit.
        source = importlib.util.decode_source(Path(spec.origin).read_bytes())
        vars(module).update(__builtins__=self._builtins, __source__=source)
        exec(compile(source, spec.origin, "exec", dont_inherit=True), vars(module))


_snapshot = cache(Snapshot)


def _reduce_definition(value: Any) -> Any:
    """For a function or class of a snapshot, which a spawned process could not import."""
    module, name = str(getattr(value, "__module__", "")), getattr(value, "__qualname__", None)
    if name and _PRIVATE.match(module) and (root := sys.modules.get(module.partition(".")[0])):
        with suppress(AttributeError, KeyError):
            if attrgetter(name)(sys.modules[module]) is value:
                return _import_definition, (root.__path__, module, name)
    return None


def _import_definition(folders: list[str], module: str, name: str) -> Any:
    package, _, inner = module.partition(".")
    snapshot = Snapshot.around({"__name__": module}) or Snapshot(list(map(Path, folders)), package)
    return attrgetter(name)(snapshot.module(inner))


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


def _find(name: str, parent: ModuleType) -> machinery.ModuleSpec | None:
    finders = (machinery.FileFinder(folder, *_LOADERS) for folder in vars(parent).get("__path__", ()))
    found = [spec for finder in finders if (spec := finder.find_spec(name))]
    return min(found, key=lambda spec: spec.origin is None, default=None)
