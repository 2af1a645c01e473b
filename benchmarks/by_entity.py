"""How often `by_entity` calls noise skill, where entities differ in level and features move slowly.

python -m benchmarks.by_entity --tables 150
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import backfold as bf

CASES: dict[str, dict[str, Any]] = {
    "noise, 8 entities": {"entities": 8},
    "noise, 20 entities, three trees": {"trees": True},
    "noise, 20 entities, classes": {"classes": True},
    "noise, 60 entities of very unequal size": {"entities": 60, "spread": 1.2},
    "signal, 20 entities": {"signal": 1},
}


def make_fleet(seed: int, entities: int = 20, spread: float = 0.3, signal: float = 0) -> pd.DataFrame:
    """Each column is its entity's own level and a slow wander. The features tell the entities apart."""
    random, parts = np.random.default_rng(seed), []
    for entity, steps in enumerate(5 + (30 * random.lognormal(0, spread, entities)).astype(int)):
        values = random.normal(size=4) + lfilter([0.15], [1, -0.95], random.normal(size=(steps, 4)), axis=0)
        values[:, 3] += signal * values[:, 0] + 0.2 * random.normal(size=steps)
        own = pd.DataFrame(values, columns=["x0", "x1", "x2", "y"])
        parts.append(own.assign(unit=entity, cycle=np.arange(steps)))
    return pd.concat(parts, ignore_index=True)


def shows_skill(seed: int, trees: bool = False, classes: bool = False, **shape: Any) -> bool:
    """By the tests alone, whatever the audit finds."""
    table = make_fleet(seed, **shape)
    model = (DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2, 6]}) if trees else Ridge()
    result = bf.backtest(
        table.assign(y=table["y"] > 0) if classes else table,
        {"model": LogisticRegression() if classes else model},
        bf.ByEntity(4, seed=seed),
        time="cycle",
        entity="unit",
        target="y",
        horizon=0,
        baselines=["constant"],
        checks=[],
        workers=0,
    )
    return result.summary["p_value"] < 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=150, help="for each case")
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    options = parser.parse_args()
    for name, case in CASES.items():
        if options.only in name:
            found = sum(shows_skill(seed, **case) for seed in range(options.tables))
            print(f"{name}: {found} of {options.tables} ({found / options.tables:.1%})", flush=True)


if __name__ == "__main__":
    main()
