"""Imported only by the fork server, to make it the template of every process that fits."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from backfold.cluster.exhaustion import explain_exhaustion
from backfold.cluster.streams import guard_streams


def _show(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    """Whoever asked for a process reports that it could not be made."""
    if not isinstance(error, EOFError) and not explain_exhaustion(error):
        sys.__excepthook__(kind, error, trace)


sys.excepthook = _show
guard_streams()
gc.disable()
# Whoever needs a library that cannot be loaded meets the same error, and can report it.
with suppress(Exception):
    for _name in ("distributed", "backfold.cluster.worker_state", "backfold.fitting.batch"):
        import_module(_name)
    import_module("backfold.fitting.jobs").thread_pools()
# Otherwise each child's first collection would touch, and so copy, every page.
gc.freeze()
gc.enable()

# Unloading the libraries takes time, during which the driver's output pipes would stay open.
atexit.register(os._exit, 0)
