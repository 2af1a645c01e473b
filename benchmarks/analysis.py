"""Time and driver memory of all that follows the sweep, at 1 million rows and 200 candidates.

python -m benchmarks.analysis
"""

import time
import tracemalloc

import numpy as np
from sklearn.linear_model import Ridge

from backfold.run.checks import Checked
from backfold.run.loading import load
from backfold.run.steps import make_ready
from backfold.run.summarising import reduce
from backfold.study.spec import StudySpec
from backfold.sweep.executor import Executor
from backfold.sweep.scoring import Sweep
from backfold.sweep.selection import assemble
from benchmarks.markets import FEATURES, market

CANDIDATES = 200


def measure(table, groups, trading):
    study = {
        "data": {"time": "time", "entity": "entity", "target": "y", "horizon": 5, "features": FEATURES},
        "split": {"groups": groups},
        "models": {"ridge": {"estimator": Ridge(), "grid": {"alpha": np.geomspace(1, 1e8, CANDIDATES)}}},
        "trading": {"price": "price", "position": "proportional"} if trading else None,
        "checks": [],
        "cluster": {"workers": 2},
        "store": None,
    }
    ready = make_ready(load(StudySpec.checked(study), table), None, open_sealed=False)
    with Executor(ready.plan) as executor:
        sweep = Sweep.over(executor, "Sweep", ready.plan.folds)
        board = sweep.complete()
        began = time.perf_counter()
        main = assemble(executor, board)
        reduce(sweep, main, Checked(), ready.findings, CANDIDATES)
        seconds = time.perf_counter() - began
        # A second time for the memory, because tracing slows it.
        tracemalloc.start()
        reduce(sweep, assemble(executor, board), Checked(), ready.findings, CANDIDATES)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    everything = CANDIDATES * len(main.winner) * len(ready.plan.table) * 8
    name = f"CPCV({groups},2){', trading' if trading else ''}"
    print(
        f"| {name} | {sweep.seconds:.1f} | {seconds:.1f} | {peak / 1e6:,.0f} | {everything / 1e6:,.0f} |",
        flush=True,
    )


def main():
    table = market(0, steps=5000, entities=200, strength=0.02)
    print(
        "| study | sweep, s | analysis, s | its peak, MB | all predictions would be, "
        "MB |\n|---|---:|---:|---:|---:|"
    )
    for groups, trading in ((6, False), (10, False), (6, True)):
        measure(table, groups, trading)


if __name__ == "__main__":
    main()
