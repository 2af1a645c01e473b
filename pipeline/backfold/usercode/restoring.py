"""Rebuilds pickled code, apart from `sys.modules`. Saved models call these functions by name."""

import builtins
import pickle
import zlib
from functools import cached_property, lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from backfold.errors import InputError

FORMAT = 3
"""Of a saved model. Format 1 is a bare pickle, with no number, and format 2 holds no trading rules."""
IMPORTED = "__imported__"
last_definitions: list[Any] = []
"""The user's functions and classes in the last payload that was loaded, in the same order in any process."""


def unpickle(number: int, content: bytes) -> Any:
    if number > FORMAT:
        raise InputError(f"The model has format {number}, from a newer backfold. Upgrade to read it.")
    return pickle.loads(content)


def new_module(identity: dict[str, Any]) -> ModuleType:
    """An empty module, whose functions import the user's modules that were pickled with them."""
    module, imported = ModuleType(identity.get("__name__", "__main__")), dict[Any, ModuleType]()

    def import_(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        known = imported.get((name, level, bool(fromlist)))
        return known or builtins.__import__(name, globals, locals, fromlist, level)

    vars(module).update(identity, __builtins__=vars(builtins) | {"__import__": import_})
    setattr(module, IMPORTED, imported)
    return module


def same(value: Any) -> Any:
    return value


def with_definitions(value: Any, definitions: list[Any]) -> Any:
    last_definitions[:] = definitions
    return value


def new_function(code: CodeType, module: ModuleType) -> FunctionType:
    return FunctionType(code, vars(module), closure=tuple(CellType() for _ in code.co_freevars))


def fill(target: Any, state: dict[str, Any]) -> None:
    """Comes after the making of a function or module, since what it needs may refer back to it."""
    for module, name, value in state.get("globals", ()):
        setattr(module, name, value)
    for name, value in state.get("attributes", {}).items():
        setattr(target, name, value)
    for name, value in state.get("cells", {}).items():
        target.__closure__[target.__code__.co_freevars.index(name)].cell_contents = value
    if state.get("imports"):
        target.__globals__[IMPORTED].update(state["imports"])


def checksum(text: str) -> int:
    """Long enough to notice a change, and too short to recover the text from."""
    return zlib.crc32(repr(text).encode()) & 0xFFFF


def evaluate(expression: str, function: FunctionType, check: int | None) -> Any:
    advice = "Its value is not saved with the model. Set up the environment as it was for the run."
    try:
        value = function()
    except Exception as error:
        raise InputError(
            f"The model needs `{expression}`, which fails ({type(error).__name__}: {error}). {advice}"
        ) from error
    if check is not None and checksum(value) != check:
        raise InputError(f"The model needs `{expression}`, which differs here. {advice}")
    return value


def new_lru_cache(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def new_cached_property(function: Any, name: str) -> Any:
    made = cached_property(function)
    made.attrname = name
    return made
