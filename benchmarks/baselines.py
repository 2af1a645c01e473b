"""How often the verdict calls skill where a model is only as good as a baseline.

python -m benchmarks.baselines [--tables 400] [--only TEXT] [--jobs 2]
python -m benchmarks.baselines --cost    what the baselines add to the whole command, on a million rows
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from benchmarks.markets import market

STEPS = 1000
SCHEMES = {"CPCV(6,2)": bf.CPCV(6, 2), "walk-forward": bf.Expanding(5)}


def _days(entities=1, steps=STEPS):
    grid = [pd.date_range("2015-01-01", periods=steps), range(entities)]
    return pd.MultiIndex.from_product(grid, names=["time", "entity"]).to_frame(index=False)


def _slow(random, size, persistence):
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], random.normal(size=size), axis=0)


def price_level(random):
    price = pd.Series(100 + random.standard_t(5, STEPS).cumsum())
    return _days().assign(price=price, y=price.shift(-5)), Ridge(), {"horizon": 5}


def second_reading(random):
    """Two gauges read one level equally well. The labels are one's, and the model repeats the other."""
    level = random.normal(size=STEPS).cumsum()
    own, other = level + random.normal(0, 0.7, (2, STEPS))
    table = _days().assign(other=other, y=pd.Series(own).shift(-1))
    return table, {"other": {"column": "other"}}, {"horizon": 1, "baselines": ["last_value"]}


def shop_sizes(random):
    table = _days(20, 300)
    size = random.uniform(50, 500, 20)[table["entity"]]
    return table.assign(size=size, y=size + random.normal(0, 20, len(table))), Ridge(), {"horizon": 1}


def last_week_elsewhere(random):
    """The model repeats a second shop's sales of a week ago. Both shops follow one weekly pattern."""
    usual = np.resize(random.uniform(50, 150, 7), STEPS)
    own, other = (pd.Series(sales) for sales in usual + random.normal(0, 10, (2, STEPS)))
    table = _days().assign(other=other.shift(6), y=own.shift(-1)).iloc[6:]
    return table, {"other": {"column": "other"}}, {"horizon": 1, "baselines": ["seasonal"]}


def sticky_class(random):
    state = pd.Series((random.random(STEPS) < 0.1).cumsum() % 2)
    table = _days().assign(state=state, noise=random.normal(size=STEPS), y=state.shift(-1))
    return table, LogisticRegression(), {"horizon": 1}


def wandering_rate(random, horizon=1):
    steps = 3 * STEPS
    label = random.random(steps) < expit(_slow(random, steps, 0.995))
    features = {f"x{number}": values for number, values in enumerate(_slow(random, (steps, 4), 0.99).T)}
    return _days(1, steps).assign(**features, y=label), LogisticRegression(), {"horizon": horizon}


def always_long(random):
    table = market(random.integers(2**32), horizon=1)
    table["price"] *= np.exp(0.0008 * np.arange(len(table)))
    keys = {"metrics": ["net_sharpe"], "trading": {"price": "price"}, "features": ["hint", "decoy"]}
    return table.assign(y=table["price"].pct_change().shift(-1)), Ridge(1e6), {"horizon": 1, **keys}


CASES = {
    "a price level from today's": price_level,
    "a second gauge, as good as the last value": second_reading,
    "shops from their sizes": shop_sizes,
    "another shop's last week, as good as its own": last_week_elsewhere,
    "a class that seldom changes": sticky_class,
    "a wandering class rate, unrelated slow features": wandering_rate,
    "the same with horizon 0": partial(wandering_rate, horizon=0),
    "always long on a rising random walk": always_long,
}


def trial(case, scheme, seed):
    table, model, keys = CASES[case](np.random.default_rng([seed, list(CASES).index(case)]))
    roles = {"time": "time", "entity": "entity", "target": "y", "checks": ["walk_forward"], "workers": 0}
    summary = bf.backtest(table, model, SCHEMES[scheme], **roles, **keys).summary
    return {"false skill": summary["verdict"] == "skill", "false decay": bool(summary["decay"])}


def cost():
    random, table = np.random.default_rng(0), _days(400, 2500)
    table = table.assign(**{f"x{number}": random.normal(size=len(table)) for number in range(20)})
    returns = 0.1 * table["x0"] + random.normal(size=len(table))
    levels = returns + (random.normal(0, 3, 400) + random.normal(0, 0.1, (2500, 400)).cumsum(axis=0)).ravel()
    model = {"steps": [{"class": "sklearn.linear_model.Ridge"}], "grid": {"alpha": list(range(1, 21))}}
    data = {"path": "table.parquet", "time": "time", "entity": "entity", "target": "y", "horizon": 5}
    print("| target | `constant`, s | `auto`, s | ratio |\n|---|---:|---:|---:|")
    for name, target in {"returns: none counts": returns, "levels: all count": levels}.items():
        seconds = {"constant": [], "auto": []}
        for baseline in [*seconds] * 3:
            with TemporaryDirectory() as folder:
                table.assign(y=target).to_parquet(Path(folder, data["path"]))
                study = {"data": data, "models": {"ridge": model}, "baselines": [baseline]}
                Path(folder, "study.yaml").write_text(json.dumps(study))
                command, began = [sys.executable, "-m", "backfold", "run", "study.yaml"], time.perf_counter()
                subprocess.run([*command, "--out", "out"], cwd=folder, check=True, capture_output=True)
                seconds[baseline].append(time.perf_counter() - began)
        plain, auto = map(np.median, seconds.values())
        print(f"| {name} | {plain:.1f} | {auto:.1f} | {auto / plain:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400)
    parser.add_argument("--only", default="", help="only the cases whose names hold this text")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cost", action="store_true")
    given = parser.parse_args()
    if given.cost:
        return cost()
    names = [f"{rate}, {scheme}" for scheme in SCHEMES for rate in ("false skill", "false decay")]
    print(f"| case | {' | '.join(names)} |\n|---|{'---:|' * len(names)}")
    with ProcessPoolExecutor(given.jobs) as pool:
        for case in (name for name in CASES if given.only in name):
            runs = (pool.map(partial(trial, case, one), range(given.tables), chunksize=10) for one in SCHEMES)
            rates = pd.concat([pd.DataFrame(found).mean() for found in runs])
            print(f"| {case} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
