"""What a race saves, and what its winner and headline lose, against the full grid on varied tables.

python -m benchmarks.racing [--seed 0] [--only TEXT] [--noise 100] [--jobs 2]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations, takewhile

import numpy as np
import pandas as pd
from arch.data import sp500, wti
from lightgbm import LGBMClassifier, LGBMRegressor
from skfolio.datasets import load_sp500_dataset
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from statsmodels.datasets import co2

from backfold.run.state import Run
from backfold.run.steps import STEPS, checks
from backfold.study.spec import StudySpec
from benchmarks.markets import FEATURES, SubsetRidge, market

_BOOSTER = {"n_estimators": 30, "max_bin": 63, "verbose": -1}
_BOOSTING = {
    "num_leaves": [4, 8, 16],
    "learning_rate": [0.02, 0.05, 0.1, 0.3],
    "min_child_samples": [5, 20, 100],
}
_PRUNING = {"max_depth": [1, 2, 3, 4, 6, 8], "min_samples_leaf": [2, 5, 10, 20, 50, 100]}
_SUBSETS = [list(columns) for size in (1, 2, 3) for columns in combinations(range(5), size)][:18]
MODELS = {
    "LightGBM": (LGBMRegressor(**_BOOSTER), LGBMClassifier(**_BOOSTER), _BOOSTING),
    "tree": (DecisionTreeRegressor(), DecisionTreeClassifier(), _PRUNING),
    "neighbours": (
        KNeighborsRegressor(),
        None,
        {"n_neighbors": [*range(2, 20, 2), *range(20, 65, 5)], "p": [1, 2]},
    ),
    "subsets": (SubsetRidge(), None, {"columns": _SUBSETS, "alpha": [1, 1000]}),
}
SCHEMES = {
    "CPCV(6,2)": {"groups": 6},
    "CPCV(10,2)": {"groups": 10},
    "CPCV(7,3)": {"groups": 7, "test_groups": 3},
    "10-fold": {"scheme": "purged_kfold", "splits": 10},
    "expanding": {"scheme": "expanding", "splits": 8},
    "rolling": {"scheme": "rolling", "train": "30%", "splits": 12},
}


def nonlinear(seed, noise, drift=0.0, rows=3000):
    """With `drift`, one effect turns round over time."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 5))
    turning = 1 - drift * np.linspace(0, 2, rows)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + turning * x[:, 3] + noise * random.standard_t(5, rows)
    return pd.DataFrame(x).add_prefix("x").assign(time=range(rows), y=y), {"horizon": 0}


