"""How often an uneven loss or a fraud cost finds skill, on noise and on a weak signal.

python -m benchmarks.own_metrics --tables 100
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.stats.inference import LEVEL
from backfold.study.spec import StudySpec
from backfold.sweep.executor import Executor

ROWS, REVIEW = 3000, 5


class ShiftedRidge(Ridge):
    """Forecasts the 80% quantile, and so beats the mean under the uneven loss with no skill at all."""

    def fit(self, X: Any, y: Any) -> "ShiftedRidge":  # type: ignore[override]
        super().fit(X, y)
        self.intercept_ += np.quantile(y - self.predict(X), 0.8)
        return self


def shortage(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    return np.maximum(4 * (y_true - y_pred), y_pred - y_true).mean()


def flag_cost(y_true: np.ndarray, y_pred: np.ndarray, amount: np.ndarray) -> float:
    return np.where(y_pred, REVIEW, y_true * amount).sum()


def expected_cost(y_true: np.ndarray, y_pred: np.ndarray, amount: np.ndarray) -> float:
    return flag_cost(y_true, y_pred * amount > REVIEW, amount)


_COST = {"columns": ["amount"], "greater_is_better": False}
_RIDGE = {"estimator": ShiftedRidge(), "grid": {"alpha": [1, 1e5]}}
CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "uneven loss": ({"function": shortage, "greater_is_better": False}, _RIDGE),
    "pinball loss": ({"pinball": 0.8}, _RIDGE),
    "fraud cost of flags": (
        {"function": flag_cost, **_COST},
        {"estimator": LogisticRegression(class_weight="balanced")},
    ),
    "fraud cost of probabilities": (
        {"function": expected_cost, "response_method": "predict_proba", **_COST},
        {"estimator": LogisticRegression()},
    ),
}


def make_table(seed: int, signal: float, fraud: bool) -> pd.DataFrame:
    """The amount is a feature, and says nothing of the outcome."""
    random = np.random.default_rng(seed)
    x, size = random.normal(size=(2, ROWS))
    y = signal * x + random.exponential(size=ROWS)
    if fraud:
        y = (3 * signal * x + random.logistic(size=ROWS) > 3).astype(int)
    return pd.DataFrame(
        {"time": np.arange(ROWS), "x": x, "size": size, "amount": np.exp(4 + 1.2 * size), "y": y}
    )


def finds_skill(seed: int, signal: float, metric: Any, model: dict[str, Any]) -> tuple[bool, bool]:
    """By the lead over the best constant alone, and by all the headline's tests."""
    study = {
        "data": {"time": "time", "target": "y", "horizon": 1, "features": ["x", "size"]},
        "split": {"scheme": "expanding", "splits": 5}
        if seed % 2
        else {"scheme": "purged_kfold", "splits": 5},
        "models": {"model": model},
        "metrics": [metric],
        "checks": [],
        "cluster": {"workers": 0},
        "store": None,
    }
    plan = make_plan(load_inputs(StudySpec.checked(study), make_table(seed, signal, "columns" in metric)))
    with Executor(plan) as executor:
        scores = executor.sweep("Sweep", plan.folds).run()
        evidence = executor.select(scores, scores.selected()).headline_evidence
    assert evidence is not None
    return evidence.test.p_value < LEVEL, evidence.p_value < LEVEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=100, help="of noise; a quarter as many have a signal")
    tables = parser.parse_args().tables
    print("| metric | signal | tables | lead over the best constant | skill |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        for signal, count in ((0, tables), (0.3, max(1, tables // 4))):
            lead, skill = np.mean([finds_skill(seed, signal, *case) for seed in range(count)], axis=0)
            print(f"| {name} | {signal} | {count} | {lead:.1%} | {skill:.1%} |", flush=True)


if __name__ == "__main__":
    main()
