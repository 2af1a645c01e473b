"""How often a search, in one run or over several, ends in `skill`.

python -m benchmarks.repeated_search [--scale 1] [--only TEXT] [--jobs 2]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

import backfold
from benchmarks.calibration import SCHEMES
from benchmarks.markets import FEATURES, market


class Column(RegressorMixin, BaseEstimator):
    """Predicts one feature, so it needs no training."""

    def __init__(self, number=0, scale=1e-3):
        self.number, self.scale = number, scale

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.number] * self.scale


def noise(seed, columns):
    """Prices, and features that are independent of them and of each other."""
    table = market(seed, steps=500, horizon=1)[["time", "y", "price"]]
    features = np.random.default_rng([seed, 1]).normal(size=(len(table), columns))
    return table.join(pd.DataFrame(features).add_prefix("x"))


def run(table, estimator, grid, *, scheme="CPCV(6,2)", metric="r2", store=None, features=None, horizon=1):
    features = features or list(table.filter(regex=r"^x\d"))
    study = {
        "data": {"time": "time", "target": "y", "horizon": horizon, "features": features},
        "split": SCHEMES[scheme],
        "models": {"model": {"estimator": estimator, "grid": grid}},
        "metrics": [metric],
        "trading": {"price": "price"} if metric == "net_sharpe" else None,
        "checks": [],
        "store": store,
    }
    return backfold.Study(study, table).run(workers=0).summary


def passes(summary):
    """Whether the headline's own test does, and whether the verdict does."""
    return summary["headline"]["p_value"] < 0.05, summary["verdict"] == "skill"


def one_run(count, scheme, metric, seed):
    grid = {"number": list(range(count))}
    return passes(run(noise(seed, count), Column(), grid, scheme=scheme, metric=metric))


def coarse_then_fine(count, metric, seed):
    with TemporaryDirectory() as store:
        search = partial(run, noise(seed, count), Column(), metric=metric, store=store)
        winner = search({"number": list(range(count))})["selected"]
        return passes(search({"number": [winner], "scale": [9e-4, 1e-3, 1.1e-3]}))


def one_feature_a_run(count, rerun_best, seed):
    """Either stops at the first `skill`, or tries all and then the best again."""
    with TemporaryDirectory() as store:
        attempt = partial(run, noise(seed, count), Column(), {}, store=store)
        found = [attempt(features=[f"x{number}"]) for number in range(count)]
        if rerun_best:
            return passes(attempt(features=[f"x{np.argmin([one['headline']['p_value'] for one in found])}"]))
        return tuple(np.any([passes(one) for one in found], axis=0))


def second_look(seed):
    """A planted signal, 24 ridges, and then three more."""
    with TemporaryDirectory() as store:
        table = market(seed, horizon=5, strength=0.2)
        search = partial(run, table, Ridge(), store=store, features=FEATURES, horizon=5)
        search({"alpha": np.geomspace(0.1, 100, 24).tolist()})
        return passes(search({"alpha": [20, 30, 40]}))


CASES = {
    **{
        f"noise, one run of {count}, {scheme}, {metric}": (partial(one_run, count, scheme, metric), tables)
        for count, tables in ((10, 40), (50, 20), (200, 8))
        for scheme in ("CPCV(6,2)", "purged 5-fold", "walk-forward")
        for metric in ("r2", "net_sharpe")
    },
    "noise, 50 and then the winner's neighbours, r2": (partial(coarse_then_fine, 50, "r2"), 40),
    "noise, 200 and then the winner's neighbours, net_sharpe": (
        partial(coarse_then_fine, 200, "net_sharpe"),
        10,
    ),
    "noise, 10 runs of one feature, until the first skill": (partial(one_feature_a_run, 10, False), 30),
    "noise, 10 runs of one feature, then the best again": (partial(one_feature_a_run, 10, True), 30),
    "signal, 24 ridges and then 3 more": (second_look, 40),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of tables")
    parser.add_argument("--only", default="", help="only the cases whose names hold this text")
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    print("| search | tables | the headline alone passes | `skill` |\n|---|---:|---:|---:|")
    with ProcessPoolExecutor(given.jobs) as pool:
        for name, (case, tables) in CASES.items():
            if given.only in name:
                found = list(pool.map(case, range(tables * given.scale)))
                alone, skill = np.mean(found, axis=0)
                print(f"| {name} | {len(found)} | {alone:.1%} | {skill:.1%} |", flush=True)


if __name__ == "__main__":
    main()
