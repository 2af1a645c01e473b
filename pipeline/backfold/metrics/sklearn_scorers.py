"""scikit-learn's scorers and their properties. They run on forecasts that are already made.

scikit-learn is imported on use: commands that only read a run load this module too.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from backfold.data.table import Index
from backfold.metrics.jackknife import influence_by_calls
from backfold.metrics.metric import CLASSIFICATION, MULTICLASS, REGRESSION, Metric
from backfold.metrics.outcomes import Outcomes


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
        def score_on(rows: Index) -> np.ndarray:
            return self.score(outcomes.take(rows), forecasts[..., rows])

        score, edges = self.score(outcomes, forecasts), np.r_[starts, len(outcomes)]
        sizes, shares = outcomes.sums(None, starts), outcomes.shares(starts)
        return score, influence_by_calls(score_on, score, edges, sizes, shares)


def _declare(names: str, tasks: tuple[str, ...] = CLASSIFICATION, **properties: Any) -> list[Metric]:
    return [Metric(name, SklearnScorer(name), tasks, opaque=True, **properties) for name in names.split()]


# scikit-learn has negated its losses already.
_LOSS: dict[str, Any] = {"bounds": (-np.inf, 0), "baseline": "training_level", "is_loss": True}
_D2: dict[str, Any] = {"bounds": (-np.inf, 1), "baseline": "training_level"}
METRICS = [
    *_declare("explained_variance", REGRESSION, bounds=(-np.inf, 1)),
    *_declare("d2_absolute_error_score", REGRESSION, **_D2),
    *_declare("neg_mean_absolute_percentage_error", REGRESSION, label="negative MAPE", **_LOSS),
    *_declare(
        "neg_max_error neg_median_absolute_error neg_mean_gamma_deviance neg_mean_poisson_deviance "
        "neg_mean_squared_log_error neg_root_mean_squared_log_error",
        REGRESSION,
        **_LOSS,
    ),
    *_declare("d2_brier_score d2_log_loss_score", needs_probabilities=CLASSIFICATION, **_D2),
    *_declare("neg_negative_likelihood_ratio", **_LOSS),
    *_declare("positive_likelihood_ratio"),
    *_declare("roc_auc average_precision", bounds=(0, 1), needs_probabilities=MULTICLASS),
    *_declare(
        "roc_auc_ovo roc_auc_ovo_weighted roc_auc_ovr_weighted top_k_accuracy",
        bounds=(0, 1),
        needs_probabilities=CLASSIFICATION,
    ),
    *_declare(
        "f1 f1_micro f1_samples f1_weighted "
        "jaccard jaccard_macro jaccard_micro jaccard_samples jaccard_weighted "
        "precision precision_macro precision_micro precision_samples precision_weighted "
        "recall recall_macro recall_micro recall_samples recall_weighted",
        bounds=(0, 1),
    ),
    *_declare(
        "adjusted_mutual_info_score adjusted_rand_score completeness_score fowlkes_mallows_score "
        "homogeneity_score mutual_info_score normalized_mutual_info_score rand_score v_measure_score",
        bounds=(-np.inf, 1),
    ),
]
