"""The sweeps that are timed, each at two sizes ten times apart."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

WORKERS = 2
HORIZON = 5
SEARCHES = ("GridSearchCV", "dask-ml")
SCALER = {"class": "sklearn.preprocessing.StandardScaler"}


@dataclass(frozen=True)
class Workload:
    title: str
    steps: list[dict[str, Any]]
    grid: dict[str, list[Any]]
    """Parameters of the last step."""
    rows: int
    features: int
    groups: int
    target: float
    """The ratio to the fastest peer that the large size is meant to reach."""
    peers: tuple[str, ...] = SEARCHES
    classes: bool = False
    nested: bool = False
    agreement: float = 1e-6

    @property
    def metric(self) -> str:
        return "neg_log_loss" if self.classes else "neg_mean_squared_error"

    def study_text(self) -> str:
        """As JSON, which is YAML too."""
        last = self.steps[-1]["class"].rpartition(".")[2].lower()
        grid = {f"{last}__{name}": values for name, values in self.grid.items()}
        study = {
            "data": {"path": "data.parquet", "time": "time", "target": "y", "horizon": HORIZON},
            "split": {"scheme": "cpcv", "groups": self.groups, "test_groups": 2, "embargo": HORIZON},
            "models": {"model": {"steps": self.steps, "grid": grid}},
            "metrics": [self.metric],
            "checks": ["nested"] if self.nested else [],
            "cluster": {"workers": WORKERS},
            "store": "store",
            "deploy": False,
        }
        return json.dumps(study)


def _model(path: str, **params: Any) -> dict[str, Any]:
    return {"class": f"sklearn.{path}", "params": params}


def _powers(low: float, high: float, count: int) -> list[float]:
    return np.logspace(low, high, count).tolist()


def workloads(size: str) -> dict[str, Workload]:
    """`size` is "large", or "small" for a tenth of the rows; for the small trees, of the fits."""
    from sklearn.linear_model import LogisticRegression

    strength = "alpha" if "alpha" in LogisticRegression().get_params() else "C"
    large = {
        "ridge": Workload(
            "scaler + ridge, 20 alphas",
            [SCALER, _model("linear_model.Ridge")],
            {"alpha": _powers(-2, 6, 20)},
            *(100_000, 50, 10),
            target=50,
        ),
        "logistic": Workload(
            "scaler + logistic, 10 strengths",
            [SCALER, _model("linear_model.LogisticRegression")],
            {strength: _powers(-4, 4, 10)},
            *(100_000, 50, 10),
            target=3,
            peers=(*SEARCHES, "LogisticRegressionCV"),
            classes=True,
            agreement=1e-4,
        ),
        "elastic": Workload(
            "scaler + elastic net, 20 alphas x 3 ratios",
            [SCALER, _model("linear_model.ElasticNet")],
            {"alpha": _powers(-0.5, -4, 20), "l1_ratio": [0.1, 0.5, 0.9]},
            *(500_000, 50, 10),
            target=10,
            # The searches take 15 to 30 times as long, so they run at the small size only.
            peers=("ElasticNetCV",) if size == "large" else (*SEARCHES, "ElasticNetCV"),
        ),
        "boosting": Workload(
            "histogram boosting, 5 sizes x 2 depths",
            [_model("ensemble.HistGradientBoostingRegressor", early_stopping=False, random_state=0)],
            {"max_iter": [40, 80, 120, 160, 200], "max_depth": [3, 6]},
            *(20_000, 20, 6),
            target=2.5,
        ),
        "trees": Workload(
            "a small tree, many times",
            [_model("tree.DecisionTreeRegressor", max_features=2, random_state=0)],
            {"max_depth": [2, 3], "min_samples_leaf": list(range(1, 121))},
            *(1_000, 5, 10),
            target=4,
        ),
        "nested": Workload(
            "nested CPCV, a tree over 4 depths",
            [_model("tree.DecisionTreeRegressor", random_state=0)],
            {"max_depth": [3, 4, 5, 6]},
            *(10_000, 10, 10),
            target=2,
            nested=True,
        ),
        "forest": Workload(
            "a forest over 4 depths",
            [_model("ensemble.RandomForestRegressor", n_estimators=20, random_state=0)],
            {"max_depth": [2, 4, 6, 8]},
            *(10_000, 10, 6),
            target=1 / 1.05,
            peers=(*SEARCHES, "bare fits"),
        ),
    }
    if size == "large":
        return large
    small = {name: replace(one, rows=one.rows // 10) for name, one in large.items()}
    trees = large["trees"]
    return small | {"trees": replace(trees, grid=trees.grid | {"min_samples_leaf": list(range(1, 121, 10))})}
