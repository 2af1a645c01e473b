"""Measures what a sweep costs besides its fits: start-up, the scheduler, and memory."""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.study.loading import load_study
from backfold.sweep.executor import Executor
from backfold.sweep.scoring import ScoreSweep
from benchmarks.timing import (
    driver_seconds,
    print_table,
    read_seconds,
    time_backfold,
    time_python,
    write_study,
)
from benchmarks.workloads import workloads

_IMPORTS = ("-c", "import sklearn.linear_model, pandas, distributed")
_REPEATS = 3


def start_up(folder: Path, scale: float) -> list[dict[str, str]]:
    write_study(replace(workloads("small")["ridge"], rows=1000, features=5, groups=6), folder)
    help_, imports = (
        min(time_python(arguments, folder)[0] for _ in range(_REPEATS))
        for arguments in (("-m", "backfold", "--help"), _IMPORTS)
    )
    runs = [(time_backfold("cli", folder).process, read_seconds(folder)["cluster"]) for _ in range(_REPEATS)]
    study, cluster = min(runs)
    allowed = f"1.5 x {imports:.2f} s imports + {cluster:.2f} s cluster = {1.5 * imports + cluster:.2f} s"
    return [
        {"what": "`backfold --help`", "measured": f"{help_:.2f} s", "target": "0.3 s"},
        {"what": "a small study, with its report", "measured": f"{study:.2f} s", "target": allowed},
    ]


@contextmanager
def _ready_sweep(study: Path) -> Iterator[tuple[ScoreSweep, list[psutil.Process]]]:
    """With every process that its cluster has started."""
    planned = make_plan(load_inputs(load_study(study)))
    with Executor(planned) as executor:
        executor.runner()
        yield executor.sweep("Sweep", planned.folds), psutil.Process().children(recursive=True)


def scheduler(folder: Path, scale: float) -> list[dict[str, str]]:
    """The main thread feeds and stores. The rest is the client, the scheduler and the nannies."""
    trees = workloads("large")["trees"]
    grid = trees.grid | {"random_state": list(range(max(1, round(10 * scale))))}
    with _ready_sweep(write_study(replace(trees, grid=grid), folder)) as (sweep, children):

        def clocks() -> tuple[float, float, float]:
            fitting = [one for one in children if one.ppid() != psutil.Process().pid]
            return driver_seconds(), time.thread_time(), sum(sum(one.cpu_times()[:2]) for one in fitting)

        before = clocks()
        sweep.run()
        driver, main, workers = (now - then for now, then in zip(clocks(), before, strict=True))
    fits, total = f"{sweep.pending.size:,} fits", driver + workers
    shares = {"the scheduler and client": (driver - main, "5%"), "the whole driver": (driver, "")}
    return [
        {
            "what": f"{who}, {fits}",
            "measured": f"{seconds / total:.1%} of {total:.0f} CPU s",
            "target": target,
        }
        for who, (seconds, target) in shares.items()
    ]


def memory(folder: Path, scale: float) -> list[dict[str, str]]:
    """Resident memory, which counts the mapped table in full for each worker, although they share it."""
    ridge = replace(workloads("large")["ridge"], rows=round(5_000_000 * scale))
    plain = replace(
        ridge, title="clone-and-fit of a dummy", steps=[{"class": "sklearn.dummy.DummyRegressor"}], grid={}
    )
    study, data, rows = write_study(ridge, folder), ridge.rows * ridge.features * 8, []
    for workload in (replace(ridge, groups=6), replace(ridge, groups=12), replace(plain, groups=6)):
        study.write_text(workload.study_text())
        with _ready_sweep(study) as (sweep, children):
            peak = _peak_memory(sweep, children)
        what = f"a worker's peak, {ridge.rows:,} rows, {len(sweep.evaluations)} splits: {workload.title}"
        measured = f"{peak / data:.2f}x the data ({peak / 1e9:.2f} GB), in {sweep.seconds:.1f} s"
        rows.append({"what": what, "measured": measured, "target": "2.5x"})
    return rows


def _peak_memory(sweep: ScoreSweep, processes: list[psutil.Process]) -> int:
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.005):
            with suppress(psutil.Error):
                peak = max(peak, *(process.memory_info().rss for process in processes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        sweep.run()
    finally:
        done.set()
        watcher.join()
    return peak


def main() -> None:
    parts = {"start-up": start_up, "scheduler": scheduler, "memory": memory}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overheads", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument(
        "--scale", type=float, default=1, help="a share of the 108,000 fits and 5 million rows"
    )
    asked, rows = parser.parse_args(), []
    for name in asked.parts:
        with tempfile.TemporaryDirectory() as folder:
            rows += parts[name](Path(folder), asked.scale)
    print_table("Overheads", rows)


if __name__ == "__main__":
    main()
