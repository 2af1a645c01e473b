"""Metrics of predicted classes and probabilities. Of two classes, the greater is the positive one."""

from functools import partial

import numpy as np

from backfold.data.arrays import run_starts
from backfold.metrics.metric import (
    BINARY,
    CLASSIFICATION,
    MULTICLASS,
    WHOLE,
    Metric,
    Summed,
    Sums,
    loss,
    mean_of,
)
from backfold.metrics.outcomes import DECISION_SCORE, PROBABILITIES, VALUE, Outcomes

_EPSILON = np.finfo(float).eps


def _correct(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
    return forecasts[:, VALUE] == outcomes.target


def _log_loss(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
    chance = forecasts[:, PROBABILITIES][:, outcomes.target, np.arange(len(outcomes))]
    return -np.log(np.clip(chance, _EPSILON, 1 - _EPSILON))


def _brier(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
    chances = forecasts[:, PROBABILITIES]
    if chances.shape[1] == 2:
        return (chances[:, 1] - outcomes.target) ** 2
    return ((chances - (outcomes.target == np.arange(chances.shape[1])[:, None])) ** 2).sum(axis=1)


def _counts(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    """(classes, candidates, periods): the weight of true positives, of predictions, and of true labels."""
    classes = np.arange(forecasts.shape[1] - 2)[:, None, None]
    predicted, true = forecasts[:, VALUE] == classes, outcomes.target == classes
    return [outcomes.sums(terms, starts) for terms in (predicted & true, predicted, true)]


def _mean_where(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.where(counted, values, 0).sum(axis=0) / counted.sum(axis=0)


def _balanced_accuracy(tp: np.ndarray, _: np.ndarray, true: np.ndarray) -> np.ndarray:
    return _mean_where(tp / true, true > 0)


def _f1_macro(tp: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    return _mean_where(2 * tp / (predicted + true), predicted + true > 0)


def _matthews(tp: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    total = true.sum(axis=0)
    spreads = (total**2 - (predicted**2).sum(axis=0)) * (total**2 - (true**2).sum(axis=0))
    covariance = tp.sum(axis=0) * total - (predicted * true).sum(axis=0)
    return covariance / np.sqrt(np.where(spreads > 1e-12 * total**4, spreads, np.nan))


class AreaUnderCurve:
    """ROC AUC; for more than two classes, the mean of each against the rest."""

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        return self.influence(outcomes, forecasts, WHOLE)[0]

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        classes = forecasts.shape[1] - 2
        fields = {1: DECISION_SCORE} if classes == 2 else {label: 2 + label for label in range(classes)}
        weight = np.ones(len(outcomes)) if outcomes.weight is None else outcomes.weight
        scores, influence = np.zeros(len(forecasts)), np.zeros((len(forecasts), len(starts)))
        for label, field in fields.items():
            positive = weight * (outcomes.target == label)
            negative = weight - positive
            if not (positive.any() and negative.any()) or np.isnan(forecasts[:, field, 0]).any():
                return scores + np.nan, influence
            positive, negative = positive / positive.sum(), negative / negative.sum()
            for candidate, decision_score in enumerate(forecasts[:, field]):
                area, row_influence = _area(decision_score, positive, negative, len(starts) > 1)
                scores[candidate] += area / len(fields)
                if row_influence is not None:
                    influence[candidate] += np.add.reduceat(row_influence, starts) / len(fields)
        return scores, influence


def _area(
    decision_score: np.ndarray, positive: np.ndarray, negative: np.ndarray, with_influence: bool
) -> tuple[float, np.ndarray | None]:
    """From each row's placement among the other class, ties counting half."""
    order = np.argsort(decision_score)
    ties = run_starts(decision_score[order])
    ups, downs = positive[order], negative[order]
    if len(ties) < len(order):
        ups, downs = np.add.reduceat(ups, ties), np.add.reduceat(downs, ties)
    below = np.cumsum(downs) - downs / 2
    area = float(ups @ below)
    if not with_influence:
        return area, None
    above = 1 - np.cumsum(ups) + ups / 2
    tie = np.empty(len(order), np.intp)
    tie[order] = np.repeat(np.arange(len(ties)), np.diff(ties, append=len(order)))
    return area, positive * (below - area)[tie] + negative * (above - area)[tie]


_metric = partial(Metric, tasks=CLASSIFICATION, bounds=(0, 1))
METRICS = [
    _metric("accuracy", mean_of(_correct), baseline="training_level"),
    _metric("balanced_accuracy", Summed(_counts, _balanced_accuracy)),
    _metric("f1_macro", Summed(_counts, _f1_macro)),
    _metric("f1", Summed(_counts, lambda tp, pred, true: 2 * tp[1] / (pred[1] + true[1])), tasks=BINARY),
    _metric("precision", Summed(_counts, lambda tp, pred, _: tp[1] / pred[1]), tasks=BINARY),
    _metric("recall", Summed(_counts, lambda tp, _, true: tp[1] / true[1]), tasks=BINARY),
    _metric("roc_auc", AreaUnderCurve(), tasks=BINARY),
    _metric("roc_auc_ovr", AreaUnderCurve(), needs_probabilities=MULTICLASS),
    _metric(
        "matthews_corrcoef", Summed(_counts, _matthews), label="Matthews correlation", bounds=(-np.inf, 1)
    ),
    loss("neg_log_loss", mean_of(_log_loss), CLASSIFICATION, needs_probabilities=CLASSIFICATION),
    loss("neg_brier_score", mean_of(_brier), CLASSIFICATION, needs_probabilities=CLASSIFICATION),
]
