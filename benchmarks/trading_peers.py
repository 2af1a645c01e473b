"""Holds equity curves against bt's, ratios against empyrical's and factor figures against alphalens's.

python -m benchmarks.trading_peers [--environment FOLDER]

The prices are the adjusted closes of 20 S&P 500 stocks that skfolio ships (Hugo Delatte and others,
BSD 3-Clause licence), for testing only. The first run installs the peers in an environment of their own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import pandas as pd
from skfolio.datasets import load_sp500_dataset

import backfold

HERE = Path(__file__).parent
HORIZON, TOLERANCE = 21, 1e-9
PORTFOLIOS = {
    f"{name}, lag {lag}": {"top": 4, "bottom": bottom, "lag": lag}
    for name, bottom in (("long-only", 0), ("long-short", 4))
    for lag in (0, 1)
}


def momentum_panel():
    """The signal is the last year's return without the last month's. Every row has it, and its label."""
    prices = load_sp500_dataset()
    columns = {
        "price": prices,
        "momentum": prices.shift(21) / prices.shift(252) - 1,
        "y": prices.shift(-HORIZON) / prices - 1,
    }
    table = pd.DataFrame({name: wide["2002":"2022-10-14"].stack() for name, wide in columns.items()})
    return table.rename_axis(["time", "entity"]).reset_index()


def backtest(table, out, top, bottom, lag):
    sides = {side: count / 20 for side, count in (("top", top), ("bottom", bottom)) if count}
    backfold.backtest(
        table,
        {"momentum": {"column": "momentum"}},
        backfold.Holdout(train="5%"),
        time="time",
        entity="entity",
        target="y",
        horizon=HORIZON,
        metrics=["net_sharpe"],
        trading={"price": "price", "position": sides, "rebalance": "1mo", "lag": lag},
        checks=[],
        workers=0,
        out=out,
    )


def saved(run, name):
    return pd.read_parquet(run / "details" / f"{name}.parquet")


def peers_python(environment):
    python = environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(environment, with_pip=True)
    subprocess.run([python, "-I", "-m", "pip", "install", "-q", "-r", HERE / "trading_peers.txt"], check=True)
    return python


def ask_peers(python, folder, table, run):
    """They are told where the test rows start, and which horizons to take, but none of backfold's figures."""
    tested = table[table["time"] >= saved(run, "splits")["start"].min()]
    for name, column in (("prices", "price"), ("signals", "momentum")):
        tested.pivot(index="time", columns="entity", values=column).to_parquet(folder / f"{name}.parquet")
    task = {"portfolios": PORTFOLIOS, "horizons": saved(run, "factor_horizons")["horizon"].tolist()}
    (folder / "task.json").write_text(json.dumps(task))
    script = HERE / "trading_peer_figures.py"
    subprocess.run([python, "-I", script, folder], check=True, stdout=subprocess.DEVNULL)


def pairs(folder, runs):
    """What is compared, the peer, backfold's values and the peer's."""
    curves, ratios = (pd.read_parquet(folder / f"{name}.parquet") for name in ("equity", "ratios"))
    for name, run in runs.items():
        equity = (1 + saved(run, "headline_returns").set_index("time")["net"]).cumprod()
        yield f"equity, {name}", "bt", equity, curves[name]
    own = pd.DataFrame({name: saved(run, "headline_trading").iloc[0] for name, run in runs.items()})
    for name, values in ratios.iterrows():
        yield name, "empyrical", own.loc[name], values
    for name in ("factor_quantiles", "factor_ic", "factor_horizons", "factor_turnover"):
        theirs = pd.read_parquet(folder / f"{name}.parquet")
        own = saved(next(iter(runs.values())), name).set_index(theirs.index.names)
        for column, values in theirs.items():
            yield f"{name}: {column}", "alphalens", own[column], values


def largest_difference(own, theirs):
    """Relative, for values above 1. It is NaN if either side lacks a value that the other has."""
    own, theirs = own.astype(float).align(theirs)
    return np.max(((own - theirs).abs() / theirs.abs().clip(lower=1)).to_numpy())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, default=HERE.parent / ".peers_cache")
    python, table, agreed = peers_python(parser.parse_args().environment), momentum_panel(), []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        runs = {name: folder / f"run-{number}" for number, name in enumerate(PORTFOLIOS)}
        for name, run in runs.items():
            backtest(table, run, **PORTFOLIOS[name])
        ask_peers(python, folder, table, run)
        print("| figure | peer | values | largest difference | agrees |\n|---|---|---:|---:|---|")
        for name, peer, own, theirs in pairs(folder, runs):
            agreed.append((difference := largest_difference(own, theirs)) <= TOLERANCE)
            print(
                f"| {name} | {peer} | {len(theirs):,} | {difference:.1e} | {'yes' if agreed[-1] else 'NO'} |"
            )
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
