"""How often the verdict calls noise skill or decay, and how often it finds a planted signal.

python -m benchmarks.calibration [--noise 400] [--signal 200] [--only TEXT] [--jobs 2]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import combinations, takewhile

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from statsmodels.stats.sandwich_covariance import S_hac_simple

from backfold.metrics.outcomes import DECISION_SCORE, VALUE
from backfold.run.judging import forward_selection, judge
from backfold.run.state import Run
from backfold.run.steps import STEPS, reduce
from backfold.study.spec import StudySpec
from benchmarks.markets import FEATURES, SubsetRidge, delisting_market, market

SUBSETS = [list(columns) for size in (1, 2, 3) for columns in combinations(range(5), size)][:24]
ALPHAS = np.geomspace(1, 1e5, 24).tolist()
MODELS = {
    "ridge": {"estimator": Ridge()},
    "shrunk ridge": {"estimator": Ridge(alpha=1e4)},
    "shrunk ridge, no intercept": {"estimator": Ridge(alpha=1e4, fit_intercept=False)},
    "24 ridges": {"estimator": Ridge(), "grid": {"alpha": ALPHAS}},
    "24 subsets": {"estimator": SubsetRidge(), "grid": {"columns": SUBSETS}},
    "24 feature sets": {
        "estimator": Ridge(),
        "grid": {"data.features": [[FEATURES[column] for column in columns] for columns in SUBSETS]},
    },
    "12 windows and half-lives": {
        "estimator": Ridge(),
        "grid": {"split.train": [60, 125, 250, 500], "data.half_life": [None, 30, 120]},
    },
    "12 trading rules": {
        "estimator": Ridge(),
        "grid": {
            "trading.hold": [1, 3, 5],
            "trading.position": ["sign", "proportional"],
            "trading.lag": [0, 1],
        },
    },
    "logistic": {"estimator": LogisticRegression()},
    "24 ridge classifiers": {"estimator": RidgeClassifier(), "grid": {"alpha": ALPHAS}},
    "boosted": {"estimator": HistGradientBoostingRegressor(max_iter=15, max_depth=3, max_bins=32)},
}
SCHEMES = {
    "CPCV(6,2)": {"scheme": "cpcv", "groups": 6},
    "CPCV(10,2)": {"scheme": "cpcv", "groups": 10},
    "walk-forward": {"scheme": "expanding", "splits": 5},
    "rolling": {"scheme": "rolling", "train": 500, "splits": 10},
    "purged 5-fold": {"scheme": "purged_kfold", "splits": 5},
}


@dataclass(frozen=True)
class Setting:
    entities: int
    horizon: int
    metric: str
    scheme: str
    model: str
    strength: float
    """Of the planted signal; chosen so that power is far from both 0 and 1."""

    features: tuple[str, ...] = tuple(FEATURES)
    delistings: bool = False
    built_in_label: bool = False
    share: float | None = None
    """Of the entities to buy, and to sell. Without it, positions follow the sign."""
    search: str = "grid"

    def __str__(self):
        rows = "series" if self.entities == 1 else f"panel of {self.entities}"
        return (
            f"{rows}, horizon {self.horizon}, {self.metric}, {self.scheme}, {self.model}"
            + ", price as a feature" * ("level" in self.features)
            + ", delistings" * self.delistings
            + ", built-in label" * self.built_in_label
            + (f", top and bottom {self.share:.0%}" if self.share else "")
            + ", raced" * (self.search == "race")
        )


# The settings after so many are slow searches, and get half the tables.
_IN_FULL = 24
SETTINGS = [
    Setting(1, 1, "r2", "CPCV(6,2)", "ridge", 0.15),
    Setting(1, 5, "r2", "CPCV(6,2)", "shrunk ridge", 0.12),
    Setting(1, 5, "r2", "CPCV(6,2)", "24 subsets", 0.17),
    Setting(1, 20, "r2", "CPCV(10,2)", "24 ridges", 0.22),
    Setting(1, 5, "r2", "walk-forward", "24 ridges", 0.17),
    Setting(1, 5, "r2", "purged 5-fold", "24 ridges", 0.17),
    Setting(5, 5, "r2", "CPCV(10,2)", "ridge", 0.08),
    Setting(5, 20, "rank_ic", "CPCV(6,2)", "ridge", 0.05),
    Setting(1, 1, "roc_auc", "CPCV(6,2)", "logistic", 0.1),
    Setting(1, 20, "roc_auc", "CPCV(6,2)", "24 ridge classifiers", 0.17),
    Setting(1, 20, "roc_auc", "walk-forward", "logistic", 0.17),
    Setting(5, 5, "accuracy", "CPCV(6,2)", "logistic", 0.07),
    Setting(1, 5, "net_sharpe", "CPCV(6,2)", "ridge", 0.14),
    Setting(1, 1, "net_sharpe", "CPCV(10,2)", "ridge", 0.14),
    Setting(1, 5, "net_sharpe", "CPCV(6,2)", "24 subsets", 0.14),
    Setting(1, 20, "net_sharpe", "walk-forward", "ridge", 0.22),
    Setting(5, 5, "net_sharpe", "CPCV(6,2)", "ridge", 0.07),
    Setting(1, 5, "net_sharpe", "CPCV(6,2)", "boosted", 0.17),
    Setting(1, 5, "r2", "CPCV(6,2)", "shrunk ridge, no intercept", 0.12),
    Setting(1, 5, "average_precision", "walk-forward", "logistic", 0.14),
    Setting(5, 5, "rank_ic", "CPCV(6,2)", "24 subsets", 0.04),
    Setting(1, 20, "r2", "CPCV(6,2)", "ridge", 0.17, ("level", "hint")),
    Setting(10, 10, "net_sharpe", "CPCV(6,2)", "ridge", 0.09, ("level", "hint"), delistings=True),
    Setting(
        *(10, 5, "net_sharpe", "walk-forward", "ridge", 0.03, ("level", "hint")),
        delistings=True,
        built_in_label=True,
        share=0.2,
    ),
    Setting(1, 5, "r2", "CPCV(6,2)", "24 subsets", 0.17, search="race"),
    Setting(1, 5, "net_sharpe", "CPCV(6,2)", "24 subsets", 0.14, search="race"),
    Setting(1, 5, "r2", "purged 5-fold", "24 subsets", 0.17, search="race"),
    Setting(1, 5, "r2", "walk-forward", "24 subsets", 0.17, search="race"),
    Setting(1, 5, "r2", "CPCV(6,2)", "24 feature sets", 0.17),
    Setting(1, 5, "net_sharpe", "rolling", "12 windows and half-lives", 0.25),
    Setting(1, 5, "net_sharpe", "CPCV(6,2)", "12 trading rules", 0.14),
]


def study_of(setting, split=None):
    classify = setting.metric in ("roc_auc", "accuracy", "average_precision")
    data = {
        "time": "time",
        "entity": "entity",
        "target": "up" if classify else "y",
        "features": setting.features,
    }
    if setting.built_in_label:
        data |= {"target": "forward_return", "label": {"kind": "forward_return", "column": "price"}}
    position = {"top": setting.share, "bottom": setting.share} if setting.share else "sign"
    return StudySpec.checked(
        {
            "data": data | {"horizon": setting.horizon},
            "split": split or SCHEMES[setting.scheme],
            "models": {"model": MODELS[setting.model]},
            "search": setting.search,
            "metrics": [setting.metric],
            "trading": {"price": "price", "position": position} if setting.metric == "net_sharpe" else None,
            "checks": ["walk_forward"],
            "cluster": {"workers": 0},
            "store": None,
        }
    )


def run(study, table):
    """The verdict, the decay and the paths of the walk-forward procedure, without the report's tables."""
    with Run(study, data=table) as own:
        for step in takewhile(lambda step: step.work is not reduce, STEPS):
            step.work(own)
        return *judge(own), (forward_selection(own) or own.selection).headline


