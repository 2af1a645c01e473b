"""Every built-in metric by its name. To add one, append it to the METRICS of the module for its kind."""

import re
from difflib import get_close_matches

from backfold.errors import InputError
from backfold.metrics import classification, correlation, regression, scaled_errors, sharpe, sklearn_scorers
from backfold.metrics.metric import Metric
from backfold.study.metrics import parse_season

DEFAULT_METRIC = {"regression": "r2", "binary": "roc_auc", "multiclass": "accuracy"}
TRADING_METRIC = sharpe.NET_SHARPE.name
"""Scored in every study that trades."""
_MODULES = (regression, scaled_errors, classification, correlation, sharpe, sklearn_scorers)
METRICS: list[Metric] = [metric for module in _MODULES for metric in module.METRICS]
SHORT_NAMES = {
    **{one.name.removeprefix("neg_"): one.name for one in METRICS if one.name.startswith("neg_")},
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mape": "neg_mean_absolute_percentage_error",
    "rmsle": "neg_root_mean_squared_log_error",
    "msle": "neg_mean_squared_log_error",
    "medae": "neg_median_absolute_error",
    "logloss": "neg_log_loss",
    "brier": "neg_brier_score",
    "auc": "roc_auc",
    "auroc": "roc_auc",
    "ap": "average_precision",
    "acc": "accuracy",
    "mcc": "matthews_corrcoef",
    "ic": "pearson_ic",
    "sharpe": "net_sharpe",
    "sortino": "net_sortino",
}


def metrics_named(name: str) -> list[Metric]:
    """One for each set of tasks. A name may end in a setting, as mase_7 and pinball_97_5 do."""
    if seasonal := re.fullmatch(r"(?:neg_)?(mase|rmsse)_(\d+[A-Za-z]*)", name):
        try:
            return [scaled_errors.scaled_error(seasonal[1], parse_season(*seasonal.groups()))]
        except InputError:
            return []
    if (percent := re.fullmatch(r"(?:neg_)?pinball_(\d\d?(?:_\d+)?)", name)) and percent[1].strip("0_"):
        return [regression.pinball(percent[1])]
    return [metric for metric in METRICS if metric.name == SHORT_NAMES.get(name, name)]


def is_built_in(name: str) -> bool:
    return bool(metrics_named(name))


def metric_named(name: str, task: str) -> Metric:
    """Our own formula where it fits the task, and else scikit-learn's."""
    if not (named := metrics_named(name)):
        raise InputError(f"Unknown metric {name!r}. {_advice(name)}")
    for metric in named:
        if task in metric.tasks:
            return metric
    raise InputError(f"The metric {name} does not fit {task}. Use one such as {DEFAULT_METRIC[task]}.")


def _advice(name: str) -> str:
    if "pinball" in name or "quantile" in name:
        return "Give the pinball loss its quantile, as in {pinball: 0.9}."
    if ":" in name:
        return f"For a function of your own, write {{function: {name}}}."
    if near := get_close_matches(name.casefold(), {*SHORT_NAMES, *(one.name for one in METRICS)}):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return "Use a scikit-learn scorer's name, a short one such as mae, rmse, mase or auc, or a function."


def metric_label(name: str) -> str:
    """For any name, since a saved run may hold the user's own, or one that is no longer known."""
    words = re.sub(r"\bneg_", "negative_", name).replace("roc_auc", "ROC AUC").replace("f1", "F1")
    return next((one.label for one in metrics_named(name) if one.label), words.replace("_", " "))
