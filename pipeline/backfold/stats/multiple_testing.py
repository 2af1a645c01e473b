"""Allows for all the candidates that were tried on the data, in this run and in earlier ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads scipy.cluster on first use.
from scipy.special import ndtri, owens_t

from backfold.stats.evidence import Evidence
from backfold.stats.inference import LEVEL
from backfold.stats.scoreboard import Scoreboard, defined_mean

_FEWEST_PERIODS, _MOST_COMPARED = 20, 1000


@dataclass(frozen=True)
class MultipleTesting:
    """Bonferroni's correction, with effective numbers of candidates."""

    trials: int
    """Distinct candidates, in this run and before."""
    effective_candidates: float
    """This run's."""
    winner_p_value: float | None
    """The selected candidate's own, where choosing without a block does not allow for the choice."""
    earlier_candidates: int
    """Those of the trials that this run lacks."""
    effective_earlier: float
    earlier_runs: int
    """The runs that it takes to cover those candidates."""
    earlier_sharpes: tuple[float, ...]

    @property
    def effective(self) -> float:
        return self.effective_candidates + self.effective_earlier

    @property
    def applies(self) -> bool:
        return self.earlier_candidates > 0 or self.winner_p_value is not None

    def p_value(self, headline: float) -> float:
        """The headline is one test, whatever its candidates, and each earlier candidate is another.

        Each run is also a chance to stop. With the factor for runs, the k-th of one candidate each is tested
        at 5% / k(k - 1), so all those after the first add at most 5%.
        """
        corrected = max(headline * (1 + self.effective_earlier), (self.winner_p_value or 0) * self.effective)
        return min(1.0, corrected * max(1, self.earlier_runs))

    def facts(self, headline: float) -> dict[str, Any]:
        """By the summary's keys."""
        sharpes = self.earlier_sharpes
        moments = {"count": len(sharpes), "mean": np.mean(sharpes or 0), "variance": np.var(sharpes or 0)}
        found = {key: value for key, value in vars(self).items() if key != "trials"}
        return found | {"earlier_sharpes": moments, "p_value": self.p_value(headline)}


def effective_candidates(board: Scoreboard, winner: Evidence) -> float:
    """Of a run. The best constant's scores are taken off, since a hard period is hard for every candidate."""
    scores = board.period_scores()[board.eligible()]
    with np.errstate(all="ignore"):
        return effective_number(scores - winner.constant.influence[0] / winner.shares)


def effective_number(scores: np.ndarray) -> float:
    """How many independent tests give luck as good a chance as these (candidates, periods) do, or better.

    It is the bound of Hunter (1976) and Worsley (1982): along a tree that joins each candidate to a similar
    one, each adds its chance of passing while that one fails. Counts from eigenvalues are far too low for
    this, since tests that correlate at 0.5 seldom pass together.
    """
    scores = np.where(np.isfinite(scores), scores, np.nan)
    measured = np.isfinite(scores).sum(axis=1) >= _FEWEST_PERIODS
    centred = np.nan_to_num(scores - defined_mean(scores, axis=1)[:, None])
    measured &= np.ptp(np.nan_to_num(scores), axis=1) > 0
    count, level = float((~measured).sum()), LEVEL / len(scores)
    for start in range(0, measured.sum(), _MOST_COMPARED):
        part = centred[np.flatnonzero(measured)[start : start + _MOST_COMPARED]]
        count += 1
        if len(part) > 1:
            # The heights of single linkage are the edges of the shortest tree, as 1 - correlation.
            gaps = scipy.cluster.hierarchy.linkage(part, "single", "cosine")[:, 2].clip(0, 1)
            count += 2 * owens_t(ndtri(level), np.sqrt(gaps / (2 - gaps))).sum() / level
    return round(float(count), 2)
