"""The common metrics in NumPy, as functions of rows and weights.

They say where a metric is undefined, and leave out periods far sooner than scikit-learn would.
"""

from functools import partial

import numpy as np

from checker.kinds import (
    is_scaled,
    quantile_of,
)


def _mean(values, weight):
    return values @ weight / weight.sum()


def _squared_error(rows, weight):
    return _mean((rows.target - rows.prediction) ** 2, weight)


def _r2(rows, weight):
    if len(np.unique(rows.target[weight > 0])) < 2:
        return np.nan
    return 1 - _squared_error(rows, weight) / _mean((rows.target - _mean(rows.target, weight)) ** 2, weight)


def _log_likelihood(rows, weight):
    given, least = rows.probability[np.arange(len(weight)), rows.target], np.finfo(float).eps
    return _mean(np.log(given.clip(least, 1 - least)), weight)


def _brier(rows, weight):
    count = rows.probability.shape[1]
    errors = ((rows.probability - np.eye(count)[rows.target]) ** 2).sum(axis=1)
    return -_mean(errors, weight) / (2 if count == 2 else 1)


def _of_confusion(formula):
    """`formula` takes, by class, the weight that is right, that is predicted, and that is true."""

    def metric(rows, weight):
        count = rows.probability.shape[1]
        matrix = np.bincount(rows.target * count + rows.prediction, weight, count**2).reshape(count, count)
        return formula(matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1))

    return metric


def _matthews(right, predicted, true):
    if min(np.count_nonzero(predicted), np.count_nonzero(true)) < 2:
        return np.nan
    total = true.sum()
    spreads = (total**2 - predicted @ predicted) * (total**2 - true @ true)
    return (right.sum() * total - predicted @ true) / np.sqrt(spreads)


def auc_influence(rows, weight):
    """The area, and each row's influence on it, from its placement among the other class."""
    sides = dict(enumerate(rows.probability.T)) if rows.decision is None else {1: rows.decision}
    areas, influence = [], np.zeros(len(weight))
    for label, ranked in sides.items():
        positive, negative = (
            side / side.sum() for side in weight * [rows.target == label, rows.target != label]
        )
        level = np.unique(ranked, return_inverse=True)[1]
        ups, downs = np.bincount(level, positive), np.bincount(level, negative)
        beats, beaten = (downs.cumsum() - downs / 2)[level], (1 - ups.cumsum() + ups / 2)[level]
        areas.append(positive @ beats)
        influence += (positive * (beats - areas[-1]) + negative * (beaten - areas[-1])) / len(sides)
    return np.mean(areas), influence


def _scaled_error(name, rows, weight):
    power, scale = 1 if name.startswith("neg_mase") else 2, rows.columns[f"scale_{name}"]
    kept, scores, weights = (weight > 0) & (scale > 0), [], []
    for own in (kept & (rows.entity == one) for one in np.unique(rows.entity[kept])):
        errors = np.abs(rows.target - rows.prediction)[own] / scale[own]
        scores.append(_mean(errors**power, weight[own]) ** (1 / power))
        weights.append(weight[own].mean())
    return -_mean(np.array(scores), np.array(weights))


def _pinball(quantile, rows, weight):
    under = rows.target > rows.prediction
    return -_mean(np.abs(rows.target - rows.prediction) * np.where(under, quantile, 1 - quantile), weight)


def formula_of(name):
    """None for a metric that only scikit-learn or the user has."""
    if quantile := quantile_of(name):
        return partial(_pinball, quantile)
    return partial(_scaled_error, name) if is_scaled(name) else FORMULAS.get(name)


FORMULAS = {
    "neg_wape": lambda rows, weight: (
        -(np.abs(rows.target - rows.prediction) @ weight) / (np.abs(rows.target) @ weight)
    ),
    "r2": _r2,
    "neg_mean_squared_error": lambda rows, weight: -_squared_error(rows, weight),
    "neg_root_mean_squared_error": lambda rows, weight: -np.sqrt(_squared_error(rows, weight)),
    "neg_mean_absolute_error": lambda rows, weight: -_mean(np.abs(rows.target - rows.prediction), weight),
    "accuracy": lambda rows, weight: _mean(rows.target == rows.prediction, weight),
    "neg_log_loss": _log_likelihood,
    "neg_brier_score": _brier,
    "balanced_accuracy": _of_confusion(lambda right, _, true: np.nanmean(right / true)),
    "precision": _of_confusion(lambda right, predicted, _: right[1] / predicted[1]),
    "recall": _of_confusion(lambda right, _, true: right[1] / true[1]),
    "f1": _of_confusion(lambda right, predicted, true: 2 * right[1] / (predicted + true)[1]),
    "f1_macro": _of_confusion(lambda right, predicted, true: np.nanmean(2 * right / (predicted + true))),
    "matthews_corrcoef": _of_confusion(_matthews),
    "roc_auc": lambda rows, weight: auc_influence(rows, weight)[0],
    "roc_auc_ovr": lambda rows, weight: auc_influence(rows, weight)[0],
}
