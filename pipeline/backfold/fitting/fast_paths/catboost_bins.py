"""CatBoost's estimators, fitted on one quantized `Pool`."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from backfold.fitting.fast_paths.bins import Binned, BinsPath
from backfold.fitting.fast_paths.interface import unknown_parameter
from backfold.fitting.fast_paths.sizes import CATBOOST_SIZES, Limited
from backfold.fitting.fold_data import FoldData
from backfold.fitting.inner_cv.early_stopping import catboost_pool, fit_catboost
from backfold.fitting.predicting import forecast_with
from backfold.fitting.sample import Sample
from backfold.fitting.traits import CATBOOST_STOPPING, for_both_tasks

_BINNING = ("border_count", "max_bin", "feature_border_type", "nan_mode")
_TRAINING = {
    *("loss_function", "objective", "eval_metric", "custom_metric", "custom_loss", "metric_period"),
    *("learning_rate", "eta", "depth", "max_depth", "l2_leaf_reg", "reg_lambda", "random_strength"),
    *("grow_policy", "max_leaves", "num_leaves", "min_data_in_leaf", "min_child_samples", "score_function"),
    *("bootstrap_type", "bagging_temperature", "subsample", "mvs_reg", "sampling_frequency"),
    *("rsm", "colsample_bylevel", "boosting_type", "has_time", "boost_from_average"),
    *("leaf_estimation_iterations", "leaf_estimation_method", "leaf_estimation_backtracking"),
    *("class_weights", "auto_class_weights", "scale_pos_weight", "random_seed", "random_state"),
    *("verbose", "silent", "logging_level", "allow_writing_files", "thread_count"),
    *CATBOOST_SIZES,
    *CATBOOST_STOPPING,
}
# On more rows, CatBoost cuts the bins from a sample, which `fit` and `quantize` draw differently.
_MOST_ROWS = 200_000


class CatBoostPath(BinsPath):
    kinds = for_both_tasks("CatBoost")

    def check(self, model: Any) -> None:
        for name, value in model.get_params().items():
            if value is not None and name not in _TRAINING and name not in _BINNING:
                raise unknown_parameter(model, name)

    def binning(self, model: Any) -> dict[str, Any]:
        params = model.get_params()
        return {name: params.get(name) for name in (*_BINNING, "eval_fraction")}

    def bin(self, model: Any, sample: Sample, classes: np.ndarray | None, reference: Any = None) -> Any:
        # Its class weights go by the labels themselves.
        pool = catboost_pool(
            model, sample if classes is None else replace(sample, target=classes[sample.target])
        )
        if reference is None and len(sample) <= _MOST_ROWS and not sparse.issparse(sample.features):
            params = model.get_params()
            pool.quantize(**{name: params.get(name) for name in _BINNING})
        return pool

    def train(self, model: Any, binned: Binned) -> Any:
        return fit_catboost(clone(model), binned.train, binned.validation)

    def forecast(
        self, model: Any, booster: Any, size: int | None, binned: Binned, fold_data: FoldData
    ) -> np.ndarray:
        first = Limited(booster, ntree_end=size or 0, thread_count=1)
        return forecast_with(first, binned.test, fold_data.table.classes, fold_data.test_timeline)
