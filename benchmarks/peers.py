"""Runs one peer on a prepared folder, in a process of its own: `python -m benchmarks.peers PEER FOLDER`.

It is handed the splits ready made, and its workers are warm before its sweep is timed.
"""

import importlib
import json
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import linear_model, model_selection
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.workloads import WORKERS

Splits = list[tuple[np.ndarray, np.ndarray]]


class Task:
    def __init__(self, folder: Path) -> None:
        study = json.loads((folder / "study.yaml").read_text())
        frame = pd.read_parquet(folder / "data.parquet")
        self.X, self.y = np.ascontiguousarray(frame.drop(columns=["time", "y"])), frame["y"].to_numpy()
        self.splits, self.inner = pickle.loads((folder / "splits.pickle").read_bytes())
        self.metric, model = study["metrics"][0], study["models"]["model"]
        steps = [_build(step) for step in model["steps"]]
        self.estimator, self.grid = make_pipeline(*steps), model["grid"]
        self.own_grid = {name.partition("__")[2]: values for name, values in self.grid.items()}
        if len(steps) == 1:
            self.estimator, self.grid = steps[0], self.own_grid

    def scaled_once(self) -> np.ndarray:
        """The `...CV` estimators cannot scale within each fold, which spares them that work."""
        return clone(self.estimator[0]).fit_transform(self.X)


def _build(step: dict[str, Any]) -> Any:
    module, _, name = step["class"].rpartition(".")
    return getattr(importlib.import_module(module), name)(**step.get("params", {}))


def search(kind: Any, task: Task) -> np.ndarray:
    """(candidates, splits); when nested, each split's inner winner is the one candidate."""

    def scores(splits: Splits) -> np.ndarray:
        options = {"scoring": task.metric, "n_jobs": WORKERS, "refit": False, "return_train_score": False}
        results = kind(task.estimator, task.grid, cv=splits, **options).fit(task.X, task.y).cv_results_
        return np.column_stack([results[f"split{split}_test_score"] for split in range(len(splits))])

    if not task.inner:
        return scores(task.splits)
    points = list(model_selection.ParameterGrid(task.grid))
    winners = [points[scores(splits).mean(axis=1).argmax()] for splits in task.inner]
    refits = map(
        partial(delayed(_timed_fit), task.estimator, task.metric, task.X, task.y), winners, task.splits
    )
    return np.array([[score for score, _ in Parallel(WORKERS)(refits)]])


def _timed_fit(estimator: Any, metric: str, X: Any, y: Any, point: Any, split: Any) -> tuple[float, float]:
    """The score, and the seconds of `fit` alone."""
    (train, test), model = split, clone(estimator).set_params(**point)
    rows, began = (X[train], y[train]), time.perf_counter()
    model.fit(*rows)
    seconds = time.perf_counter() - began
    return get_scorer(metric)(model, X[test], y[test]), seconds


def bare_fits(task: Task) -> tuple[np.ndarray, float]:
    """With the time inside `fit`, shared evenly among the workers: no sweep of these fits can be quicker."""
    fit = partial(delayed(_timed_fit), task.estimator, task.metric, task.X, task.y)
    points = model_selection.ParameterGrid(task.grid)
    scores, seconds = np.array(
        Parallel(WORKERS)(fit(point, split) for point in points for split in task.splits)
    ).T
    return scores.reshape(len(points), -1), seconds.sum() / WORKERS


def logistic_path(task: Task) -> np.ndarray:
    ((name, values),) = task.own_grid.items()
    # Strongest penalty first, which is the order in which its warm starts help.
    order = slice(None, None, 1 if name == "C" else -1)
    options = {"use_legacy_attributes": False} if name == "C" else {}
    model = linear_model.LogisticRegressionCV(
        **{f"{name}s": values[order]}, l1_ratios=(0,), cv=task.splits, scoring=task.metric, **options
    ).set_params(n_jobs=WORKERS, refit=False)
    return model.fit(task.scaled_once(), task.y).scores_[:, 0].T[order]


def elastic_path(task: Task) -> np.ndarray:
    grid = task.own_grid
    model = linear_model.ElasticNetCV(
        alphas=grid["alpha"], l1_ratio=grid["l1_ratio"], cv=task.splits, n_jobs=WORKERS
    )
    return -model.fit(task.scaled_once(), task.y).mse_path_.transpose(1, 0, 2).reshape(-1, len(task.splits))


def _ready(peer: str, task: Task) -> Callable[[Task], Any]:
    if peer == "ElasticNetCV":
        return elastic_path
    if peer != "dask-ml" or task.inner:
        Parallel(WORKERS)(delayed(_warm)(task.estimator) for _ in range(2 * WORKERS))
    if peer == "dask-ml":
        from dask_ml.model_selection import GridSearchCV

        return partial(search, GridSearchCV)
    others = {"LogisticRegressionCV": logistic_path, "bare fits": bare_fits}
    return others.get(peer) or partial(search, model_selection.GridSearchCV)


def _warm(estimator: Any) -> None:
    # Long enough that each worker takes a turn, and so imports the estimator.
    time.sleep(0.05)


def main(peer: str, folder: Path) -> None:
    warnings.simplefilter("ignore", FutureWarning)
    task = Task(folder)
    run = _ready(peer, task)
    # One thread a job: peers that run their jobs in threads would otherwise crowd each other.
    with threadpool_limits(1):
        began = time.perf_counter()
        result = run(task)
        scores, seconds = result if isinstance(result, tuple) else (result, time.perf_counter() - began)
    print(json.dumps({"sweep": seconds, "scores": scores.tolist()}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
