"""Hands a finished forecast to a scikit-learn scorer, which expects a model."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from backfold.metrics.outcomes import DECISION_SCORE, PROBABILITIES, VALUE, Outcomes


class _ReplayedRegressor(RegressorMixin, BaseEstimator):
    """Its input is the transposed forecast."""

    def predict(self, forecast: np.ndarray) -> np.ndarray:
        return forecast[:, VALUE]


class _ReplayedClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, count: int) -> None:
        self.count = count
        self.classes_ = np.arange(count)

    def predict(self, forecast: np.ndarray) -> np.ndarray:
        return forecast[:, VALUE].astype(int)

    def predict_proba(self, forecast: np.ndarray) -> np.ndarray:
        return forecast[:, PROBABILITIES]

    def decision_function(self, forecast: np.ndarray) -> np.ndarray:
        return forecast[:, DECISION_SCORE] if self.count == 2 else self.predict_proba(forecast)


def replay(scorer: str, outcomes: Outcomes, forecast: np.ndarray) -> float:
    model = _ReplayedRegressor() if len(forecast) == 1 else _ReplayedClassifier(len(forecast) - 2)
    weights = {} if outcomes.weight is None else {"sample_weight": outcomes.weight}
    return float(get_scorer(scorer)(model, forecast.T, outcomes.target, **weights))
