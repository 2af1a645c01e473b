"""How often `segments` calls chance a failure, where the model is as good as its baseline in every value."""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import backfold as bf

Case = Callable[[np.random.Generator, int], tuple[dict[str, np.ndarray], str]]


def _equal_errors(random: np.random.Generator, rows: int) -> tuple[dict[str, np.ndarray], str]:
    y, model, rival = random.standard_t(4, (3, rows))
    return {"y": y, "model": y + model, "rival": y + rival}, "neg_mean_absolute_error"


def _skewed_lead(random: np.random.Generator, rows: int) -> tuple[dict[str, np.ndarray], str]:
    """The baseline is usually closer, and now and then far out."""
    y, model = random.normal(size=(2, rows))
    rival = random.laplace(0, np.sqrt(0.5), rows)
    return {"y": y, "model": y + model, "rival": y + rival}, "neg_mean_squared_error"


def _rare_class(random: np.random.Generator, rows: int) -> tuple[dict[str, np.ndarray], str]:
    y = (random.random(rows) < 0.12).astype(int)
    model, rival = 1 / (1 + np.exp(-1.5 * y - random.normal(size=(2, rows))))
    return {"y": y, "model": model, "rival": rival}, "roc_auc"


def _noise(random: np.random.Generator, rows: int) -> tuple[dict[str, np.ndarray], str]:
    return {"y": (random.random(rows) < 0.12).astype(int), "model": random.random(rows)}, "roc_auc"


CASES: dict[str, Case] = {
    "equal errors, MAE": _equal_errors,
    "skewed lead, MSE": _skewed_lead,
    "rare class, ROC AUC": _rare_class,
    "noise against chance, ROC AUC": _noise,
}


def segments_of(case: Case, seed: int, values: int, steps: int) -> pd.DataFrame:
    columns, metric = case(np.random.default_rng(seed), values * steps)
    table = pd.DataFrame(columns).assign(
        time=np.repeat(range(steps), values), store=np.tile(range(values), steps)
    )
    models: dict[str, Any] = {name: {"column": name} for name in columns if name != "y"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return bf.backtest(
            table,
            models,
            bf.PurgedKFold(2),
            time="time",
            entity="store",
            target="y",
            horizon=0,
            metrics=metric,
            baselines=["rival" if "rival" in models else "constant"],
            segments="store",
            checks=[],
            workers=0,
        ).segments


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.segments", description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--values", type=int, default=200)
    parser.add_argument("--steps", type=int, default=120)
    given = parser.parse_args()
    print(
        "| case | runs with a value `behind` | with one `ahead` | intervals that hold 0 |\n|---|---|---|---|"
    )
    for name, case in CASES.items():
        runs = [segments_of(case, seed, given.values, given.steps) for seed in range(given.runs)]
        behind, ahead = (sum((run["finding"] == one).any() for run in runs) for one in ("behind", "ahead"))
        tested = pd.concat(runs).dropna(subset="low")
        held = ((tested["low"] <= 0) & (tested["high"] >= 0)).mean()
        print(f"| {name} | {behind} of {given.runs} | {ahead} | {held:.1%} of {len(tested):,} |", flush=True)


if __name__ == "__main__":
    main()
