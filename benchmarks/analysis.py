"""Time and driver memory of all that follows the sweep, at 1 million rows and 200 candidates.

python -m benchmarks.analysis
"""

import time
import tracemalloc

import numpy as np
from sklearn.linear_model import Ridge

from backfold.run import steps
from backfold.run.state import Run
from backfold.study.spec import StudySpec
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
    with Run(StudySpec.checked(study), data=table) as run:
        for step in (steps.load, steps.plan, steps.store, steps.fit):
            step(run)

        def analyse():
            for step in (steps.assemble, steps.checks, steps.reduce):
                step(run)

        began = time.perf_counter()
        analyse()
        seconds = time.perf_counter() - began
        # A second time for the memory, because tracing slows it.
        tracemalloc.start()
        analyse()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    everything = CANDIDATES * len(run.selection.winner) * len(run.plan.table) * 8
    name = f"CPCV({groups},2){', trading' if trading else ''}"
    print(
        f"| {name} | {run.sweep.seconds:.1f} | {seconds:.1f} | {peak / 1e6:,.0f} | {everything / 1e6:,.0f} |",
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
