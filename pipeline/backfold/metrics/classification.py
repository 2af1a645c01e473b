"""Metrics of predicted classes and probabilities. Of two classes, the greater is the positive one."""

import numpy as np

from backfold.data.timeline import run_starts
from backfold.metrics.metric import WHOLE, Metric, Summed, Sums, mean_of
from backfold.metrics.outcomes import DECISION_SCORE, PROBABILITIES, VALUE, Outcomes

_EPSILON = np.finfo(float).eps


def _log_chance(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
    chance = forecasts[:, PROBABILITIES][:, outcomes.target, np.arange(len(outcomes))]
    return np.log(np.clip(chance, _EPSILON, 1 - _EPSILON))


def _brier(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
    chances = forecasts[:, PROBABILITIES]
    if chances.shape[1] == 2:
        return (chances[:, 1] - outcomes.target) ** 2
    return ((chances - (outcomes.target == np.arange(chances.shape[1])[:, None])) ** 2).sum(axis=1)


def _counts(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    """(classes, candidates, periods): the weight that is right, that is predicted, and that is there."""
    classes = np.arange(forecasts.shape[1] - 2)[:, None, None]
    said, there = forecasts[:, VALUE] == classes, outcomes.target == classes
    return [outcomes.sums(terms, starts) for terms in (said & there, said, there)]


def _mean_where(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.where(counted, values, 0).sum(axis=0) / counted.sum(axis=0)


def _matthews(right: np.ndarray, said: np.ndarray, there: np.ndarray) -> np.ndarray:
    total = there.sum(axis=0)
    spreads = (total**2 - (said**2).sum(axis=0)) * (total**2 - (there**2).sum(axis=0))
    covariance = right.sum(axis=0) * total - (said * there).sum(axis=0)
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
            for candidate, margin in enumerate(forecasts[:, field]):
                area, row_influence = _area(margin, positive, negative, len(starts) > 1)
                scores[candidate] += area / len(fields)
                if row_influence is not None:
                    influence[candidate] += np.add.reduceat(row_influence, starts) / len(fields)
        return scores, influence


def _area(
    margin: np.ndarray, positive: np.ndarray, negative: np.ndarray, with_influence: bool
) -> tuple[float, np.ndarray | None]:
    """From each row's placement among the other class, ties counting half."""
    order = np.argsort(margin)
    ties = run_starts(margin[order])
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


METRICS: dict[str, Metric] = {
    "accuracy": mean_of(lambda outcomes, forecasts: forecasts[:, VALUE] == outcomes.target, np.positive),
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
