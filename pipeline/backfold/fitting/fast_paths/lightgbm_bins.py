"""LightGBM's estimators, trained from one `Dataset`."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from backfold.fitting.fast_paths.bins import Binned, BinsPath, booster_forecast
from backfold.fitting.fast_paths.interface import Declined, unknown_parameter
from backfold.fitting.fast_paths.sizes import OTHER_SIZES
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import THREAD_COUNTS
from backfold.fitting.sample import Sample
from backfold.fitting.traits import LIGHTGBM_PATIENCE, for_both_tasks
from backfold.study.estimators import is_a

# A `Dataset` holds the weights, and the seeds choose the rows that the bins are cut from.
_BINNING = (
    *("max_bin", "max_bins", "max_bin_by_feature", "min_data_in_bin", "subsample_for_bin"),
    *("bin_construct_sample_cnt", "random_state", "random_seed", "seed", "data_random_seed", "data_seed"),
    *("feature_pre_filter", "use_missing", "zero_as_missing", "enable_bundle", "is_enable_sparse"),
    *("linear_tree", "class_weight", "validation_fraction"),
)
# The first one that is set counts.
_LEAF_SIZES = ("min_data_in_leaf", "min_data", "min_samples_leaf", "min_child_samples")
_TRAINING = {
    *("objective", "num_class", "metric", "boosting_type", "boosting", "data_sample_strategy"),
    *("learning_rate", "eta", "shrinkage_rate", "num_leaves", "max_leaves", "max_leaf_nodes", "max_depth"),
    *("min_child_weight", "min_sum_hessian_in_leaf", "min_split_gain", "min_gain_to_split", "path_smooth"),
    *("reg_alpha", "lambda_l1", "reg_lambda", "lambda_l2", "linear_lambda", "max_delta_step"),
    *("subsample", "bagging_fraction", "subsample_freq", "bagging_freq", "bagging_seed"),
    *("pos_bagging_fraction", "neg_bagging_fraction", "top_rate", "other_rate", "extra_trees", "extra_seed"),
    *("colsample_bytree", "feature_fraction", "colsample_bynode", "feature_fraction_bynode"),
    *("feature_fraction_seed", "drop_rate", "max_drop", "skip_drop", "uniform_drop", "drop_seed"),
    *("cat_l2", "cat_smooth", "max_cat_threshold", "max_cat_to_onehot", "min_data_per_group"),
    *("monotone_constraints", "monotone_constraints_method", "monotone_penalty", "interaction_constraints"),
    *("is_unbalance", "scale_pos_weight", "boost_from_average", "alpha", "fair_c", "tweedie_variance_power"),
    *("poisson_max_delta_step", "reg_sqrt", "first_metric_only", "early_stopping_min_delta"),
    *("deterministic", "force_col_wise", "force_row_wise", "verbose", "verbosity"),
    *LIGHTGBM_PATIENCE,
    *OTHER_SIZES,
}
_FOR_THE_ESTIMATOR = {"n_estimators", "importance_type", "class_weight", *THREAD_COUNTS}
_UNDERSTOOD = {*_BINNING, *_LEAF_SIZES, *_TRAINING, *_FOR_THE_ESTIMATOR}


class LightGBMPath(BinsPath):
    kinds = for_both_tasks("LGBM")

    def check(self, model: Any) -> None:
        for name, value in model.get_params(deep=False).items():
            code = callable(value) or isinstance(value, np.random.RandomState | np.random.Generator)
            if code or (value is not None and name not in _UNDERSTOOD):
                raise unknown_parameter(model, name)
        if model.class_weight is not None and is_a(model, "LGBMRegressor"):
            raise Declined("`class_weight` is set for a regressor")
        if not isinstance(_leaf_size(vars(model)), int | np.integer):
            raise Declined("`min_child_samples` is not a whole number")

    def binning(self, model: Any) -> dict[str, Any]:
        params = model.get_params(deep=False)
        # LightGBM raises a leaf size under 2, depending on other parameters.
        if _leaf_size(params) < 2:
            return params | {"n_estimators": None, "learning_rate": None}
        return {name: params.get(name) for name in _BINNING}

    def rank(self, model: Any) -> float:
        return -_leaf_size(vars(model))

    def serves(self, model: Any, binned: Binned) -> bool:
        """Binning drops the features that no split could give leaves of the least size.

        If it has dropped none, it would drop none for smaller leaves either.
        """
        dataset = binned.train
        asked, made = _leaf_size(vars(model)), _leaf_size(dataset.params)
        if asked == made or dataset.params.get("feature_pre_filter") is False:
            return True
        return asked < made and all(map(dataset.feature_num_bin, range(dataset.num_feature())))

    def bin(self, model: Any, sample: Sample, classes: np.ndarray | None, reference: Any = None) -> Any:
        from lightgbm import Dataset

        weight, by_class = sample.weight, model.class_weight
        if by_class is not None and classes is not None and reference is None:
            if isinstance(by_class, dict):
                codes = {label: code for code, label in enumerate(classes)}
                by_class = {codes[label]: value for label, value in by_class.items()}
            weight = compute_sample_weight(by_class, sample.target) * (1 if weight is None else weight)
        params = _params(model, classes)
        return Dataset(sample.features, sample.target, reference, weight, params=params).construct()

    def train(self, model: Any, binned: Binned) -> Any:
        from lightgbm import train

        params = _params(model, binned.classes)
        validation = [] if binned.validation is None else [binned.validation]
        datasets = [binned.train, *validation]
        before = [dataset.params for dataset in datasets]
        try:
            # LightGBM refuses smaller leaves than a `Dataset` was made for, though `serves` has seen to that.
            for dataset in datasets:
                dataset.params = dataset.get_params() | params
            # Otherwise the booster would be written out as text and read again.
            return train(params, binned.train, model.n_estimators, validation, keep_training_booster=True)
        finally:
            for dataset, own in zip(datasets, before, strict=True):
                dataset.params = own

    def forecast(
        self, model: Any, booster: Any, size: int | None, binned: Binned, fold_data: FoldData
    ) -> np.ndarray:
        output = booster.predict(binned.test, num_iteration=size, num_threads=1)
        return booster_forecast(output, binned.classes, fold_data)


def _leaf_size(params: dict[str, Any]) -> Any:
    return next((params[name] for name in _LEAF_SIZES if params.get(name) is not None), None)


def _params(model: Any, classes: np.ndarray | None) -> dict[str, Any]:
    """What the estimator's `fit` hands to `lightgbm.train`."""
    given = model.get_params(deep=False)
    params = {name: given[name] for name in given if name not in _FOR_THE_ESTIMATOR}
    objective = "regression" if classes is None else "binary"
    if classes is not None and len(classes) > 2:
        objective, params["num_class"] = "multiclass", len(classes)
    return params | {"objective": objective if model.objective is None else model.objective, "num_threads": 1}
