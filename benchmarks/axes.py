"""The mean headline on noise, where a grid varies the features, or the window and the half-life.

Trades are free, so the true Sharpe ratio is 0.

python -m benchmarks.axes [--tables 200]
"""

import argparse

import pandas as pd

import backfold as bf
from benchmarks.calibration import MODELS, SCHEMES
from benchmarks.markets import FEATURES, market

GRIDS = {"24 feature sets": "CPCV(6,2)", "12 windows and half-lives": "rolling"}


def trial(model, seed):
    result = bf.backtest(
        market(seed, horizon=1),
        {"model": MODELS[model]},
        time="time",
        target="y",
        horizon=1,
        features=FEATURES,
        split=SCHEMES[GRIDS[model]],
        metrics=["net_sharpe"],
        trading={"price": "price", "cost_bps": 0},
        checks=[],
        workers=0,
    )
    return {name: result.summary[name]["value"] for name in ("headline", "winner")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200)
    tables = parser.parse_args().tables
    for model in GRIDS:
        found = pd.DataFrame([trial(model, seed) for seed in range(tables)])
        means = (f"{name} {column.mean():+.3f} ± {column.sem():.3f}" for name, column in found.items())
        print(f"{model}, {tables} tables:", ", ".join(means), flush=True)


if __name__ == "__main__":
    main()
