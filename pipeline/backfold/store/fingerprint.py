"""Digests of estimators and functions that change whenever their behaviour may."""

import ast
import importlib.metadata
import inspect
import sys
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator

from backfold.store.digest import digest
from backfold.study.usercode import is_user_module

_ALWAYS_USED = ("numpy", "scipy", "sklearn", "pandas")
_OWN_LAYERS = ("data", "splits", "scoring", "fitting")
_OUTSIDE_PARAMS = ("_sklearn_output_config", "_metadata_request")


def own_source() -> bytes:
    """A digest of the part of backfold that decides a fit's result."""
    root = Path(__file__).parents[1]
    return digest(
        *(file.read_bytes() for layer in _OWN_LAYERS for file in sorted((root / layer).rglob("*.py")))
    )


class Fingerprints:
    """Reads each source file once, so it must not outlive a run.

    With `code=False` it goes by names and parameters alone: the same trial, whatever the versions.
    """

    def __init__(self, code: bool = True) -> None:
        self._code = code
        self._known: dict[Any, Any] = {}
        self._base: Any = None
        if code:
            self._base = digest(own_source(), [self._version(name) for name in _ALWAYS_USED])

    def of(self, value: Any) -> bytes:
        return digest(self._base, self._describe(value))

    def _describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str | bytes | np.generic):
            return value
        if isinstance(value, list | tuple):
            return type(value).__name__, [self._describe(item) for item in value]
        if isinstance(value, dict):
            return [(self._describe(key), self._describe(item)) for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._describe(item)) for item in value)
        if isinstance(value, type | FunctionType | ModuleType):
            return self._definition(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, self._describe(value.co_consts)
        if isinstance(value, partial):
            return self._describe((value.func, value.args, value.keywords))
        # One that clones itself in its own way, as a frozen model does, is more than its parameters.
        cloning = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
        if hasattr(value, "get_params") and cloning is BaseEstimator.__sklearn_clone__:
            settings = [getattr(value, name, None) for name in _OUTSIDE_PARAMS]
            return self._describe((type(value), value.get_params(deep=False), settings))
        return self._describe(type(value)), _pickled(value)

    def _definition(self, value: Any) -> Any:
        if value not in self._known:
            is_module = isinstance(value, ModuleType)
            module = value if is_module else sys.modules.get(value.__module__)
            # Set first, so that definitions that refer to each other end.
            self._known[value] = name = (
                getattr(module, "__name__", None),
                getattr(value, "__qualname__", None),
            )
            if not self._code:
                return name
            if module is None or module.__name__ == "__main__" or is_user_module(module):
                sources = self._sources(module) if module and module.__name__ != "__main__" else None
                self._known[value] = digest(name, sources, None if is_module else self._body(value))
            else:
                closure = self._closure(value) if isinstance(value, FunctionType) else None
                self._known[value] = digest(name, self._version(module.__name__), closure)
        return self._known[value]

    def _body(self, value: Any) -> Any:
        """The code as it is in memory, with the globals that it reads: a notebook has no file."""
        if isinstance(value, type):
            members = {
                name: getattr(member, "__func__", None) or getattr(member, "fget", member)
                for name, member in vars(value).items()
                if (not name.startswith(("__", "_abc")) or inspect.isfunction(member))
                and not (name.startswith("set_") and name.endswith("_request"))
            }
            return self._describe((members, value.__bases__))
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        return self._describe(
            (value.__code__, value.__defaults__, value.__kwdefaults__, used)
        ), self._closure(value)

    def _closure(self, function: FunctionType) -> Any:
        return self._describe(
            [cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell)]
        )

    def _sources(self, module: ModuleType) -> bytes:
        """The module's file, the user's files that it imports, and their libraries' versions."""
        if (module, "sources") not in self._known:
            file = Path(module.__file__ or "")
            root = file.parents[module.__name__.count(".") + (file.name == "__init__.py")]
            seen: dict[Any, Any] = {}
            waiting = [file]
            while waiting:
                if (file := waiting.pop()) in seen or not file.is_file():
                    continue
                seen[file] = file.read_bytes()
                for folder, name in _imports(file, seen[file], root) if file.suffix == ".py" else ():
                    path = folder.joinpath(*name.split("."))
                    waiting += [path.with_suffix(".py"), path / "__init__.py"]
                    if is_user_module(other := sys.modules.get(name)):
                        waiting.append(Path(getattr(other, "__file__", "")))
                    elif folder == root and not any(root.glob(f"{name.partition('.')[0]}*")):
                        seen[name] = self._version(name)
            self._known[module, "sources"] = digest(*seen.values())
        return self._known[module, "sources"]

    def _version(self, module: str) -> str | None:
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names:
            return sys.version.split()[0]
        if version := getattr(sys.modules.get(package), "__version__", None):
            return str(version)
        try:
            return importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            return None


def _pickled(value: Any) -> bytes:
    try:
        return digest(cloudpickle.dumps(value))
    except Exception:
        # What cannot be described must never match a stored result.
        return uuid.uuid4().bytes


def _names(code: CodeType) -> list[str]:
    nested = [
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    ]
    return [*code.co_names, *nested]


def _imports(file: Path, source: bytes, root: Path) -> Iterator[tuple[Path, str]]:
    """The folder and dotted name of all that a file may import, inside functions too."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((root, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            folder = file.parents[node.level - 1] if node.level else root
            if node.module:
                yield folder, node.module
            yield from ((folder, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names)
