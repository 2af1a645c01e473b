"""Leak-free backtests of models on time-ordered data."""

# Under `python -m`, the working folder still hides the libraries here, so nothing new is imported yet.
from functools import cache
from importlib import import_module


@cache
def _modules() -> dict[str, str]:
    """Each name of the stub is imported on first use, so that the command line starts at once."""
    import ast

    with open(f"{__path__[0]}/__init__.pyi", "rb") as stub:
        lines = [line for line in ast.parse(stub.read()).body if isinstance(line, ast.ImportFrom)]
    return {alias.name: str(line.module) for line in lines for alias in line.names}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "__all__":
        return __dir__()
    try:
        # `from backfold import cli` asks here too, so only a class's name may load the splitters.
        if name in _modules() or (name[:1].isupper() and name in __dir__()):
            return getattr(import_module(_modules().get(name, _modules()["*"])), name)
    except Exception as error:
        if cause := import_module("backfold.shadowing").explain_shadowing(error):
            raise ImportError(cause) from None
        raise
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*import_module(_modules()["*"]).__all__, *(name for name in _modules() if name != "*")]
