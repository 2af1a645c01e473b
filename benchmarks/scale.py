"""Driver memory over 100,000 fits, a rerun from the store, and efficiency on 64 workers.

    python -m benchmarks.scale [--share 0.1]

It prints the table of docs/clusters.md, and fails if a target is missed.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sklearn.base import BaseEstimator, RegressorMixin

import backfold
from backfold.cluster.progress import Progress
from backfold.data.synthetic import make_regression
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.sweep.executor import Executor
from backfold.sweep.scoring import ScoreSweep
from benchmarks.timing import driver_seconds, print_table

ROWS, SLOTS, SLEEP = 2000, 64, 1
Figure = tuple[str, str, str, bool]


class StandIn(RegressorMixin, BaseEstimator):
    """Sleeps instead of learning, so that two cores can play many."""

    def __init__(self, number: int = 0, seconds: float = 0) -> None:
        self.number, self.seconds = number, seconds

    def fit(self, X: Any, y: Any) -> "StandIn":
        if self.seconds:
            time.sleep(self.seconds)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return X.to_numpy()[:, 0] / (2 + self.number)


class Meter(Progress):
    """Notes the driver's memory as each batch arrives."""

    def __init__(self) -> None:
        self.fits: list[int] = []
        self.memory: list[int] = []
        self._process = psutil.Process()

    def advance(self, fits: int) -> None:
        self.fits.append(fits)
        self.memory.append(self._process.memory_info().rss)

    def peak_until(self, share: float) -> float:
        done = np.cumsum(self.fits)
        return max(self.memory[: np.searchsorted(done, share * done[-1]) + 1]) / 1e6


def study_of(groups: int, candidates: float, seconds: float, workers: int, store: Path) -> backfold.Study:
    model = {"estimator": StandIn(seconds=seconds), "grid": {"number": range(max(2, round(candidates)))}}
    keys = {
        "data": {"time": "time", "target": "y", "horizon": 1},
        "split": {"scheme": "cpcv", "groups": groups, "test_groups": 2},
        "models": {"stand_in": model},
        "checks": [],
        "cluster": {"workers": workers},
        "store": str(store),
    }
    return backfold.Study(keys, make_regression(ROWS))


def metered_sweep(study: backfold.Study) -> tuple[ScoreSweep, Meter, float]:
    """Also the CPU seconds of this process and of the one that holds the scheduler."""
    planned, meter = make_plan(load_inputs(study.spec, make_regression(ROWS))), Meter()
    with Executor(planned, meter) as executor:
        executor.runner()
        sweep, began = executor.sweep("Sweep", planned.folds), driver_seconds()
        if failures := sweep.run().failures:
            raise SystemExit(f"A fit failed: {next(iter(failures.values()))}")
        return sweep, meter, driver_seconds() - began


def many_fits(share: float, store: Path) -> list[Figure]:
    sweep, meter, cpu = metered_sweep(study_of(16, 834 * share, 0, 2, store))
    fits, early, late = sum(meter.fits), meter.peak_until(0.2), meter.peak_until(1)
    stored = sum(file.stat().st_size for file in store.rglob("*.arrow"))
    return [
        (f"{fits:,} instant fits on 2 workers", f"{sweep.seconds:.1f} s", "", True),
        (
            "driver's peak memory after 20% and 100% of them",
            f"{early:.0f} MB, {late:.0f} MB",
            "within 15%",
            late < 1.15 * early,
        ),
        ("driver's CPU per fit, all told", f"{cpu / fits * 1e6:.0f} µs", "", True),
        ("stored scores per fit", f"{stored / fits:.0f} bytes", "", True),
    ]


def rerun(share: float, store: Path) -> list[Figure]:
    study, seconds = study_of(6, 3 * share, SLEEP, 2, store), []
    for _ in range(2):
        began = time.perf_counter()
        fits = study.run().summary["fits"]["requested"]
        seconds.append(time.perf_counter() - began)
    ratio = seconds[0] / seconds[1]
    found = f"{seconds[0]:.1f} s, {seconds[1]:.2f} s: {ratio:.0f}x"
    return [(f"a whole run of {fits} fits of {SLEEP} s, and its rerun", found, "20x", ratio >= 20)]


def many_workers(share: float, store: Path) -> list[Figure]:
    sweep, meter, cpu = metered_sweep(study_of(10, 71 * share, SLEEP, SLOTS, store))
    fits, batches = sum(meter.fits), len(meter.fits)
    efficiency = fits * SLEEP / SLOTS / sweep.seconds
    return [
        (
            f"efficiency of {SLOTS} workers on {fits:,} fits of {SLEEP} s",
            f"{efficiency:.1%}",
            "90%",
            efficiency >= 0.9,
        ),
        ("CPU of driver and scheduler per batch (c)", f"{cpu / batches * 1e3:.1f} ms", "", True),
        ("mean length of a batch (b)", f"{fits * SLEEP / batches:.2f} s", "", True),
        ("workers that would fill the driver's core (b / c)", f"{fits * SLEEP / cpu:.0f}", "", True),
    ]


def main() -> None:
    parts = {part.__name__: part for part in (many_fits, rerun, many_workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the candidates, for a quick trial")
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    asked, figures = parser.parse_args(), []
    for name in asked.parts:
        with tempfile.TemporaryDirectory() as store:
            figures += parts[name](asked.share, Path(store))
    rows = [
        {"what": what, "measured": found, "target": target + " (missed)" * (not met)}
        for what, found, target, met in figures
    ]
    print_table("Scale", rows)
    if asked.share == 1 and not all(met for *_, met in figures):
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
