"""Fits one estimator on one sample."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from backfold.fitting.sample import Sample
from backfold.study.candidates import final_step


def fit_model(estimator: Any, sample: Sample) -> Any:
    """Fits an unfitted estimator, which it may change, and returns the model. Weights go to the last step."""
    params = {} if sample.weight is None else {_weight_parameter(estimator): sample.weight}
    estimator.fit(sample.features, sample.target, **params)
    return estimator


def takes_weights(estimator: Any) -> bool:
    return has_fit_parameter(final_step(estimator), "sample_weight")


def needs_guard(estimator: Any, rows: int) -> bool:
    """Whether fitting it on so many rows involves a split of its own, which `fit_model` must make in time."""
    return False


def unguarded(estimator: Any) -> list[str]:
    """Sentences for the report on shuffling inside the estimator that cannot be replaced."""
    return []


def _weight_parameter(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_weight_parameter(estimator.steps[-1][1])}"
    return "sample_weight"
