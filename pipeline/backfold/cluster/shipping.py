"""Pickles the user's code by value, and finds what else that code needs."""

import dis
import importlib.util
import io
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from backfold.study.usercode import is_user_module

TakeBuffer = Callable[[pickle.PickleBuffer], bool]
_registering = threading.Lock()


@dataclass(frozen=True)
class Pickled:
    content: bytes
    referred: set[str]
    """The top-level packages of all its classes and functions."""
    imported: set[str]
    """The top-level packages that its functions import when they run."""


def pickled(value: Any, take_buffer: TakeBuffer | None = None) -> Pickled:
    """The user's classes and functions go by value, so that workers need none of the user's files."""
    with _registering:
        registered = cloudpickle.list_registry_pickle_by_value()
        own = [
            module
            for name, module in list(sys.modules.items())
            if name not in registered and is_user_module(module) and module.__name__ == name
        ]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            sink = io.BytesIO()
            pickler = _NotingPickler(sink, take_buffer)
            pickler.dump(value)
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)
    return Pickled(sink.getvalue(), pickler.referred, pickler.imported)


class _NotingPickler(cloudpickle.Pickler):
    def __init__(self, sink: io.BytesIO, take_buffer: TakeBuffer | None) -> None:
        super().__init__(sink, protocol=5, buffer_callback=take_buffer)
        self.referred: set[str] = set()
        self.imported: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type | FunctionType | ModuleType):
            module = value.__name__ if isinstance(value, ModuleType) else value.__module__
            self.referred.add(package := str(module).partition(".")[0])
            if isinstance(value, FunctionType) and reduced is not NotImplemented:
                self.imported.update(_imports(value.__code__, package))
        return reduced


def sources_of(packages: set[str]) -> tuple[dict[str, bytes], set[str]]:
    """The user's files that importing these may run, by path; and every package met on the way."""
    files: dict[str, bytes] = {}
    waiting, met = set(packages), set[str]()
    while waiting:
        met.add(package := waiting.pop())
        for name, file in _own_files(package):
            files[name] = file.read_bytes()
            with suppress(SyntaxError, ValueError):
                waiting |= set(_imports(compile(files[name], name, "exec"), package)) - met
    return files, met


def _own_files(package: str) -> Iterator[tuple[str, Path]]:
    try:
        spec = None if package == "__main__" else importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    folders = spec.submodule_search_locations
    for root in map(Path, folders or [str(spec.origin)]):
        stand_in = ModuleType(package)
        stand_in.__file__ = str(root)
        if is_user_module(stand_in):
            for file in root.rglob("*.py") if folders else [root] * (root.suffix == ".py"):
                yield Path(package, file.relative_to(root)).as_posix() if folders else file.name, file


def _imports(code: CodeType, package: str) -> Iterator[str]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for number, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            relative = steps[number - 2].argval
            yield package if relative else step.argval.partition(".")[0]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imports(constant, package)
