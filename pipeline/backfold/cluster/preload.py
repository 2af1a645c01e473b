"""Imported only by the fork server, to make it the template of every process that fits."""

import atexit
import gc
import os
from importlib import import_module

gc.disable()
for _name in ("distributed", "backfold.cluster.worker_state", "backfold.fitting.batch"):
    import_module(_name)
import_module("backfold.fitting.jobs").thread_pools()
# Otherwise each child's first collection would touch, and so copy, every page.
gc.freeze()
gc.enable()

# Unloading the libraries takes time, during which the driver's output pipes would stay open.
atexit.register(os._exit, 0)