def newey_west_p(paths, setting):
    """The peer: a one-sided Newey-West test of the walk-forward gain at each step."""
    outcomes, forecast = next(iter(paths))
    table, target = paths.scorer.table, outcomes.target
    means = np.array([table.target[fold.train.index(table.timeline)].mean() for fold in paths.folds.folds])
    usual = paths.by_row(0, means)
    if setting.metric == "net_sharpe":
        gains = outcomes.trade(forecast).net
    else:
        if setting.metric == "r2":
            rows = (target - usual) ** 2 - (target - forecast[VALUE]) ** 2
        elif setting.metric == "accuracy":
            rows = 1.0 * (forecast[VALUE] == target) - ((usual > 0.5) == target)
        elif setting.metric == "rank_ic":
            ranks = pd.DataFrame({"said": forecast[VALUE], "was": target}).groupby(outcomes.step).rank()
            rows = (ranks - (setting.entities + 1) / 2).prod(axis=1)
        else:
            rows = (pd.Series(forecast[DECISION_SCORE]).rank(pct=True) - 0.5) * (target - target.mean())
        gains = pd.Series(rows).groupby(outcomes.step).mean().to_numpy()
    lags = max(2 * setting.horizon, int(4 * (len(gains) / 100) ** (2 / 9)))
    variance = S_hac_simple(gains - gains.mean(), nlags=lags)[0, 0]
    return float(norm.sf(gains.sum() / np.sqrt(variance))) if variance > 0 else 1.0


