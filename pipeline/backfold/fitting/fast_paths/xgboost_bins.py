"""XGBoost's estimators, trained from one `QuantileDMatrix`."""

from typing import Any

import numpy as np

from backfold.fitting.fast_paths.bins import Binned, BinsPath, booster_forecast
from backfold.fitting.fast_paths.interface import Declined, unknown_parameter
from backfold.fitting.fold_data import FoldData
from backfold.fitting.sample import Sample
from backfold.fitting.traits import for_both_tasks

_BINNING = ("max_bin", "missing", "enable_categorical", "feature_types", "feature_weights")
# What else the estimator keeps from the booster, such as callbacks and functions, is declined.
_UNDERSTOOD = {*_BINNING, "n_estimators", "early_stopping_rounds", "importance_type"}
_ALLOWED = {
    "tree_method": (None, "auto", "hist"),
    "booster": (None, "gbtree", "dart"),
    "device": (None, "cpu"),
    "updater": (None,),
    "process_type": (None,),
}


class XGBoostPath(BinsPath):
    kinds = for_both_tasks("XGB")

    def check(self, model: Any) -> None:
        params, passed_on = model.get_params(deep=False), model.get_xgb_params()
        for name, value in params.items():
            if value is not None and name not in passed_on and name not in _UNDERSTOOD:
                raise unknown_parameter(model, name)
        for name, allowed in _ALLOWED.items():
            if params.get(name) not in allowed:
                raise Declined(f"with `{name}` {params[name]}, it does not train on shared bins")
        if model.objective == "multi:softmax":
            raise Declined("with `objective` multi:softmax, the booster gives no probabilities")
        if isinstance(model.eval_metric, list | tuple) and any(map(callable, model.eval_metric)):
            raise Declined("`eval_metric` holds a function")

    def binning(self, model: Any) -> dict[str, Any]:
        return {name: getattr(model, name, None) for name in (*_BINNING, "validation_fraction")}

    def bin(self, model: Any, sample: Sample, classes: np.ndarray | None, reference: Any = None) -> Any:
        from xgboost import QuantileDMatrix, config_context

        params = {name: getattr(model, name) for name in _BINNING}
        if reference is not None:
            params["feature_weights"] = None
        with config_context(verbosity=model.verbosity):
            return QuantileDMatrix(
                sample.features, sample.target, weight=sample.weight, ref=reference, nthread=1, **params
            )

    def train(self, model: Any, binned: Binned) -> Any:
        from xgboost import config_context, train

        params = model.get_xgb_params()
        if binned.classes is not None and len(binned.classes) > 2:
            params |= {"objective": "multi:softprob", "num_class": len(binned.classes)}
        with config_context(verbosity=model.verbosity):
            return train(
                params,
                binned.train,
                model.get_num_boosting_rounds(),
                evals=[] if binned.validation is None else [(binned.validation, "validation")],
                early_stopping_rounds=model.early_stopping_rounds,
                verbose_eval=False,
            )

    def forecast(
        self, model: Any, booster: Any, size: int | None, binned: Binned, fold_data: FoldData
    ) -> np.ndarray:
        # An end of 0 stands for all rounds.
        end = size or getattr(booster, "best_iteration", -1) + 1
        output = booster.inplace_predict(binned.test, iteration_range=(0, end), missing=model.missing)
        return booster_forecast(output, binned.classes, fold_data)
