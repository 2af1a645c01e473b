"""How often a year of nightly runs raises a decay alarm on a stable history, and on one that breaks.

python -m benchmarks.nightly [--histories 100] [--every 5]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks.calibration import Setting, run, study_of
from benchmarks.markets import market

HISTORY, YEAR, HORIZON = 1260, 252, 5


def alarms(metric, every, breaks, seed):
    """Whether any night's run reports decay, and whether any raises the alarm."""
    table = market(seed, HISTORY + YEAR, horizon=HORIZON, strength=0.4)
    if breaks:
        table.loc[HISTORY:, "hint"] = market(seed + 10**6, HISTORY + YEAR, horizon=HORIZON)["hint"]
    split = {"scheme": "expanding", "anchor": str(table["time"][252]), "test": 126}
    study = study_of(Setting(1, HORIZON, metric, "walk-forward", "ridge", 0), split)
    nights = []
    for night in range(HISTORY, HISTORY + YEAR, every):
        known = table[:night].copy()
        known.loc[night - HORIZON :, "y"] = np.nan
        nights.append(run(study, known)[1])
    return any(night.found for night in nights), any(night.alarm for night in nights)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=100)
    parser.add_argument("--every", type=int, default=1, help="days between runs")
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    print("| history | metric | `decay` on some night | alarm on some night |\n|---|---|---:|---:|")
    with ProcessPoolExecutor(given.jobs) as pool:
        for metric, breaks in (("r2", False), ("net_sharpe", False), ("r2", True)):
            found = pool.map(
                partial(alarms, metric, given.every, breaks), range(given.histories // (1 + 3 * breaks))
            )
            decay, alarm = np.mean(list(found), axis=0)
            print(
                f"| {'signal ends' if breaks else 'stable'} | {metric} | {decay:.0%} | {alarm:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
