"""Any other scikit-learn scorer, run on forecasts that are already made.

scikit-learn is imported on use: commands that only read a run load this module too.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from backfold.metrics.metric import jackknife_influence
from backfold.metrics.outcomes import Outcomes

_JACKKNIFE_PARTS = 40


@dataclass(frozen=True)
class SklearnScorer:
    name: str

    def call(self, outcomes: Outcomes, forecast: np.ndarray) -> float:
        """One forecast's score. Raises what the scorer raises."""
        from backfold.metrics.replaying import replay

        return replay(self.name, outcomes, forecast)

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        from sklearn.exceptions import UndefinedMetricWarning

        scores = np.full(len(forecasts), np.nan)
        if self.name == "average_precision" and not outcomes.target.any():
            return scores
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # An average over classes stays defined when one class's term is not.
            if not self.name.endswith(("_macro", "_micro", "_weighted")):
                warnings.simplefilter("error", UndefinedMetricWarning)
            for candidate, forecast in enumerate(forecasts):
                try:
                    scores[candidate] = self.call(outcomes, forecast)
                except (ValueError, ZeroDivisionError, UndefinedMetricWarning):
                    continue
        return np.where(np.isfinite(scores), scores, np.nan)

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each part that is left out costs a whole score, so neighbouring periods go out together."""
        score, shares = self.score(outcomes, forecasts), outcomes.shares(starts)
        part = np.arange(len(starts)) * min(_JACKKNIFE_PARTS, len(starts)) // len(starts)
        row_part = np.repeat(part, np.diff(starts, append=len(outcomes)))
        kept = (np.flatnonzero(row_part != number) for number in range(part[-1] + 1))
        without = np.stack([self.score(outcomes.take(rows), forecasts[..., rows]) for rows in kept], axis=1)
        part_shares = np.bincount(part, shares)
        influence = jackknife_influence(score, without, part_shares)
        return score, influence[:, part] * shares / np.maximum(part_shares[part], 1e-300)
