"""Metrics of predicted classes and probabilities. Of two classes, the greater is the positive one."""

import numpy as np

from backfold.data.timeline import run_starts
from backfold.scoring.metric import WHOLE, Metric, Summed, Sums, mean_of
from backfold.scoring.truth import MARGIN, PROBABILITIES, VALUE, Truth

_EPSILON = np.finfo(float).eps


def _log_chance(truth: Truth, forecasts: np.ndarray) -> np.ndarray:
    chance = forecasts[:, PROBABILITIES][:, truth.target, np.arange(len(truth))]
    return np.log(np.clip(chance, _EPSILON, 1 - _EPSILON))


def _brier(truth: Truth, forecasts: np.ndarray) -> np.ndarray:
    chances = forecasts[:, PROBABILITIES]
    if chances.shape[1] == 2:
        return (chances[:, 1] - truth.target) ** 2
    return ((chances - (truth.target == np.arange(chances.shape[1])[:, None])) ** 2).sum(axis=1)


def _counts(truth: Truth, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    """(classes, candidates, periods): the weight that is right, that is predicted, and that is there."""
    classes = np.arange(forecasts.shape[1] - 2)[:, None, None]
    said, there = forecasts[:, VALUE] == classes, truth.target == classes
    return [truth.sums(terms, starts) for terms in (said & there, said, there)]


def _mean_where(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.where(counted, values, 0).sum(axis=0) / counted.sum(axis=0)


def _matthews(right: np.ndarray, said: np.ndarray, there: np.ndarray) -> np.ndarray:
    total = there.sum(axis=0)
    spreads = (total**2 - (said**2).sum(axis=0)) * (total**2 - (there**2).sum(axis=0))
    covariance = right.sum(axis=0) * total - (said * there).sum(axis=0)
    return covariance / np.sqrt(np.where(spreads > 1e-12 * total**4, spreads, np.nan))


class AreaUnderCurve:
    """ROC AUC; for more than two classes, the mean of each against the rest."""

    def score(self, truth: Truth, forecasts: np.ndarray) -> np.ndarray:
        return self.pulls(truth, forecasts, WHOLE)[0]

    def pulls(self, truth: Truth, forecasts: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = forecasts.shape[1] - 2
        fields = {1: MARGIN} if classes == 2 else {label: 2 + label for label in range(classes)}
        weight = np.ones(len(truth)) if truth.weight is None else truth.weight
        scores, pulls = np.zeros(len(forecasts)), np.zeros((len(forecasts), len(starts)))
        for label, field in fields.items():
            positive = weight * (truth.target == label)
            negative = weight - positive
            if not (positive.any() and negative.any()) or np.isnan(forecasts[:, field, 0]).any():
                return scores + np.nan, pulls
            positive, negative = positive / positive.sum(), negative / negative.sum()
            for candidate, margin in enumerate(forecasts[:, field]):
                area, row_pulls = _area(margin, positive, negative, len(starts) > 1)
                scores[candidate] += area / len(fields)
                if row_pulls is not None:
                    pulls[candidate] += np.add.reduceat(row_pulls, starts) / len(fields)
        return scores, pulls


def _area(
    margin: np.ndarray, positive: np.ndarray, negative: np.ndarray, with_pulls: bool
) -> tuple[float, np.ndarray | None]:
    """From each row's placement among the other class, ties counting half."""
    order = np.argsort(margin)
    ties = run_starts(margin[order])
    ups, downs = positive[order], negative[order]
    if len(ties) < len(order):
        ups, downs = np.add.reduceat(ups, ties), np.add.reduceat(downs, ties)
    below = np.cumsum(downs) - downs / 2
    area = float(ups @ below)
    if not with_pulls:
        return area, None
    above = 1 - np.cumsum(ups) + ups / 2
    tie = np.empty(len(order), np.intp)
    tie[order] = np.repeat(np.arange(len(ties)), np.diff(ties, append=len(order)))
    return area, positive * (below - area)[tie] + negative * (above - area)[tie]


METRICS: dict[str, Metric] = {
    "accuracy": mean_of(lambda truth, forecasts: forecasts[:, VALUE] == truth.target, np.positive),
    "neg_log_loss": mean_of(_log_chance, np.positive),
    "neg_brier_score": mean_of(_brier, np.negative),
    "balanced_accuracy": Summed(_counts, lambda right, _, there: _mean_where(right / there, there > 0)),
    "f1_macro": Summed(
        _counts, lambda right, said, there: _mean_where(2 * right / (said + there), said + there > 0)
    ),
    "matthews_corrcoef": Summed(_counts, _matthews),
    "roc_auc_ovr": AreaUnderCurve(),
}
BINARY_METRICS: dict[str, Metric] = {
    "roc_auc": AreaUnderCurve(),
    "precision": Summed(_counts, lambda right, said, _: right[1] / said[1]),
    "recall": Summed(_counts, lambda right, _, there: right[1] / there[1]),
    "f1": Summed(_counts, lambda right, said, there: 2 * right[1] / (said[1] + there[1])),
}
