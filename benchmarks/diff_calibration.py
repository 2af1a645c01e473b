"""How often `diff` calls one of two equally good models better, and how often it finds a better one.

python -m benchmarks.diff_calibration [--tables 100] [--models 8] [--only TEXT] [--jobs 2]

Each model sees its own noisy copy of one feature, so all are equally good and every pair is a test of the
level. For the power, one more model sees the feature itself.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from backfold.stats.diff.pairing import pair
from backfold.stats.diff.reading import ComparedRun
from backfold.stats.inference import LEVEL
from benchmarks.markets import SubsetRidge, market

CPCV, FORWARD = "CPCV(6,2)", "walk-forward"
SCHEMES = {CPCV: bf.CPCV(6, 2), FORWARD: bf.Expanding(5)}
LIKENESS = 0.6
"""The correlation of a copy with the feature."""


@dataclass(frozen=True)
class Setting:
    entities: int
    horizon: int
    metric: str
    schemes: tuple[str, ...]
    """Models take them in turn. Two schemes are equally good only on noise."""
    strength: float
    candidates: int = 1
    """Each with a copy of its own."""

    def __str__(self):
        rows = "series" if self.entities == 1 else f"panel of {self.entities}"
        return (
            f"{rows}, horizon {self.horizon}, {self.metric}, {' against '.join(self.schemes)}"
            + f", best of {self.candidates}" * (self.candidates > 1)
            + ", noise" * (not self.strength)
        )


SETTINGS = [
    Setting(1, 1, "r2", (CPCV,), 0.25),
    Setting(1, 20, "r2", (CPCV,), 0.25),
    Setting(1, 5, "r2", (FORWARD,), 0.25),
    Setting(5, 5, "r2", (FORWARD,), 0.12),
    Setting(1, 5, "r2", (CPCV,), 0),
    Setting(5, 5, "roc_auc", (CPCV,), 0.1),
    Setting(1, 20, "roc_auc", (FORWARD,), 0.25),
    Setting(1, 5, "net_sharpe", (CPCV,), 0.25),
    Setting(5, 5, "net_sharpe", (FORWARD,), 0.12),
    Setting(1, 5, "net_sharpe", (CPCV, FORWARD), 0),
    Setting(1, 5, "net_sharpe", (CPCV,), 0, candidates=6),
]


def backtest(setting, table, copies, scheme):
    """`copies` is (candidates, rows)."""
    own = {f"copy_{number}": copy for number, copy in enumerate(copies)}
    classify, searches = setting.metric == "roc_auc", setting.candidates > 1
    result = bf.backtest(
        table.assign(**own),
        SubsetRidge() if searches else LogisticRegression() if classify else Ridge(),
        SCHEMES[scheme],
        grid={"columns": [[number] for number in range(len(own))]} if searches else None,
        time="time",
        entity="entity",
        target="up" if classify else "y",
        features=[*own, "trend_5"],
        horizon=setting.horizon,
        metrics=[setting.metric],
        trading={"price": "price"} if setting.metric == "net_sharpe" else None,
        checks=[],
        workers=0,
    )
    return ComparedRun(scheme, result, None)


def trial(setting, models, seed):
    table = market(seed, entities=setting.entities, horizon=setting.horizon, strength=setting.strength)
    hint, shape = table["hint"].to_numpy(), (models, setting.candidates, -1, setting.entities)
    shocks = np.random.default_rng([seed, 1]).normal(size=models * setting.candidates * len(table))
    noise = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], shocks.reshape(shape), axis=2).reshape(shape[:3])
    copies = LIKENESS * hint + np.sqrt(1 - LIKENESS**2) * noise
    schemes = setting.schemes * models
    runs = [backtest(setting, table, own, scheme) for own, scheme in zip(copies, schemes, strict=False)]
    pairs = [(a, b) for a, b in combinations(runs, 2) if len({a.label, b.label}) == len(setting.schemes)]
    rates = {"level": np.mean([_difference(a, b).p_value < LEVEL for a, b in pairs]), "pairs": len(pairs)}
    if setting.strength:
        better = backtest(setting, table, [hint], schemes[0])
        found = [_difference(one, better) for one in runs]
        rates["power"] = np.mean([one.p_value < LEVEL and one.b > one.a for one in found])
        rates["lead"] = np.mean([one.b - one.a for one in found])
    return rates


def _difference(a, b):
    """As `diff` finds it, without the table of periods."""
    return pair(a, b, None).paired.difference()


def calibrate(setting, tables, models, spread=map):
    """A row for each table. Its pairs share rows, so the simulation error comes from the tables' rates."""
    first = 100_000 * (SETTINGS.index(setting) + 1)
    return pd.DataFrame(spread(partial(trial, setting, models), range(first, first + tables)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--models", type=int, default=8, help="equally good models a table")
    parser.add_argument("--only", default="", help="only the settings whose names hold this text")
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    print("| setting | pairs | false difference | its simulation error | the better model's lead | power |")
    print(f"|---|{'---:|' * 5}")
    with ProcessPoolExecutor(given.jobs) as pool:
        for setting in (one for one in SETTINGS if given.only in str(one)):
            found = calibrate(setting, given.tables, given.models, pool.map)
            level = f"{found['pairs'].sum():,} | {found['level'].mean():.1%} | {found['level'].sem():.1%}"
            power = f"{found['lead'].mean():.2g} | {found['power'].mean():.0%}" if setting.strength else "|"
            print(f"| {setting} | {level} | {power} |", flush=True)


if __name__ == "__main__":
    main()
