"""Every metric by its name. To add one, append it to the METRICS of the module for its kind."""

from backfold.errors import InputError, suggest
from backfold.metrics import classification, correlation, regression, sharpe, sklearn_scorers
from backfold.metrics.metric import Metric

DEFAULT_METRIC = {"regression": "r2", "binary": "roc_auc", "multiclass": "accuracy"}
TRADING_METRIC = sharpe.NET_SHARPE.name
"""Scored in every study that trades."""
_MODULES = (regression, classification, correlation, sharpe, sklearn_scorers)
METRICS: list[Metric] = [metric for module in _MODULES for metric in module.METRICS]


def metric_named(name: str, task: str) -> Metric:
    """Our own formula where it fits the task, and else scikit-learn's."""
    named = [metric for metric in METRICS if metric.name == name]
    if not named:
        raise InputError(f"Unknown metric {name!r}. {suggest(name, sorted({one.name for one in METRICS}))}")
    for metric in named:
        if task in metric.tasks:
            return metric
    raise InputError(f"The metric {name} does not fit {task}. Use one such as {DEFAULT_METRIC[task]}.")


def metric_label(name: str) -> str:
    """For any name, since a saved run may hold one that is no longer known."""
    words = name.replace("neg_", "negative_").replace("roc_auc", "ROC AUC").replace("f1", "F1")
    return next((one.label for one in METRICS if one.name == name and one.label), words.replace("_", " "))
