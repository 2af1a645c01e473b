"""A small study whose fits can be counted, held up and made to misbehave, for tests with real processes."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil

import backfold
from backfold.data.synthetic import make_regression

FITS, FREE_FITS = 24, 10
# The look-ahead audit fits each of the four candidates once more.
AUDIT_FITS = 4
MODELS = f'''
import ctypes, os, signal, time
from contextlib import suppress
from pathlib import Path

from sklearn.linear_model import Ridge


class Watched(Ridge):
    """Logs each fit. After the first {FREE_FITS}, fits wait for as long as the file `hold` exists."""

    def __init__(self, alpha=1.0, folder="", fault=None):
        super().__init__(alpha=alpha)
        self.folder, self.fault = folder, fault

    def fit(self, X, y):
        from parts.scaling import halved

        folder = Path(self.folder)
        if (folder / "hold").exists() and len((folder / "log").read_text().split()) >= {FREE_FITS}:
            (folder / f"held-{{os.getpid()}}").touch()
            with suppress(FileNotFoundError):
                while (folder / "hold").read_text() != "gil":
                    time.sleep(0.02)
                (folder / f"stuck-{{os.getpid()}}").touch()
                ctypes.PyDLL(None).sleep(600)
        elif (folder / "hold").exists():
            # Instant fits would all go into the next batch, and leave none for a worker that joins.
            time.sleep(0.05)
        with (folder / "log").open("a") as log:
            log.write(f"{{os.getpid()}}\\n")
        if self.fault == "raise":
            raise RuntimeError("no good")
        if self.fault == "exit":
            os._exit(3)
        if self.fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hang":
            ctypes.PyDLL(None).sleep(600)
        return super().fit(X, halved(y))
'''


def write_study(folder, faults=(), rows=300, **keys):
    """4 splits x 6 candidates, and one more candidate for each fault."""
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    (folder / "watched.py").write_text(MODELS)
    (folder / "parts/__init__.py").touch()
    (folder / "parts/scaling.py").write_text("def halved(y):\n    from .two import TWO\n    return y / TWO\n")
    (folder / "parts/two.py").write_text("TWO = 2\n")
    (folder / "log").touch()
    make_regression(rows, freq="min").to_parquet(folder / "data.parquet")
    grid = [{"alpha": [1, 3, 10, 30, 100, 300]}] + [{"fault": list(faults)}] * bool(faults)
    step = {"class": "watched.Watched", "params": {"folder": str(folder)}}
    study = {
        "data": {"path": "data.parquet", "time": "time", "target": "y", "horizon": 1},
        "split": {"scheme": "purged_kfold", "splits": 4},
        "models": {"watched": {"steps": [step], "grid": grid}},
        "checks": [],
        "deploy": False,
        **keys,
    }
    (folder / "study.yaml").write_text(json.dumps(study))
    return folder / "study.yaml"


def calm_scores(folder, **keys):
    return backfold.Study(write_study(folder, store=None, **keys)).run(workers=0).scores


def assert_same(scores, calm):
    good = scores[scores["candidate"] < 6].reset_index(drop=True)
    pd.testing.assert_frame_equal(good, calm, check_exact=True)


def fits_made(folder):
    return len((folder / "log").read_text().split())


def held(folder, state="held"):
    """The processes whose fits wait at `hold`."""
    return [int(file.name.partition("-")[2]) for file in folder.glob(f"{state}-*")]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.05)
    return found


def start_module(*args, env=None, **options):
    command = [sys.executable, "-m", *map(str, args)]
    return subprocess.Popen(command, env=os.environ | (env or {}), start_new_session=True, **options)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def family_of(pid):
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]


def listening_sockets(process):
    with suppress(psutil.NoSuchProcess):
        return [socket for socket in process.net_connections() if socket.status == "LISTEN"]
    return []


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
