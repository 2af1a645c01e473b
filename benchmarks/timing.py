"""Prepares a workload's folder, and times whole processes on it."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from backfold.checks.nested import Nested
from backfold.data.synthetic import make_classification, make_regression
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.splits.folds import Folds
from backfold.study.loading import load_study
from benchmarks.workloads import HORIZON, Workload

_PREFECT_HOME = tempfile.TemporaryDirectory()
_RUN = ("-m", "backfold", "run", "study.yaml", "--out", "out")
INTERFACES = {
    "python": ("-c", "import backfold; backfold.Study('study.yaml').run('out')"),
    "cli": _RUN,
    "flow": (*_RUN, "--prefect"),
}


@dataclass(frozen=True)
class Timing:
    sweep: float
    process: float
    scores: np.ndarray
    """(candidates, splits)"""


def write_study(workload: Workload, folder: Path) -> Path:
    make = make_classification if workload.classes else make_regression
    frame = make(workload.rows, features=workload.features, horizon=HORIZON, freq="min")
    frame.to_parquet(folder / "data.parquet")
    (folder / "study.yaml").write_text(workload.study_text())
    return folder / "study.yaml"


def write_splits(study: Path) -> int:
    """For the peers, beside the study. Returns the number of fits that they need."""
    planned = make_plan(load_inputs(load_study(study)))

    def positions(folds: Folds) -> list[tuple[np.ndarray, ...]]:
        pairs = ((fold.train, folds.test_rows(split)) for split, fold in enumerate(folds.folds))
        return [tuple(planned.table.row[rows.index(folds.timeline)] for rows in pair) for pair in pairs]

    nested = Nested(planned).inner if "nested" in planned.study.checks else []
    splits, inner = positions(planned.folds), [positions(folds) for folds in nested]
    study.with_name("splits.pickle").write_bytes(pickle.dumps((splits, inner)))
    return len(splits) + sum(map(len, inner)) * len(planned.candidates) if inner else planned.fits


def time_python(arguments: tuple[str, ...], folder: Path) -> tuple[float, str]:
    """The wall time and the output of a new interpreter."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment["PREFECT_HOME"] = _PREFECT_HOME.name
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"python {' '.join(arguments)} failed:\n{done.stderr}")
    return time.perf_counter() - began, done.stdout


def time_peer(peer: str, folder: Path) -> Timing:
    seconds, output = time_python(("-m", "benchmarks.peers", peer, str(folder)), Path(__file__).parents[1])
    result = json.loads(output)
    return Timing(result["sweep"], seconds, np.array(result["scores"]))


def time_backfold(interface: str, folder: Path) -> Timing:
    """With an empty store."""
    for name in ("store", "out"):
        shutil.rmtree(folder / name, ignore_errors=True)
    process, _ = time_python(INTERFACES[interface], folder)
    seconds = read_seconds(folder)
    if (nested := folder / "out/nested.parquet").exists():
        return Timing(
            seconds["sweep"] + seconds["nested"], process, pd.read_parquet(nested)["score"].to_numpy()[None]
        )
    scores = pd.read_parquet(folder / "out/scores.parquet")
    return Timing(
        seconds["sweep"], process, scores.pivot(index="candidate", columns="split", values="value").to_numpy()
    )


def read_seconds(folder: Path) -> dict[str, float]:
    return json.loads((folder / "out/summary.json").read_text())["seconds"]


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n")


def driver_seconds() -> float:
    """CPU time of this process and of its direct children, one of which holds the scheduler and nannies."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
