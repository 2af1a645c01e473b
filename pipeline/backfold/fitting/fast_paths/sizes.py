"""Ensembles that differ only in size: the largest is fitted, and the others are its first members."""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from backfold.data.table import Table
from backfold.fitting.fast_paths.interface import Declined, check_not_subclass, check_valid
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import forecast_with, margin_forecast
from backfold.fitting.training import clone_and_fit
from backfold.fitting.traits import for_both_tasks, stopper
from backfold.store.fingerprint import Fingerprints
from backfold.study.estimators import is_a

# By name, so that no library is imported for a study that does not use it.
_KINDS = {
    **dict.fromkeys(for_both_tasks("HistGradientBoosting"), "histogram"),
    **dict.fromkeys(for_both_tasks("GradientBoosting"), "stages"),
    **dict.fromkeys(for_both_tasks("RandomForest", "ExtraTrees"), "forest"),
    **dict.fromkeys((*for_both_tasks("LGBM"), "LGBMRanker"), "lightgbm"),
    **dict.fromkeys((*for_both_tasks("XGB"), "XGBRanker"), "xgboost"),
    **dict.fromkeys((*for_both_tasks("CatBoost"), "CatBoostRanker"), "catboost"),
}
OTHER_SIZES = (
    *("num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees", "num_round", "num_rounds"),
    *("nrounds", "num_boost_round", "max_iter"),
)
CATBOOST_SIZES = ("iterations", "n_estimators", "num_boost_round", "num_trees")
# Under so many rounds, CatBoost takes other defaults.
_CATBOOST_FEW, _CATBOOST_DEFAULT = 200, 1000
_BOOSTERS = ("boosting_type", "boosting", "boost", "booster")
_ADDITIVE = (None, "gbdt", "goss", "gbtree")
_OUT_OF_ORDER = ("callbacks", "rate_drop", "one_drop", "process_type")
# With these, CatBoost shrinks the earlier trees in each round, or may go on from a file.
_CATBOOST_OUT_OF_ORDER = (
    *("model_shrink_rate", "monotone_constraints", "langevin", "diffusion_temperature", "posterior_sampling"),
    "save_snapshot",
)


class SizesPath:
    name = "sizes"
    reason = "the largest ensemble is fitted, and the smaller ones are read off it"
    exact = True

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        model, name = spec.model, type(spec.model).__name__
        if not is_a(model, *_KINDS):
            return None
        check_not_subclass(model, _KINDS)
        params = model.get_params(deep=False)
        params.pop(_size_name(model), None)
        size = size_of(model)
        if not (isinstance(size, int | np.integer) and size > 0):
            raise Declined(f"`{_size_name(model)}` is not a positive whole number")
        if _KINDS[name] in ("lightgbm", "xgboost"):
            _check_booster(model, params)
        elif _KINDS[name] == "catboost":
            _check_catboost(model, params)
            params["few rounds"] = size < _CATBOOST_FEW
        else:
            check_valid(model)
        code = {key: id(params.pop(key)) for key, value in list(params.items()) if _holds_code(value)}
        return spec.keys, spec.named, name, Fingerprints(code=False).of((params, code))

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray]:
        sizes = [size_of(spec.model) for spec in specs]
        largest, classes = specs[sizes.index(max(sizes))], fold_data.table.classes
        transformed = fold_data.transformed(largest.transformers, largest.named)
        model = clone_and_fit(largest.model, transformed.sample)
        kind = _KINDS[type(largest.model).__name__]
        if kind in ("histogram", "stages"):
            return list(_staged(model, kind, sizes, transformed.test, classes))
        test, timeline = transformed.test, fold_data.test_timeline
        return [forecast_with(_first(model, kind, size), test, classes, timeline) for size in sizes]


SIZES = SizesPath()


def size_of(model: Any) -> int:
    if is_a(model, "CatBoost"):
        return model.get_params().get(_size_name(model), _CATBOOST_DEFAULT)
    return model.get_num_boosting_rounds() if is_a(model, "XGBModel") else getattr(model, _size_name(model))


def _size_name(model: Any) -> str:
    if is_a(model, "CatBoost"):
        return next(filter(model.get_params().__contains__, CATBOOST_SIZES), "iterations")
    return "max_iter" if _KINDS[type(model).__name__] == "histogram" else "n_estimators"


def _holds_code(value: Any) -> bool:
    return callable(value) or hasattr(value, "get_params")


def _check_booster(model: Any, params: dict[str, Any]) -> None:
    _check_in_order(model, params, (*OTHER_SIZES, *_OUT_OF_ORDER))
    for name in _BOOSTERS:
        if params.get(name) not in _ADDITIVE:
            raise Declined(f"with `{name}` {params[name]}, later rounds change what earlier ones gave")


def _check_catboost(model: Any, params: dict[str, Any]) -> None:
    _check_in_order(model, params, (*CATBOOST_SIZES, *_CATBOOST_OUT_OF_ORDER))
    if params.get("learning_rate", params.get("eta")) is None:
        raise Declined("without `learning_rate`, CatBoost chooses one by the number of rounds")
    if params.get("task_type", "CPU") != "CPU":
        raise Declined("on a GPU, CatBoost chooses its kind of boosting by the number of rounds")


def _check_in_order(model: Any, params: dict[str, Any], unset: Sequence[str]) -> None:
    if stopper(model, rows=0):
        raise Declined("early stopping goes back to the best round, which depends on the size")
    for name in unset:
        if params.get(name) is not None:
            raise Declined(f"`{name}` is set, so a smaller model need not be the start of a larger one")


def _staged(
    model: Any, kind: str, sizes: list[int], features: Any, classes: np.ndarray | None
) -> Iterator[np.ndarray]:
    """One pass over the trees. A model that stopped early is also the model of every greater size."""
    stages = model.staged_predict if classes is None else model.staged_decision_function
    wanted, found = set(sizes), {}
    for size, output in enumerate(stages(features), 1):
        if size in wanted:
            found[size] = np.array(output, float)
    for size in sizes:
        raw = found.get(size, output).reshape(len(output), -1)
        if classes is None:
            yield raw.T
            continue
        if raw.shape[1] > 1:
            proba = softmax(raw, axis=1).T
        else:
            greater = expit(raw[:, 0] * (2 if model.loss == "exponential" else 1))
            proba = np.stack([1 - greater, greater])
        seen = np.searchsorted(classes, model.classes_)
        yield margin_forecast(len(classes), seen, raw.T, proba, greater_at_zero=kind == "stages")


def _first(model: Any, kind: str, size: int) -> Any:
    if kind == "lightgbm":
        return Limited(model, num_iteration=size)
    if kind == "xgboost":
        return Limited(model, iteration_range=(0, size))
    if kind == "catboost":
        return Limited(model, ntree_end=size, thread_count=1)
    forest = copy(model)
    forest.estimators_, forest.n_estimators = model.estimators_[:size], size
    return forest


class Limited:
    """A model whose predictions all get the same further arguments."""

    def __init__(self, model: Any, **limit: Any) -> None:
        self._model, self._limit = model, limit

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._model, name)
        return partial(member, **self._limit) if callable(member) else member
