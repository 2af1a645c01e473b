"""A call leaves its process as it found it, as seen by a script with no main guard."""

import json
import os
import subprocess
import sys

import distributed
import pytest

from sweeps import write_study

SCRIPT = """
import copy, gc, logging, multiprocessing, multiprocessing.spawn, os, signal, sys

# Importing these sets some of what is compared below, whoever does it.
import dask, distributed, psutil, sklearn, threadpoolctl

import backfold


class OwnCluster(distributed.LocalCluster):
    pass


def state():
    loggers = {name: one for name, one in logging.root.manager.loggerDict.items() if hasattr(one, "level")}
    return {
        "environment": dict(os.environ),
        "path": (list(sys.path), os.getcwd()),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "logging": {name: (one.level, list(one.filters)) for name, one in loggers.items() if name in known},
        "dask": copy.deepcopy(dask.config.config),
        "spawn": dict(vars(multiprocessing.spawn)),
        "pickler": getattr(multiprocessing.reduction.ForkingPickler, "reducer_override", None),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "children": psutil.Process().children(),
    }


print("began", flush=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
known = set(logging.root.manager.loggerDict)
before, modules = state(), dict(sys.modules)
study = backfold.Study("study.yaml")
assert study.run().summary["fits"]["failed"] == 0
if study.spec.cluster.is_local:
    study.plan(estimate=2)
    study.compare()
for name, value in state().items():
    assert value == before[name], (name, before[name], value)
assert modules.items() <= sys.modules.items()

# A pool of the caller's own would run this script again, as it would without backfold.
del __file__
with multiprocessing.get_context("forkserver").Pool(1) as pool:
    assert pool.apply(signal.getsignal, [signal.SIGINT]) is signal.default_int_handler
    assert pool.apply(os.getenv, ["OMP_NUM_THREADS"]) is None
    assert not pool.apply(eval, ["'backfold' in __import__('sys').modules"])
"""
ONE_WORKER = {"n_workers": 1, "threads_per_worker": 1}
JOB_QUEUE = {
    "cores": 1,
    "memory": "2GB",
    "scheduler_options": {"host": "127.0.0.1"},
    "worker_extra_args": ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"],
}


def assert_left_alone(folder, cluster):
    write_study(folder, cluster=cluster, store=None)
    (folder / "script.py").write_text(SCRIPT)
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    run = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout == "began\n"
    assert not list(folder.glob("*.pem"))
    return run.stderr


@pytest.mark.parametrize("cluster", [{"workers": 0}, {"workers": 2}, {"fit_timeout": 60}], ids=json.dumps)
def test_with_local_workers(tmp_path, cluster):
    assert assert_left_alone(tmp_path, cluster) == ""


def test_with_a_cluster_class_of_the_script(tmp_path):
    assert_left_alone(tmp_path, {"class": "__main__.OwnCluster", "params": ONE_WORKER})


def test_with_a_job_queue(tmp_path):
    assert_left_alone(
        tmp_path, {"class": "dask_jobqueue.local.LocalCluster", "params": JOB_QUEUE, "workers": 1}
    )


def test_with_a_running_scheduler(tmp_path):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(processes=False, **ONE_WORKER, **loopback) as cluster:
        assert_left_alone(tmp_path, {"address": cluster.scheduler_address})
