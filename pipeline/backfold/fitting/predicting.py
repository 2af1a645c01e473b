"""Turns what a fitted model says into a forecast, as `metrics.outcomes` lays it out."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, indexable

from backfold.data.timeline import Timeline
from backfold.fitting.row_times import times_given
from backfold.metrics.outcomes import DECISION_SCORE, PROBABILITIES, VALUE
from backfold.study.estimators import steps_of

# Each predicts its likeliest class, and `predict` would go through all the trees a second time.
_LIKELIEST_CLASS = {
    f"{stem}Classifier" for stem in ("HistGradientBoosting", "GradientBoosting", "RandomForest", "ExtraTrees")
}
_TIE = 1e-9


def forecast_with(model: Any, features: Any, classes: np.ndarray | None, timeline: Timeline) -> np.ndarray:
    """`timeline` is that of the rows in `features`."""
    with times_given(model, timeline):
        return _forecast(model, features, classes)


def floored(forecast: np.ndarray, floor: float | None) -> np.ndarray:
    return forecast if floor is None else np.maximum(forecast, floor)


def transform_with(step: Any, features: Any, timeline: Timeline) -> Any:
    with times_given(step, timeline):
        return step.transform(features)


def _forecast(model: Any, features: Any, classes: np.ndarray | None) -> np.ndarray:
    # Step by step, as in the sweep: a pipeline's own methods refuse a class without scikit-learn's tags.
    *transformers, model = steps_of(model)
    for transformer in transformers:
        features = transformer.transform(features)
    kind = type(model)
    if classes is not None and kind.__name__ in _LIKELIEST_CLASS and kind.__module__.startswith("sklearn."):
        return _from_probabilities(model, features, classes)
    predicted = np.asarray(model.predict(features))
    rows = features.shape[0]
    if predicted.size != rows:
        raise ValueError(
            f"predict returned shape {predicted.shape} for {rows} rows; one value a row is needed"
        )
    if classes is None:
        return predicted.astype(float).reshape(1, rows)
    proba = model.predict_proba(features) if hasattr(model, "predict_proba") else None
    ranks = proba is None and len(classes) == 2 and hasattr(model, "decision_function")
    margin = model.decision_function(features) if ranks else None
    seen = np.asarray(getattr(model, "classes_", classes))
    return class_forecast(classes, seen, predicted.ravel(), proba, margin)


def _from_probabilities(model: Any, features: Any, classes: np.ndarray) -> np.ndarray:
    proba = model.predict_proba(features)
    labels = model.classes_[proba.argmax(axis=1)]
    # A booster settles ties by its margins.
    tied = np.flatnonzero((proba > proba.max(axis=1, keepdims=True) - _TIE).sum(axis=1) > 1)
    if len(tied):
        labels[tied] = model.predict(_safe_indexing(indexable(features)[0], tied))
    return class_forecast(classes, model.classes_, labels, proba, None)


def class_forecast(
    classes: np.ndarray,
    seen: np.ndarray,
    labels: np.ndarray,
    proba: np.ndarray | None,
    margin: np.ndarray | None,
) -> np.ndarray:
    """Aligns a model that saw the classes `seen` with the table's. `proba` is (rows, seen)."""
    forecast = np.full((2 + len(classes), len(labels)), np.nan)
    position = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    if (classes[position] != labels).any():
        raise ValueError("predict returned a label that is not one of the target's classes")
    forecast[VALUE] = position
    if proba is not None:
        if not np.isfinite(proba).all():
            raise ValueError("predict_proba returned NaN or infinity")
        forecast[PROBABILITIES] = 0
        forecast[2 + np.searchsorted(classes, seen)] = np.asarray(proba).T
    return _with_decision_score(forecast, proba is not None, margin)


def margin_forecast(
    classes: int,
    seen: np.ndarray,
    margins: np.ndarray,
    proba: np.ndarray | None,
    greater_at_zero: bool = False,
) -> np.ndarray:
    """The forecast of a classifier with margins. `seen` holds positions, and `proba` is (seen, rows).

    `margins` has a row for each class seen, or for two of them only the greater's.
    """
    forecast = np.empty((2 + classes, margins.shape[1]))
    if len(seen) == 2:
        forecast[VALUE] = seen[0] + (margins[0] >= 0 if greater_at_zero else margins[0] > 0) * np.ptp(seen)
    else:
        forecast[VALUE] = seen[margins.argmax(axis=0)]
    forecast[PROBABILITIES] = np.nan if proba is None else 0
    if proba is not None:
        forecast[2 + seen] = proba
    return _with_decision_score(forecast, proba is not None, margins[0] if classes == 2 else None)


def _with_decision_score(forecast: np.ndarray, has_probabilities: bool, margin: Any) -> np.ndarray:
    """From 0 to 1 for every kind of model, since a path ranks several fits' rows together."""
    if len(forecast[PROBABILITIES]) == 2:
        # Only the greater class's probability is saved, and in single precision the two do not add up to 1.
        forecast[-2] = 1 - forecast[-1]
    if has_probabilities or margin is None:
        forecast[DECISION_SCORE] = forecast[-1 if has_probabilities else VALUE]
    else:
        # Unlike the logistic function, this keeps large margins apart.
        forecast[DECISION_SCORE] = 0.5 + 0.5 * np.ravel(margin) / (1 + np.abs(np.ravel(margin), dtype=float))
    return forecast
