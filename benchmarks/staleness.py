"""How often the staleness check finds ageing, on stable processes and on drifting ones.

python -m benchmarks.staleness --tables 100
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.splits.ages import cut_ages
from backfold.stats.ageing import ageing
from backfold.stats.paths import always
from backfold.study.spec import StudySpec
from backfold.sweep.executor import Executor

STEPS, FEATURES = 1500, 5
CASES: dict[str, dict[str, Any]] = {
    "stable, no signal": {"signal": 0},
    "stable": {},
    "stable, slow features, 10-step labels": {"memory": 0.95, "horizon": 10},
    "stable, 40 features": {"features": 40},
    "stable, classes": {"classes": True},
    "slow drift": {"drift": 0.5},
    "drift": {"drift": 1},
    "fast drift": {"drift": 2},
}


def make_table(
    seed: int,
    signal: float = 1,
    drift: float = 0,
    memory: float = 0,
    horizon: int = 1,
    features: int = FEATURES,
    classes: bool = False,
) -> pd.DataFrame:
    """The coefficients walk at random, by `drift` times their own size over the whole table."""
    random = np.random.default_rng(seed)
    x = lfilter([np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=(STEPS, features)), axis=0)
    walk = random.normal(size=x.shape).cumsum(axis=0) * drift / np.sqrt(STEPS)
    shocks = random.standard_t(5, STEPS + horizon - 1) * np.sqrt(0.6 / horizon)
    y = signal * (x * (1 + walk)).sum(axis=1) / np.sqrt(features) + np.convolve(
        shocks, np.ones(horizon), "valid"
    )
    return pd.DataFrame(x).add_prefix("x").assign(time=np.arange(STEPS), y=y > 0 if classes else y)


def finds_ageing(seed: int, **case: Any) -> bool:
    model = "LogisticRegression" if case.get("classes") else "Ridge"
    study = {
        "data": {"time": "time", "target": "y", "horizon": case.get("horizon", 1)},
        "split": {"scheme": "holdout"},
        "models": {"linear": {"steps": [{"class": f"sklearn.linear_model.{model}"}]}},
        "checks": [],
        "cluster": {"workers": 0},
        "store": None,
    }
    plan = make_plan(load_inputs(StudySpec.checked(study), make_table(seed, **case)))
    folds = cut_ages(plan.folds, 0)
    with Executor(plan) as executor:
        return bool(ageing(executor.predict(folds, always(folds, 0))[0], plan.metrics[0]).found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=100, help="for each case")
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    options = parser.parse_args()
    for name, case in CASES.items():
        if options.only in name:
            found = sum(finds_ageing(seed, **case) for seed in range(options.tables))
            print(f"{name}: {found} of {options.tables} ({found / options.tables:.1%})", flush=True)


if __name__ == "__main__":
    main()
