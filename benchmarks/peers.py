"""Runs one peer on a prepared folder, in a process of its own: `python -m benchmarks.peers PEER FOLDER`.

It reads the study's table, is handed the splits ready made, scores the candidates on every core, and
refits the best. It imports only what it needs, and saves its scores as (candidates, splits).
"""

import importlib
import json
import pickle
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from sklearn import model_selection
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

SCORES, SPLITS = "peer.npy", "splits.pickle"
WORKERS = cpu_count()
_PARTS_A_WORKER = 16


class Task:
    def __init__(self, folder: Path) -> None:
        study = json.loads((folder / "study.yaml").read_text())
        frame = pd.read_parquet(folder / "data.parquet")
        self.X, self.y = np.ascontiguousarray(frame.drop(columns=["time", "y"])), frame["y"].to_numpy()
        self.splits, self.inner = pickle.loads((folder / SPLITS).read_bytes())
        self.metric, model = study["metrics"][0], study["models"]["model"]
        steps = [_build(step) for step in model["steps"]]
        self.estimator, self.grid = make_pipeline(*steps), model["grid"]
        self.own_grid = {name.partition("__")[2]: values for name, values in self.grid.items()}
        if len(steps) == 1:
            self.estimator, self.grid = steps[0], self.own_grid

    def candidates(self) -> list[Any]:
        return [clone(self.estimator).set_params(**one) for one in model_selection.ParameterGrid(self.grid)]

    def scaled_once(self) -> np.ndarray:
        """The `...CV` estimators cannot scale within each fold, which spares them that work."""
        return clone(self.estimator[0]).fit_transform(self.X)


def _build(step: dict[str, Any]) -> Any:
    module, _, name = step["class"].rpartition(".")
    return getattr(importlib.import_module(module), name)(**step["params"])


def grid_search(task: Task, kind: Any = model_selection.GridSearchCV) -> np.ndarray:
    options = {"cv": task.splits, "scoring": task.metric, "n_jobs": WORKERS, "return_train_score": False}
    results = kind(task.estimator, task.grid, **options).fit(task.X, task.y).cv_results_
    return np.column_stack([results[f"split{split}_test_score"] for split in range(len(task.splits))])


def dask_ml(task: Task) -> np.ndarray:
    from dask_ml.model_selection import GridSearchCV

    # Its jobs are threads, which would otherwise crowd each other.
    with threadpool_limits(1):
        return grid_search(task, GridSearchCV)


def _scores(X: np.ndarray, y: np.ndarray, models: list[Any], split: Any) -> list[float]:
    """Negative mean squared errors, without the cost of a scorer. The models are fitted in place."""
    (X_train, y_train), (X_test, y_test) = ((X[rows], y[rows]) for rows in split)
    return [-np.mean((model.fit(X_train, y_train).predict(X_test) - y_test) ** 2) for model in models]


def _loop(task: Task, work: list[tuple[list[Any], Any]]) -> np.ndarray:
    """In a few parts, so that joblib's cost for each call does not count."""

    def score_part(X: np.ndarray, y: np.ndarray, part: list[Any]) -> list[list[float]]:
        return [_scores(X, y, models, split) for models, split in part]

    size = -(-len(work) // (_PARTS_A_WORKER * WORKERS))
    parts = (work[first : first + size] for first in range(0, len(work), size))
    return np.vstack(Parallel(WORKERS)(delayed(score_part)(task.X, task.y, part) for part in parts)).T


def joblib_loop(task: Task) -> np.ndarray:
    """When nested, each split's inner winner is the one candidate."""
    models = task.candidates()
    if task.inner:
        inner = _loop(task, [(models, split) for splits in task.inner for split in splits])
        by_split = np.split(inner, np.cumsum([len(splits) for splits in task.inner])[:-1], axis=1)
        winners = [[models[scores.mean(axis=1).argmax()]] for scores in by_split]
        return _loop(task, list(zip(winners, task.splits, strict=True)))
    scores = _loop(task, [(models, split) for split in task.splits])
    models[scores.mean(axis=1).argmax()].fit(task.X, task.y)
    return scores


def optuna_wilcoxon(task: Task) -> np.ndarray:
    """Each candidate once, in a seeded order, and its splits in a new order, as Optuna's manual advises."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    models = task.candidates()
    order = np.random.default_rng(0).permutation(len(models))
    scores = np.full((len(models), len(task.splits)), np.nan)

    def objective(trial: Any) -> float:
        candidate = order[trial.number]
        for split in np.random.default_rng(trial.number).permutation(len(task.splits)).tolist():
            (scores[candidate, split],) = _scores(task.X, task.y, [models[candidate]], task.splits[split])
            trial.report(scores[candidate, split], split)
            if trial.should_prune():
                raise optuna.TrialPruned
        return scores[candidate].mean()

    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.WilcoxonPruner())
    # Its jobs are threads, and a booster's fit releases the GIL.
    study.optimize(objective, n_trials=len(models), n_jobs=WORKERS)
    models[order[study.best_trial.number]].fit(task.X, task.y)
    return scores


def logistic_path(task: Task) -> np.ndarray:
    from sklearn.linear_model import LogisticRegressionCV

    ((name, values),) = task.own_grid.items()
    # Strongest penalty first, which is the order in which its warm starts help.
    order = slice(None, None, 1 if name == "C" else -1)
    options = {f"{name}s": values[order]} | ({"use_legacy_attributes": False} if name == "C" else {})
    model = LogisticRegressionCV(
        l1_ratios=(0,), cv=task.splits, scoring=task.metric, n_jobs=WORKERS, **options
    )
    return model.fit(task.scaled_once(), task.y).scores_[:, 0].T[order]


def elastic_path(task: Task) -> np.ndarray:
    from sklearn.linear_model import ElasticNetCV

    grid = task.own_grid
    model = ElasticNetCV(alphas=grid["alpha"], l1_ratio=grid["l1_ratio"], cv=task.splits, n_jobs=WORKERS)
    with threadpool_limits(1):
        model.fit(task.scaled_once(), task.y)
    return -model.mse_path_.transpose(1, 0, 2).reshape(-1, len(task.splits))


PEERS = {
    "GridSearchCV": grid_search,
    "dask-ml": dask_ml,
    "joblib loop": joblib_loop,
    "Optuna": optuna_wilcoxon,
    "LogisticRegressionCV": logistic_path,
    "ElasticNetCV": elastic_path,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    peer, folder = sys.argv[1], Path(sys.argv[2])
    np.save(folder / SCORES, PEERS[peer](Task(folder)))
