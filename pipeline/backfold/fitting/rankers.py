"""What the boosting libraries' rankers need: relevance grades, and their rows grouped by time step."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import run_starts
from backfold.fitting.sample import Sample
from backfold.study.estimators import is_a, is_ranker

_GRADES = 5
# LightGBM's default `label_gain` ends there.
_HIGHEST_GRADE = 30


def with_relevance(estimator: Any, *samples: Sample) -> tuple[Sample, ...]:
    """For a ranker, a target that is not a relevance grade becomes its quintile within the time step."""
    if not is_ranker(estimator) or all(_are_grades(estimator, one.target) for one in samples):
        return samples
    return tuple(replace(one, target=_quintiles(one)) for one in samples)


def _are_grades(ranker: Any, target: np.ndarray) -> bool:
    gains = getattr(ranker, "label_gain", None)
    gains = gains.split(",") if isinstance(gains, str) else gains
    highest = _HIGHEST_GRADE if gains is None else len(gains) - 1
    return bool(target.min() >= 0 and target.max() <= highest and not (target % 1).any())


def _quintiles(sample: Sample) -> np.ndarray:
    """Equal values get one grade."""
    steps = pd.Series(sample.target).groupby(sample.timeline.time)
    return ((steps.rank() - 0.5) * _GRADES // steps.transform("size")).to_numpy(int)


def fit_keywords(estimator: Any, sample: Sample) -> dict[str, Any]:
    """The weights and, for a ranker, the groups, as its library names them."""
    if not is_ranker(estimator):
        return sample.weighting()
    starts = run_starts(sample.timeline.time)
    sizes = np.diff(starts, append=len(sample))
    if is_a(estimator, "LGBMRanker"):
        return {"group": sizes, **sample.weighting()}
    step = np.repeat(np.arange(len(sizes)), sizes)
    # These two weigh groups, not rows.
    weight = None if sample.weight is None else np.add.reduceat(sample.weight, starts) / sizes
    if is_a(estimator, "XGBRanker"):
        return {"qid": step, "sample_weight": weight}
    return {"group_id": step, "group_weight": None if weight is None else weight[step]}
