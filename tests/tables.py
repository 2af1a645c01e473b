"""Small tables for the tests, and a short way to run one."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

import backfold as bf


class Column(RegressorMixin, BaseEstimator):
    def __init__(self, number=0):
        self.number = number

    def fit(self, X, y):
        return self

    def predict(self, X):
        return 0.1 * X.iloc[:, self.number]


def panel(steps=120, entities="ab", seed=0, signal=1.0):
    """A ragged panel with a value, two and three classes, weights and a price."""
    random = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product(
        [pd.bdate_range("2020-01-01", periods=steps), list(entities)], names=["t", "e"]
    )
    table = table.to_frame(index=False)
    table = table[random.random(len(table)) < (0.9 if len(entities) > 1 else 2)].reset_index(drop=True)
    x0, x1, noise = random.normal(size=(3, len(table)))
    y = signal * (x0 - x1 / 2) + noise
    return table.assign(
        x0=x0,
        x1=x1,
        y=y,
        two=(y > 0).astype(int),
        three=np.array(["down", "flat", "up"])[np.digitize(y, [-0.7, 0.7])],
        w=random.uniform(0.2, 2, len(table)),
        price=100 * np.exp(pd.Series(random.normal(0, 0.01, len(table))).groupby(table["e"]).cumsum()),
    )


def run(table, models, cv=None, **keys):
    usual = {
        "time": "t",
        "entity": "e",
        "target": "y",
        "horizon": 2,
        "features": ["x0", "x1"],
        "checks": [],
        "workers": 0,
    }
    return bf.backtest(table, models, cv, **(usual | keys))


def scores(result, metric=None):
    """(candidates, splits)"""
    rows = result.scores[result.scores["metric"] == (metric or result.summary["metric"])]
    return rows.pivot(index="candidate", columns="split", values="value").to_numpy()
