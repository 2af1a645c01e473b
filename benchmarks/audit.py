"""CPU time of the leak audit and the drift table, on a small table and a large one.

python -m benchmarks.audit [--rows 5000000] [--features 50]
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from backfold.audit.auditing import audit
from backfold.audit.drift import drift_table
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.study.spec import StudySpec
from backfold.sweep.plan import Plan


def planned(rows: int, features: int, entities: int) -> Plan:
    random, row = np.random.default_rng(0), np.arange(rows)
    frame = pd.DataFrame(random.standard_normal((rows, features), np.float32), copy=False).add_prefix("x")
    frame = frame.assign(t=row // entities, e=row % entities, y=random.standard_normal(rows))
    study = {
        "data": {"time": "t", "entity": "e", "target": "y", "horizon": 5},
        "split": {"groups": 20 if entities > 1 else 6},
        "models": {"ridge": {"estimator": Ridge()}},
    }
    return make_plan(load_inputs(StudySpec.checked(study), frame))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--features", type=int, default=50)
    options = parser.parse_args()
    print("| rows | features | splits | audit, ms | drift, ms |\n|---|---|---|---|---|")
    for rows, features, entities, repeats in (1260, 10, 1, 50), (options.rows, options.features, 500, 2):
        ready, seconds = planned(rows, features, entities), []
        for work, given in (audit, ready), (drift_table, ready.table):
            began = time.process_time()
            for _ in range(repeats):
                work(given)
            seconds.append((time.process_time() - began) / repeats)
        times = " | ".join(f"{value * 1e3:.1f}" for value in seconds)
        print(f"| {rows:,} | {features} | {len(ready.folds)} | {times} |")


if __name__ == "__main__":
    main()
