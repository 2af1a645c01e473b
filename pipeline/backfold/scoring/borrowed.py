"""Any other scikit-learn scorer, run on forecasts that are already made.

scikit-learn is imported on use: commands that only read a run load this module too.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from backfold.scoring.metric import jackknife_pulls
from backfold.scoring.truth import Truth

_JACKKNIFE_PARTS = 40


@dataclass(frozen=True)
class Borrowed:
    name: str

    def call(self, truth: Truth, forecast: np.ndarray) -> float:
        """One forecast's score. Raises what the scorer raises."""
        from backfold.scoring.replaying import replay

        return replay(self.name, truth, forecast)

    def score(self, truth: Truth, forecasts: np.ndarray) -> np.ndarray:
        from sklearn.exceptions import UndefinedMetricWarning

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
