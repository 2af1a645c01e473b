"""Any other scikit-learn scorer, run on forecasts that are already made."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer

from backfold.scoring.metric import jackknife_pulls
from backfold.scoring.truth import MARGIN, PROBABILITIES, VALUE, Truth

_JACKKNIFE_PARTS = 40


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
        return forecast[:, MARGIN] if self.count == 2 else self.predict_proba(forecast)


@dataclass(frozen=True)
class Borrowed:
    name: str

    def call(self, truth: Truth, forecast: np.ndarray) -> float:
        """One forecast's score. Raises what the scorer raises."""
        model = _ReplayedRegressor() if len(forecast) == 1 else _ReplayedClassifier(len(forecast) - 2)
        weights = {} if truth.weight is None else {"sample_weight": truth.weight}
        return float(get_scorer(self.name)(model, forecast.T, truth.target, **weights))

    def score(self, truth: Truth, forecasts: np.ndarray) -> np.ndarray:
        scores = np.full(len(forecasts), np.nan)
        if self.name == "average_precision" and not truth.target.any():
            return scores
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # An average over classes stays defined when one class's term is not.
            if not self.name.endswith(("_macro", "_micro", "_weighted")):
                warnings.simplefilter("error", UndefinedMetricWarning)
            for candidate, forecast in enumerate(forecasts):
                try:
                    scores[candidate] = self.call(truth, forecast)
                except (ValueError, ZeroDivisionError, UndefinedMetricWarning):
                    continue
        return np.where(np.isfinite(scores), scores, np.nan)

    def pulls(self, truth: Truth, forecasts: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each part that is left out costs a whole score, so neighbouring periods go out together."""
        score, shares = self.score(truth, forecasts), truth.shares(starts)
        part = np.arange(len(starts)) * min(_JACKKNIFE_PARTS, len(starts)) // len(starts)
        row_part = np.repeat(part, np.diff(starts, append=len(truth)))
        kept = (np.flatnonzero(row_part != number) for number in range(part[-1] + 1))
        without = np.stack([self.score(truth.take(rows), forecasts[..., rows]) for rows in kept], axis=1)
        part_shares = np.bincount(part, shares)
        pulls = jackknife_pulls(score, without, part_shares)
        return score, pulls[:, part] * shares / np.maximum(part_shares[part], 1e-300)