def trial(setting, strength, seed):
    make = delisting_market if setting.delistings else market
    table = make(seed, entities=setting.entities, horizon=setting.horizon, strength=strength)
    judged, decay, forward = run(study_of(setting), table)
    return {
        "skill": judged.verdict == "skill",
        "leak": judged.verdict == "leak_suspected",
        "decay": bool(decay.found),
        "peer_p": newey_west_p(forward, setting),
    }


def calibrate(setting, noise_tables, signal_tables, spread=map):
    """Rates on noise and on a steady signal. The peer's threshold is set so that its own level is 5%."""
    first = 100_000 * (SETTINGS.index(setting) + 1)
    noise = pd.DataFrame(spread(partial(trial, setting, 0.0), range(first, first + noise_tables)))
    planted = range(first + 50_000, first + 50_000 + signal_tables)
    signal = pd.DataFrame(spread(partial(trial, setting, setting.strength), planted))
    return {
        "false skill": noise["skill"].mean(),
        "false decay": noise["decay"].mean(),
        "false decay, steady signal": signal["decay"].mean(),
        "false leak": pd.concat([noise, signal])["leak"].mean(),
        "power": signal["skill"].mean(),
        "peer's power": (signal["peer_p"] < min(0.05, noise["peer_p"].quantile(0.05))).mean(),
        "peer's false skill": (noise["peer_p"] < 0.05).mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--noise", type=int, default=400, help="noise tables a setting; half for the slow ones"
    )
    parser.add_argument("--signal", type=int, default=200)
    parser.add_argument("--only", default="", help="only the settings whose names hold this text")
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs) as pool:
        for number, setting in enumerate(one for one in SETTINGS if given.only in str(one)):
            share = 2 if setting.model == "boosted" or SETTINGS.index(setting) >= _IN_FULL else 1
            rates = calibrate(
                setting, given.noise // share, given.signal // share, partial(pool.map, chunksize=10)
            )
            if not number:
                print(f"| setting | {' | '.join(rates)} |\n|---|{'---:|' * len(rates)}")
            print(f"| {setting} | {' | '.join(f'{rate:.1%}' for rate in rates.values())} |", flush=True)


if __name__ == "__main__":
    main()
