"""Finds what a function takes from its own module and from others, as they are in memory."""

import builtins
import dis
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any

from backfold.usercode.modules import Snapshot, is_compiled, is_user_module, is_user_package
from backfold.usercode.restoring import IMPORTED

Import = tuple[str, int, bool]
"""The name, the level, and whether it is a `from` import."""


@dataclass
class Needs:
    """Of a user's module that is only read as `module.name`, just those names are needed."""

    values: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    """Names in a module's globals, whose values are needed whole."""
    links: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    """Names that lead to another of the user's modules."""
    imports: dict[Import, ModuleType] = field(default_factory=dict)
    """What its imports of the user's modules give."""
    whole: list[ModuleType] = field(default_factory=list)
    """Modules that it imports or closes over, and hands on, so that any name in them may be read."""
    libraries: list[str] = field(default_factory=list)
    """The other top-level packages that it imports."""

    @classmethod
    def of(cls, function: FunctionType) -> "Needs":
        """Imports those of the user's modules that the code would import, which fixes their contents."""
        needs, steps, names = cls(), list(_steps(function.__code__)), function.__globals__
        bound = [(name, value) for name, value in cells_of(function).items() if is_source_module(value)]
        bound += needs._read_imports(steps, names)
        for number, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                needs._follow(names, [step.argval, *_attributes(steps, number)])
                if step.argval in ("globals", "eval"):
                    needs.values += [(names, name) for name in own_names(names)]
            if "LOAD_FAST" in step.opname or step.opname in ("LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME"):
                # From Python 3.13, one step may handle two variables.
                variables = step.argval if isinstance(step.argval, tuple) else (step.argval,)
                for variable, module in bound:
                    path = _attributes(steps, number) if variable == variables[-1] else []
                    if variable in variables and not needs._enter(module, path):
                        needs.whole.append(module)
        return needs

    def _read_imports(self, steps: list[dis.Instruction], names: dict[str, Any]) -> list[tuple[str, Any]]:
        """Returns the variables that come to hold a user's module."""
        bound: list[tuple[str, Any]] = []
        module: Any = None
        held: Any = None
        for number, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, items = steps[number - 2].argval, steps[number - 1].argval
                held = module = _user_import(step.argval, names, items, level)
                if module:
                    self.imports[step.argval, level, bool(items)] = module
                elif not level:
                    self.libraries.append(step.argval.partition(".")[0])
            elif step.opname == "IMPORT_FROM" and module:
                held = getattr(module, step.argval, None)
                (self.links if is_source_module(held) else self.values).append((vars(module), step.argval))
                # `import a.b.c as d` goes down a level with each step.
                module = module if items else held
            elif step.opname.startswith("STORE_"):
                if is_source_module(held):
                    bound.append((step.argval[0] if isinstance(step.argval, tuple) else step.argval, held))
                held = None
        self.values = [(owner, name) for owner, name in self.values if name in owner]
        return bound

    def _follow(self, names: dict[str, Any], path: list[str]) -> None:
        if (name := path[0]) in names:
            linked = is_source_module(names[name]) and self._enter(names[name], path[1:])
            (self.links if linked else self.values).append((names, name))

    def _enter(self, module: ModuleType, path: list[str]) -> bool:
        if not path or path[0] == "__dict__":
            return False
        self._follow(vars(module), path if path[0] in vars(module) else ["__getattr__"])
        return True


def cells_of(function: FunctionType) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            cells[name] = cell.cell_contents
    return cells


def is_source_module(value: Any) -> bool:
    return is_user_module(value) and not is_compiled(value)


def own_names(names: Mapping[str, Any]) -> list[str]:
    """A module's names, without those that Python gives it."""
    return [name for name in names if not name.startswith("__") or name == "__getattr__"]


def _user_import(name: str, names: dict[str, Any], items: Any, level: int) -> ModuleType | None:
    if known := names.get(IMPORTED, {}).get((name, level, bool(items))):
        return known
    snapshot, package = Snapshot.around(names), name.partition(".")[0]
    # An import that fails here fails again, and is reported, if the function ever comes to it.
    with suppress(Exception, SystemExit):
        if level or (snapshot and snapshot.holds(package)) or is_user_package(package):
            module = (snapshot.import_ if snapshot else builtins.__import__)(name, names, None, items, level)
            return module if is_source_module(module) else None
    return None


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _attributes(steps: list[dis.Instruction], number: int) -> list[str]:
    end = number + 1
    while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        end += 1
    return [step.argval for step in steps[number + 1 : end]]
