"""Finds the expression that set a variable, for when its value cannot or must not be pickled."""

import ast
import linecache
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import FunctionType
from typing import Any

from backfold.usercode.needs import Needs
from backfold.usercode.restoring import evaluate

_PROMPTS = {"input", "getpass"}


@dataclass(frozen=True)
class Expression:
    """It is evaluated when it is unpickled."""

    text: str
    function: FunctionType
    check: int | None = None
    """The checksum that its value must have then."""

    def __reduce__(self) -> Any:
        return evaluate, (self.text, self.function, self.check)

    @classmethod
    def find(cls, names: dict[str, Any], name: str, fits: Callable[[Any], bool]) -> "Expression | None":
        """One counts only if its value fits now: the file may have been edited since it ran."""
        for node, home in assignments(names, name):
            with suppress(Exception):
                function = as_function(node, home)
                circular = any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(node))
                if not circular and _PROMPTS.isdisjoint(function.__code__.co_names) and fits(function()):
                    return cls(ast.unparse(node), function)
        return None


def assignments(
    names: dict[str, Any], name: str, depth: int = 0
) -> Iterator[tuple[ast.expr, dict[str, Any]]]:
    """The expressions that may have set a name, the latest first, each with its globals."""
    for source in reversed(_sources(names)):
        for target, node in reversed(_bindings(source)):
            if target == name and isinstance(node, ast.expr):
                yield node, names
            elif target in (name, "*") and isinstance(node, ast.ImportFrom) and depth < 10:
                code = compile(ast.Module([node], []), "<import>", "exec")
                original = next((one.name for one in node.names if one.asname == name), name)
                for module in Needs.of(FunctionType(code, names)).imports.values():
                    yield from assignments(vars(module), original, depth + 1)


def _sources(names: dict[str, Any]) -> list[str]:
    if "__source__" in names:
        return [names["__source__"]]
    if file := names.get("__file__"):
        linecache.checkcache(file)
        return ["".join(linecache.getlines(file))]
    # A notebook keeps its cells here, with no time of change.
    entries: list[Any] = list(linecache.cache.values()) if names.get("__name__") == "__main__" else []
    return ["".join(entry[2]) for entry in entries if len(entry) == 4 and entry[1] is None]


@lru_cache(1024)
def _bindings(source: str) -> list[tuple[str, ast.AST]]:
    try:
        return list(_bound_in(ast.parse(source)))
    except SyntaxError:
        return []


def _bound_in(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Assignments outside functions, default arguments and `from` imports."""
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            pairs = zip(getattr(target, "elts", ()), getattr(node.value, "elts", ()), strict=False)
            every = [(target, node.value), *pairs]
            yield from ((left.id, right) for left, right in every if isinstance(left, ast.Name))
    elif isinstance(node, ast.ImportFrom):
        yield from ((alias.asname or alias.name, node) for alias in node.names)
    elif isinstance(node, ast.FunctionDef):
        given = node.args
        arguments = [*given.posonlyargs, *given.args, *given.kwonlyargs][::-1]
        defaults = zip(arguments, [*given.defaults, *given.kw_defaults][::-1], strict=False)
        yield from ((argument.arg, default) for argument, default in defaults if default)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _bound_in(child)


def as_function(node: ast.expr, names: dict[str, Any]) -> FunctionType:
    return eval(f"lambda: ({ast.unparse(node)})", names)
