"""The interface of a metric, and the form that most take: a function of sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from backfold.metrics.outcomes import Outcomes

WHOLE = np.zeros(1, np.intp)
Sums = list[np.ndarray]
Terms = Callable[[Outcomes, np.ndarray], np.ndarray]
_CACHED_TERMS = 2**16


class Metric(Protocol):
    """Scores many candidates' forecasts at once. Greater is better; undefined is NaN."""

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        """(candidates,)"""

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and (candidates, periods): how far each period pulls each score.

        Pulls sum to about 0, and the score's sampling error is that of their sum. For a mean, a pull
        is the period's share of the weight times its own mean's distance from the score.
        """


def jackknife_influence(score: np.ndarray, without: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Pulls from the scores that are left when each period is taken out."""
    return np.where(np.isfinite(without), (score[:, None] - without) * (1 - shares), 0)


def _sums_of_the_others(sums: np.ndarray) -> np.ndarray:
    """Added from both ends: subtracting an outlier's period from the total would lose digits."""
    others = np.zeros(sums.shape)
    others[..., 1:] = sums[..., :-1].cumsum(axis=-1)
    others[..., :-1] += sums[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return others


@dataclass(frozen=True)
class Summed:
    """A metric that is a function of per-period sums, so that its periods merge exactly."""

    sums: Callable[[Outcomes, np.ndarray, np.ndarray], Sums]
    """Arrays whose last axis is the period."""
    finish: Callable[..., np.ndarray]

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        return self._finish(self.sums(outcomes, forecasts, WHOLE))[:, 0]

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sums = self.sums(outcomes, forecasts, starts)
        score = self._finish([part.sum(axis=-1, keepdims=True) for part in sums])[:, 0]
        without = self._finish([_sums_of_the_others(part) for part in sums])
        return score, jackknife_influence(score, without, outcomes.shares(starts))

    def _finish(self, sums: Sums) -> np.ndarray:
        with np.errstate(all="ignore"):
            value = self.finish(*sums)
        return np.where(np.isfinite(value), value, np.nan)


def sums_of(terms: Terms, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(candidates, periods). A few candidates at a time, so that their terms stay in cache."""
    step = max(1, _CACHED_TERMS // max(1, len(outcomes)))
    parts = (forecasts[first : first + step] for first in range(0, max(1, len(forecasts)), step))
    return np.concatenate([outcomes.sums(terms(outcomes, part), starts) for part in parts])


def mean_of(terms: Terms, then: Callable[..., np.ndarray]) -> Summed:
    """A function of the weighted mean of one term per row."""
    return Summed(
        lambda outcomes, forecasts, starts: [
            sums_of(terms, outcomes, forecasts, starts),
            outcomes.sums(None, starts),
        ],
        lambda total, weight: then(total / weight),
    )
