"""A model may start processes of its own, and none of them outlives the process that fits."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import distributed
import numpy as np
import psutil
import pytest

import backfold
from backfold.data.synthetic import make_regression
from sweeps import is_running, kill, start_module, wait_until

MODELS = """
import ctypes, functools, multiprocessing, os, signal, subprocess, sys, time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import joblib
from sklearn.linear_model import Ridge

FACTOR = None


@dataclass
class Answer:
    value: float


def set_factor(factor):
    global FACTOR
    FACTOR = factor


def scaled(value):
    from constants import ONE

    return Answer(ONE * FACTOR * value)


@functools.cache
def doubled(value):
    return 2 * value


class Pooled(Ridge):
    def __init__(self, how="none"):
        super().__init__()
        self.how = how

    def twice(self, value):
        return 2 * value

    def two(self):
        if self.how == "none":
            return 2
        if self.how == "futures":
            with ProcessPoolExecutor(1) as pool:
                return pool.submit(self.twice, 1).result()
        if self.how in ("loky", "multiprocessing"):
            return joblib.Parallel(2, backend=self.how)([joblib.delayed(self.twice)(1)])[0]
        with multiprocessing.get_context(self.how or None).Pool(1, set_factor, [2]) as pool:
            answer = pool.apply_async(scaled, [1]).get(120)
            assert isinstance(answer, Answer)
            assert pool.map(doubled, [3]) == [6]
            assert pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL
            return answer.value

    def fit(self, X, y):
        return super().fit(X, y * self.two() / 2)


class Parent(Ridge):
    def __init__(self, folder="", then="return"):
        super().__init__()
        self.folder, self.then = folder, then

    def fit(self, X, y):
        if self.then != "return":
            script = "trap '' TERM; echo; exec sleep 600"
            deaf = subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE)
            deaf.stdout.readline()
            (forked := multiprocessing.Process(target=time.sleep, args=[600])).start()
            children = [deaf, forked]
            if self.then == "hang":
                children.append(subprocess.Popen(["sleep", "600"], start_new_session=True))
            for child in children:
                Path(self.folder, f"child-{child.pid}").touch()
            Path(self.folder, "started").touch()
            os._exit(3) if self.then == "crash" else ctypes.PyDLL(None).sleep(600)
        return super().fit(X, y)
"""


def write_study(folder, model, grid, params=None, **keys):
    (folder / "parallel.py").write_text(MODELS)
    (folder / "constants.py").write_text("ONE = 1\n")
    make_regression(200).to_parquet(folder / "data.parquet")
    study = {
        "data": {"path": "data.parquet", "time": "time", "target": "y", "horizon": 1},
        "split": {"scheme": "holdout"},
        "models": {"own": {"steps": [{"class": f"parallel.{model}", "params": params or {}}], "grid": grid}},
        "checks": [],
        "deploy": False,
        "store": None,
        **keys,
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return folder / "study.yaml"


@contextmanager
def workers(place):
    """Yields the study's `cluster` section and the run's options."""
    if place != "remote":
        yield {"workers": int(place != "caller")} | ({"fit_timeout": 300} if place == "sandbox" else {}), {}
        return
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
    }
    with distributed.Client(n_workers=1, threads_per_worker=1, set_as_default=False, **options) as client:
        yield {}, {"client": client}


def assert_pools_work(folder, place, hows):
    with workers(place) as (cluster, options):
        study = write_study(folder, "Pooled", {"how": ["none", *hows]}, cluster=cluster)
        result = backfold.Study(study).run(**options)
    assert result.summary["fits"]["failed"] == 0, list(result.failures["cause"])
    scores = np.array([own["value"] for _, own in result.scores.groupby("candidate")])
    assert len(scores) == len(hows) + 1
    assert (scores == scores[0]).all()


def test_pools_work_on_a_local_worker(tmp_path):
    assert_pools_work(tmp_path, "local", ["", "futures", "multiprocessing"])


@pytest.mark.slow
@pytest.mark.parametrize("place", ["caller", "local", "sandbox", "remote"])
def test_every_kind_of_pool_works_everywhere(tmp_path, place):
    # The caller's fork server and joblib's processes would outlive the test.
    lasting = ["forkserver", "loky"] * (place != "caller")
    assert_pools_work(tmp_path, place, ["", "spawn", "futures", "multiprocessing", *lasting])


@contextmanager
def no_orphans(folder):
    def running():
        found = []
        for file in folder.glob("child-*"):
            with suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(int(file.name.partition("-")[2])))
        return list(filter(is_running, found))

    try:
        yield
        assert (folder / "started").exists()
        wait_until(lambda: not running(), 30)
    finally:
        kill(running())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "then", "cause"),
    [
        ("local", "crash", "status 3"),
        ("local", "hang", "fit_timeout"),
        ("remote", "crash", "status 3"),
        ("remote", "hang", "fit_timeout"),
    ],
)
def test_a_fit_that_crashes_or_times_out_leaves_no_process(tmp_path, place, then, cause):
    with workers(place) as (cluster, options), no_orphans(tmp_path):
        cluster |= {"fit_timeout": 5} if then == "hang" else {}
        grid, params = {"then": ["return", then]}, {"folder": str(tmp_path)}
        result = backfold.Study(write_study(tmp_path, "Parent", grid, params, cluster=cluster)).run(**options)
    assert list(result.failures["candidate"]) == [1]
    assert cause in result.failures["cause"].iloc[0]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["local", "sandbox"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_driver_leaves_none_of_a_models_processes(tmp_path, place, stop):
    with workers(place) as (cluster, _), no_orphans(tmp_path):
        study = write_study(
            tmp_path, "Parent", {"then": ["hang"]}, {"folder": str(tmp_path)}, cluster=cluster
        )
        run = start_module(
            *("backfold", "run", study, "--out", tmp_path / "out"),
            stdout=subprocess.DEVNULL,
            # A shell's background jobs inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            wait_until(lambda: (tmp_path / "started").exists() or run.poll() is not None)
            os.killpg(run.pid, stop)
            run.wait(60)
        finally:
            run.kill()
