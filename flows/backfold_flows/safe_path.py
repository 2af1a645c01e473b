"""Prefect starts a run with `python -m`, under which a signal.py in the working folder hides Python's own."""

import os

_VARIABLE, _OURS = "PYTHONSAFEPATH", "backfold"


def start_runs_with_safe_path() -> None:
    os.environ.setdefault(_VARIABLE, _OURS)


def restore_path_for_children() -> None:
    """In a run, so that a script which a model starts still finds the modules beside it."""
    if os.environ.get(_VARIABLE) == _OURS:
        del os.environ[_VARIABLE]
