"""Leak-free backtests of models on time-ordered data."""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

# Each name of the stub is imported on first use, so that the command line starts at once.
_MODULES = {
    alias.name: str(line.module)
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
_SPLITTERS = _MODULES.pop("*")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "__all__":
        return __dir__()
    # `from backfold import cli` asks here too, so only a class's name may load the splitters.
    if name in _MODULES or (name[:1].isupper() and name in __dir__()):
        return getattr(import_module(_MODULES.get(name, _SPLITTERS)), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*import_module(_SPLITTERS).__all__, *_MODULES]
