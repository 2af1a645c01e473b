"""One module a check. A study's `checks` names them, and `base.Check` is their interface."""

from importlib import import_module

from backfold.checks.base import Check


def check_named(name: str) -> type[Check]:
    module = import_module(f"{__name__}.{name}")
    return next(kind for kind in Check.__subclasses__() if kind.__module__ == module.__name__)