def simulated(seed, strength, entities=1):
    table = market(seed, 1260 // min(entities, 2), entities, strength=strength)
    return table, {"horizon": 5, "entity": "entity", "features": FEATURES}


def lagged(series, horizon=1):
    """The mean of the next values, from the means of the last ones."""
    series = series.dropna().reset_index(drop=True)
    table = pd.DataFrame({f"mean_{steps}": series.rolling(steps).mean() for steps in (1, 2, 5, 20, 50)})
    table = table.assign(time=series.index, y=series.rolling(horizon).mean().shift(-horizon))
    return table.dropna(), {"horizon": horizon}


def stocks(_):
    prices = load_sp500_dataset().iloc[::5].tail(300)
    columns = {f"return_{steps}": prices.pct_change(steps) for steps in (1, 4, 13, 26, 52)}
    columns["y"] = prices.pct_change().shift(-1)
    table = pd.DataFrame({name: values.stack() for name, values in columns.items()}).dropna()
    return table.rename_axis(["time", "entity"]).reset_index(), {"horizon": 1, "entity": "entity"}


TABLES = {
    "strong signal": partial(nonlinear, noise=0.5),
    "weak signal": partial(nonlinear, noise=4),
    "drifting signal": partial(nonlinear, noise=1, drift=1),
    "noise": partial(simulated, strength=0),
    "prices": partial(simulated, strength=0.15),
    "panel": partial(simulated, strength=0.1, entities=6),
    "S&P 500 volatility": lambda _: lagged(100 * sp500.load()["Close"].pct_change().abs(), 5),
    "oil returns": lambda _: lagged(100 * wti.load()["DCOILWTICO"].dropna().pct_change().tail(4000)),
    "CO2 changes": lambda _: lagged(co2.load_pandas().data["co2"].diff(), 4),
    "20 stocks": stocks,
}
CASES = [
    ("strong signal", "LightGBM", "CPCV(6,2)", "r2"),
    ("weak signal", "LightGBM", "CPCV(6,2)", "neg_mean_absolute_error"),
    ("drifting signal", "LightGBM", "CPCV(6,2)", "roc_auc"),
    ("prices", "LightGBM", "CPCV(6,2)", "net_sharpe"),
    ("S&P 500 volatility", "LightGBM", "CPCV(6,2)", "r2"),
    ("20 stocks", "LightGBM", "CPCV(6,2)", "rank_ic"),
    ("CO2 changes", "LightGBM", "expanding", "r2"),
    ("weak signal", "LightGBM", "10-fold", "neg_log_loss"),
    ("strong signal", "tree", "CPCV(10,2)", "accuracy"),
    ("weak signal", "tree", "CPCV(10,2)", "r2"),
    ("drifting signal", "tree", "rolling", "r2"),
    ("drifting signal", "tree", "CPCV(7,3)", "neg_mean_squared_error"),
    ("noise", "tree", "CPCV(6,2)", "r2"),
    ("panel", "tree", "CPCV(6,2)", "rank_ic"),
    ("S&P 500 volatility", "tree", "10-fold", "neg_mean_absolute_error"),
    ("oil returns", "tree", "CPCV(6,2)", "roc_auc"),
    ("CO2 changes", "tree", "CPCV(10,2)", "r2"),
    ("weak signal", "tree", "CPCV(6,2)", "average_precision"),
    ("strong signal", "neighbours", "CPCV(6,2)", "r2"),
    ("CO2 changes", "neighbours", "CPCV(6,2)", "neg_mean_absolute_error"),
    ("S&P 500 volatility", "neighbours", "expanding", "r2"),
    ("noise", "subsets", "CPCV(6,2)", "net_sharpe"),
    ("prices", "subsets", "CPCV(10,2)", "r2"),
    ("prices", "subsets", "expanding", "net_sharpe"),
    ("panel", "subsets", "CPCV(6,2)", "net_sharpe"),
    ("20 stocks", "subsets", "CPCV(10,2)", "rank_ic"),
    ("S&P 500 volatility", "subsets", "CPCV(6,2)", "r2"),
    ("oil returns", "subsets", "rolling", "r2"),
    ("drifting signal", "subsets", "10-fold", "r2"),
    ("CO2 changes", "subsets", "CPCV(7,3)", "r2"),
]


# No candidate has skill, so an unbiased headline is 0 on average.
NOISE_CASES = [
    ("noise", "subsets", scheme, "net_sharpe") for scheme in ("CPCV(6,2)", "CPCV(10,2)", "10-fold")
]


def searched(case, seed, search, store):
    """The selection that one search makes."""
    name, model, scheme, metric = case
    table, data = TABLES[name](seed * 1000 + [*CASES, *NOISE_CASES].index(case))
    regressor, classifier, grid = MODELS[model]
    if classify := metric in ("roc_auc", "accuracy", "neg_log_loss", "average_precision"):
        table = table.assign(y=(table["y"] > 0).astype(int))
    study = {
        "data": {"time": "time", "target": "y", **data},
        "split": SCHEMES[scheme],
        "models": {"model": {"estimator": classifier if classify else regressor, "grid": grid}},
        "search": search,
        "metrics": [metric],
        "trading": {"price": "price", "cost_bps": 0} if metric == "net_sharpe" else None,
        "checks": [],
        "cluster": {"workers": 0},
        "store": store,
    }
    with Run(StudySpec.checked(study), data=table) as run:
        for step in takewhile(lambda step: step.work is not checks, STEPS):
            step.work(run)
        return run.selection


def both_searches(case, seed):
    """The race takes its scores from the grid's store, which cannot change its course."""
    with tempfile.TemporaryDirectory() as store:
        return [searched(case, seed, search, store) for search in ("grid", "race")]


def compare(case, seed):
    grid, race = both_searches(case, seed)
    means, headline = grid.scores.means(), grid.headline_evidence.score
    return {
        "share of the fits": race.scores.fitted.mean(),
        "winner's loss": (means[grid.selected] - means[race.selected]) / headline.error,
        "headline's change": (race.headline_evidence.score.value - headline.value) / headline.error,
    }


def sharpe_ratios(case, seed):
    grid, race = both_searches(case, seed)
    found = {name: one.headline.score(case[-1]) for name, one in (("grid", grid), ("race", race))}
    return found | {"difference": found["race"] - found["grid"], "winner": race.winner.score(case[-1])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="only the cases whose names hold this text")
    parser.add_argument("--noise", type=int, default=100, help="tables for the headline's bias")
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    cases = {", ".join(case): case for case in CASES if given.only in ", ".join(case)}
    with ProcessPoolExecutor(given.jobs) as pool:
        found = pd.DataFrame(pool.map(partial(compare, seed=given.seed), cases.values()), index=list(cases))
        seeds = range(given.seed * given.noise, (given.seed + 1) * given.noise)
        noise = {case[2]: pd.DataFrame(pool.map(partial(sharpe_ratios, case), seeds)) for case in NOISE_CASES}
    print("Losses and changes are in standard errors of the grid's headline.")
    print(pd.concat([found, found.agg(["mean", "median", "min", "max"])]).round(2).to_string())
    loss = found["winner's loss"]
    print(
        f"The same winner: {(loss == 0).mean():.0%}. A loss under half an error: {(loss < 0.5).mean():.0%}."
    )
    print("Sharpe ratios on noise: the headlines, and the raced winner's own.")
    print(pd.concat({name: one.agg(["mean", "sem"]) for name, one in noise.items()}).round(3).to_string())


if __name__ == "__main__":
    main()
