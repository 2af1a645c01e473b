"""The studies that are timed, and their tables."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from backfold.data.synthetic import make_classification, make_regression
from benchmarks.markets import FEATURES, market

HORIZON, ASSETS, GAPS = 5, 400, 0.05
BY_R2 = "backfold by R²"
"""In place of a peer: the same study, without trading and ranking."""


def _cpcv(groups: int) -> dict[str, Any]:
    return {"scheme": "cpcv", "groups": groups, "test_groups": 2, "embargo": HORIZON}


@dataclass(frozen=True)
class Workload:
    title: str
    steps: list[dict[str, Any]]
    grid: dict[str, list[Any]]
    """Parameters of the last step."""
    rows: int
    features: int
    table: str
    """linear, classes, gaps, nonlinear or prices."""
    split: dict[str, Any] = field(default_factory=lambda: _cpcv(6))
    peers: tuple[str, ...] = ("GridSearchCV",)
    """Those that can be the fastest, or that most users run."""
    keys: dict[str, Any] = field(default_factory=dict)
    """The study's other keys."""
    agreement: float = 1e-6

    def study(self) -> dict[str, Any]:
        last = self.steps[-1]["class"].rpartition(".")[2].lower()
        grid = {f"{last}__{name}": values for name, values in self.grid.items()}
        data = {"path": "data.parquet", "time": "time", "target": "y", "horizon": HORIZON}
        return {
            "data": data | ({"entity": "entity", "features": FEATURES} if self.table == "prices" else {}),
            "split": self.split,
            "models": {"model": {"steps": self.steps, "grid": grid}},
            "metrics": ["neg_log_loss" if self.table == "classes" else "neg_mean_squared_error"],
        } | self.keys

    def frame(self) -> pd.DataFrame:
        if self.table == "prices":
            frame = market(0, self.rows // ASSETS, ASSETS, HORIZON, strength=0.02)
            return frame[["time", "entity", "price", *FEATURES, "y"]]
        make = make_classification if self.table == "classes" else make_regression
        signal = 0 if self.table == "nonlinear" else 0.1
        frame = make(self.rows, features=self.features, horizon=HORIZON, freq="min", signal=signal)
        if self.table == "nonlinear":
            # About a quarter of the target's variance.
            frame["y"] += 0.4 * frame.eval("sin(2 * x0) + x1 * x2 + abs(x3) + (x4 > 0.5)", engine="python")
        if self.table == "gaps":
            random = np.random.default_rng(1)
            for name in frame.filter(like="x"):
                frame[name] = frame[name].mask(random.random(self.rows) < GAPS)
        return frame

    def shrunk(self, share: float) -> "Workload":
        """With a share of the rows, and of a rolling window."""
        split = self.split | ({"train": round(self.split["train"] * share)} if "train" in self.split else {})
        return replace(self, rows=round(self.rows * share), split=split)


def _step(path: str, **params: Any) -> dict[str, Any]:
    return {"class": path, "params": params}


def _powers(low: float, high: float, count: int) -> list[float]:
    return np.logspace(low, high, count).tolist()


def _booster(name: str, step: dict[str, Any], size: dict[str, list[int]]) -> Workload:
    grid = size | {"learning_rate": [0.03, 0.06, 0.12]}
    return Workload(f"{name}, 4 tree sizes x 3 learning rates", [step], grid, 50_000, 30, "nonlinear")


def _race(groups: int, peer: str = "GridSearchCV", **keys: Any) -> Workload:
    grid = {
        "num_leaves": [7, 15, 31, 63],
        "learning_rate": [0.03, 0.06, 0.12],
        "min_child_samples": [20, 100, 500],
    }
    title = f"a race of 36 LightGBM candidates, CPCV({groups},2)" + ", `checks: []`" * bool(keys)
    return Workload(
        title, [_LIGHTGBM], grid, 30_000, 20, "nonlinear", _cpcv(groups), (peer,), {"search": "race", **keys}
    )


_SCALER, _RIDGE = _step("sklearn.preprocessing.StandardScaler"), _step("sklearn.linear_model.Ridge")
_ALPHAS = {"alpha": _powers(-2, 6, 20)}
_STRENGTH = "alpha" if "alpha" in LogisticRegression().get_params() else "C"
_LIGHTGBM = _step("lightgbm.LGBMRegressor", n_jobs=1, verbose=-1, random_state=0)
_XGBOOST = _step("xgboost.XGBRegressor", n_jobs=1, random_state=0)
_CATBOOST = _step(
    "catboost.CatBoostRegressor", iterations=100, thread_count=1, verbose=0, allow_writing_files=False
)
_HISTOGRAM = _step("sklearn.ensemble.HistGradientBoostingRegressor", early_stopping=False, random_state=0)

WORKLOADS = {
    "lightgbm": _booster("LightGBM", _LIGHTGBM, {"num_leaves": [7, 15, 31, 63]}),
    "xgboost": _booster("XGBoost", _XGBOOST, {"max_depth": [3, 4, 5, 6]}),
    "catboost": _booster("CatBoost", _CATBOOST, {"depth": [3, 4, 5, 6]}),
    "histogram": _booster("histogram boosting", _HISTOGRAM, {"max_leaf_nodes": [7, 15, 31, 63]}),
    "race-6": _race(6),
    "race-10": _race(10),
    "optuna-6": _race(6, "Optuna", checks=[]),
    "optuna-10": _race(10, "Optuna", checks=[]),
    "ridge": Workload(
        "scaler + ridge, 20 alphas",
        [_SCALER, _RIDGE],
        _ALPHAS,
        100_000,
        50,
        "linear",
        _cpcv(10),
        ("dask-ml",),
    ),
    "logistic": Workload(
        "scaler + logistic, 10 strengths",
        [_SCALER, _step("sklearn.linear_model.LogisticRegression")],
        {_STRENGTH: _powers(-4, 4, 10)},
        *(100_000, 50, "classes", _cpcv(10), ("LogisticRegressionCV",)),
        agreement=1e-4,
    ),
    "elastic": Workload(
        "scaler + elastic net, 20 alphas x 3 ratios",
        [_SCALER, _step("sklearn.linear_model.ElasticNet")],
        {"alpha": _powers(-0.5, -4, 20), "l1_ratio": [0.1, 0.5, 0.9]},
        *(500_000, 50, "linear", _cpcv(10), ("ElasticNetCV",)),
    ),
    "imputer": Workload(
        "imputer + scaler + ridge, 20 alphas, 5% gaps",
        [_step("sklearn.impute.SimpleImputer"), _SCALER, _RIDGE],
        *(_ALPHAS, 600_000, 30, "gaps"),
        peers=("dask-ml", "GridSearchCV"),
    ),
    "rolling": Workload(
        "ridge, 5 alphas, refitted at every step on the last 1,000",
        [_RIDGE],
        {"alpha": _powers(-1, 3, 5)},
        *(10_000, 20, "linear", {"scheme": "rolling", "train": 1000, "test": 1}, ("joblib loop",)),
    ),
    "trees": Workload(
        "a small tree, 240 candidates",
        [_step("sklearn.tree.DecisionTreeRegressor", max_features=2, random_state=0)],
        {"max_depth": [2, 3], "min_samples_leaf": list(range(1, 121))},
        *(1_000, 5, "nonlinear", _cpcv(10), ("joblib loop",)),
    ),
    "sizes": Workload(
        "histogram boosting, 5 numbers of trees x 2 depths",
        [_HISTOGRAM],
        {"max_iter": [40, 80, 120, 160, 200], "max_depth": [3, 6]},
        *(20_000, 20, "nonlinear"),
    ),
    "nested": Workload(
        "nested tuning of a tree, 4 depths",
        [_step("sklearn.tree.DecisionTreeRegressor", random_state=0)],
        {"max_depth": [3, 4, 5, 6]},
        *(10_000, 10, "nonlinear", _cpcv(10), ("joblib loop",)),
        keys={"checks": ["shuffled", "walk_forward", "nested"]},
    ),
    "forest": Workload(
        "a forest, 4 depths",
        [_step("sklearn.ensemble.RandomForestRegressor", n_estimators=20, random_state=0)],
        *({"max_depth": [2, 4, 6, 8]}, 10_000, 10, "nonlinear"),
    ),
    "traded": Workload(
        f"20 ridges on {ASSETS} assets, by `net_sharpe` and `rank_ic`",
        *([_RIDGE], _ALPHAS, 1_000_000, len(FEATURES), "prices"),
        peers=(BY_R2,),
        keys={
            "metrics": ["net_sharpe", "rank_ic"],
            "trading": {"price": "price", "position": "long_short", "cost_bps": 5},
        },
    ),
}
