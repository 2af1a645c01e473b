"""Allows for all the candidates that were tried on the data, in this run and in earlier ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads scipy.cluster on first use.
from scipy.special import ndtri, owens_t

from backfold.stats.baselines.comparing import Standing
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
    lead_variance: float | None
    """See `lead_variance`."""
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


def lead_variance(winner: Standing) -> float | None:
    """The least, over the further baselines that count, of the variance of the periods' leads over one."""
    variances = []
    for one in winner.counted:
        with np.errstate(all="ignore"):
            lead = (one.model - one.trace).influence.mean(axis=0) / one.shares
        # A baseline that scores as the model does leaves only rounding.
        if len(lead := lead[np.isfinite(lead)]) and np.std(lead) > 1e-12 * abs(one.model.value):
            variances.append(float(np.var(lead)))
    return min(variances, default=None)


def effective_candidates(board: Scoreboard, winner: Evidence, variance: float | None) -> float:
    """Of a run. The best constant's scores are taken off, since a hard period is hard for every candidate.

    Candidates that are alike beside a constant may differ in all that they add to a stronger baseline, so
    they are also compared on the scale of that lead, whose `variance` is given.
    """
    scores = board.period_scores()[board.eligible()]
    with np.errstate(all="ignore"):
        gains = scores - winner.constant.influence[0] / winner.shares
    return max(effective_number(gains), effective_number(gains, variance) if variance else 1)


def effective_number(scores: np.ndarray, variance: float | None = None) -> float:
    """How many independent tests give luck as good a chance as these (candidates, periods) do, or better.

    It is the bound of Hunter (1976) and Worsley (1982): along a tree that joins each candidate to a similar
    one, each adds its chance of passing while that one fails. Counts from eigenvalues are far too low for
    this, since tests that correlate at 0.5 seldom pass together. With `variance`, correlations follow from
    the candidates' differences, as if each had that variance.
    """
    scores = np.where(np.isfinite(scores), scores, np.nan)
    centred = np.nan_to_num(scores - defined_mean(scores, axis=1)[:, None])
    # Period scores have single precision, and what that leaves of a constant has no correlation to measure.
    reach = np.abs(centred).max(axis=1, initial=0)
    measured = (np.isfinite(scores).sum(axis=1) >= _FEWEST_PERIODS) & (reach > 1e-5 * reach.max())
    count, level = float((~measured).sum()), LEVEL / len(scores)
    for start in range(0, measured.sum(), _MOST_COMPARED):
        part = centred[np.flatnonzero(measured)[start : start + _MOST_COMPARED]]
        count += 1
        if len(part) > 1:
            squares = variance * part.shape[1] if variance else (part**2).sum(axis=1, keepdims=True)
            # The heights of single linkage are the edges of the shortest tree; halved, 1 - correlation.
            tree = scipy.cluster.hierarchy.linkage(part / np.sqrt(squares), "single", "sqeuclidean")
            gaps = (tree[:, 2] / 2).clip(0, 1)
            count += 2 * owens_t(ndtri(level), np.sqrt(gaps / (2 - gaps))).sum() / level
    return round(float(count), 2)
