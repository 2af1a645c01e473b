"""What a metric declares, and the form that most formulas take: a function of sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol

import numpy as np

from backfold.metrics.outcomes import Outcomes

REGRESSION, BINARY, MULTICLASS = ("regression",), ("binary",), ("multiclass",)
CLASSIFICATION = BINARY + MULTICLASS
WHOLE = np.zeros(1, np.intp)
Sums = list[np.ndarray]
Terms = Callable[[Outcomes, np.ndarray], np.ndarray]
_CACHED_TERMS = 2**16


class Formula(Protocol):
    """Scores many candidates' forecasts at once. Undefined is NaN."""

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        """(candidates,)"""

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The scores, and (candidates, periods): each period's influence on each score.

        Influence values sum to about 0, and the score's sampling error is that of their sum. For a mean,
        one is the period's share of the weight times its own mean's distance from the score.
        """


@dataclass(frozen=True)
class Metric:
    """A formula, and all that the statistics and the report need to know of it."""

    name: str
    formula: Formula
    tasks: tuple[str, ...]
    label: str | None = None
    """Default: the name, spelled out."""
    greater_is_better: bool = True
    """If not, scores are the formula's values negated, so that the greatest score is always the best."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """The least and the greatest score."""
    baseline: Literal["training_level", "best_constant", "zero"] = "best_constant"
    """What skill must beat. `training_level` suits a metric that rewards knowing the target's level."""
    is_loss: bool = False
    """Whether a noisier target alone lowers the score, in proportion to its baseline's."""
    needs_probabilities: tuple[str, ...] = ()
    """The tasks in which it does."""
    needs_entities: bool = False
    needs_trading: bool = False
    uses_signal: bool = False
    """Whether it reads `Outcomes.signal`, for which classes must say which one is a rise."""
    overlap: int | None = None
    """The steps over which one step's result is tied to the next. Default: a label's length."""
    hedged: Formula | None = None
    """A further test: skill also needs this to be above 0."""
    opaque: bool = False
    """Whether the formula calls code that is not ours, so that influence values cost many scores."""
    searches_constant: bool = False
    """Whether its best constant forecast may be none of the usual ones."""
    quantile: float | None = None
    """The quantile of the outcomes that is its best constant, if one is known to be."""
    scaled: bool = False
    """Whether it reads a scale that is learned from the training rows, and so differs between paths."""
    needs_correlation: bool = False
    """Whether skill also needs forecasts that correlate with the outcomes. A metric that reads further
    columns can reward a forecast for following those alone."""

    @property
    def perfect(self) -> float:
        """The score from which a loss is measured."""
        return self.bounds[1] if np.isfinite(self.bounds[1]) else 0

    def score(self, outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        if not self.needs_trading:
            outcomes, forecasts, _ = outcomes.without_unlabelled(forecasts, WHOLE)
        scores = self.formula.score(outcomes, forecasts)
        return scores if self.greater_is_better else -scores

    def influence(
        self, outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self.needs_trading:
            outcomes, forecasts, starts = outcomes.without_unlabelled(forecasts, starts)
        scores, influence = self.formula.influence(outcomes, forecasts, starts)
        return (scores, influence) if self.greater_is_better else (-scores, -influence)


loss = partial(Metric, greater_is_better=False, bounds=(-np.inf, 0), baseline="training_level", is_loss=True)


def jackknife_influence(score: np.ndarray, without: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Influence values from the scores that are left when each period is taken out."""
    return np.where(np.isfinite(without), (score[:, None] - without) * (1 - shares), 0)


def _sums_of_the_others(sums: np.ndarray) -> np.ndarray:
    """Added from both ends: subtracting an outlier's period from the total would lose digits."""
    others = np.zeros(sums.shape)
    others[..., 1:] = sums[..., :-1].cumsum(axis=-1)
    others[..., :-1] += sums[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return others


@dataclass(frozen=True)
class Summed:
    """A formula that is a function of per-period sums, so that its periods merge exactly."""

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


def mean_of(terms: Terms, then: Callable[..., np.ndarray] = np.positive) -> Summed:
    """A function of the weighted mean of one term per row."""
    return Summed(
        lambda outcomes, forecasts, starts: [
            sums_of(terms, outcomes, forecasts, starts),
            outcomes.sums(None, starts),
        ],
        lambda total, weight: then(total / weight),
    )
