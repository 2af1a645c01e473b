"""A model's lead over its baseline, and the range in which that stays however often it is looked at."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import optimize, stats

from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import SCALE, Outcomes
from backfold.stats.inference import degrees_of_freedom, estimate, variance_of_sum, wanders
from backfold.stats.scoreboard import defined_mean

# The aim is 5% a year. The rest is for sudden drops, and a margin for leads that are far from normal.
YEARLY_LEVEL = 0.02
FEWEST_EVENTS, _FEWEST_STEPS, _FEWEST_PERIODS = 10, 20, 6
_BACKTEST_PERIODS, _OPAQUE_PERIODS = 120, 240
# A year of looks feels swings that last for months, so only those measure the variance.
_DEGREES_A_YEAR, _FEWEST_SLOW_DEGREES = 12, 8
# After the first year, the whole record and its latest year cross a limit at about this rate between them.
_LATER_CROSSINGS = 1.35
PARTS = 10
Shortage = Literal["backtest", "steps", "events", "undefined"]


def is_relative(metric: Metric) -> bool:
    """Whether the lead is the log ratio of the two errors, which is free of the target's scale."""
    return metric.is_loss or metric.name == "r2"


@dataclass(frozen=True, eq=False)
class Record:
    """A model's forecasts and its baseline's, on the same rows in time order."""

    metric: Metric
    outcomes: Outcomes
    model: np.ndarray
    """(paths, fields, rows)"""
    baseline: np.ndarray | None
    """Likewise, or with one path for all. None where the baseline scores 0."""
    scales: np.ndarray | None = None
    """(paths, rows), for a scaled error."""

    @property
    def steps(self) -> int:
        return len(self.outcomes.step_starts)

    def rows_from(self, step: int) -> int:
        """The position of the first row of its `step`th time step."""
        return int(self.outcomes.step_starts[step]) if step < self.steps else len(self.outcomes)

    def take(self, rows: slice) -> "Record":
        baseline, scales = (None if one is None else one[..., rows] for one in (self.baseline, self.scales))
        outcomes = self.outcomes.take(rows)
        return replace(self, outcomes=outcomes, model=self.model[..., rows], baseline=baseline, scales=scales)

    @cached_property
    def scores(self) -> tuple[float, float]:
        """The model's and the baseline's, each averaged over the paths."""
        if not len(self.outcomes):
            return np.nan, np.nan
        with np.errstate(all="ignore"):
            each = [self.metric.score(*self._path(path)) for path in range(len(self.model))]
        found = each[0] if len(each) == 1 else defined_mean(np.array(each), axis=0)
        # A baseline with no score, such as one that never trades, counts as 0, as it does in a backtest.
        lacking = self.baseline is None or (np.isnan(found[1]) and not is_relative(self.metric))
        return float(found[0]), 0.0 if lacking else float(found[1])

    @property
    def lead(self) -> float:
        model, baseline = self.scores
        if not is_relative(self.metric):
            return model - baseline
        own, other = self.metric.perfect - model, self.metric.perfect - baseline
        return float(np.log(other / own)) if own > 0 and other > 0 else np.nan

    def leads_of_parts(self) -> np.ndarray:
        """Of `PARTS` consecutive stretches of one length, where it is defined."""
        edges = [self.rows_from(part * self.steps // PARTS) for part in range(PARTS + 1)]
        leads = np.array([self.take(slice(*rows)).lead for rows in pairwise(edges)])
        return leads[np.isfinite(leads)]

    def influence(self, starts: np.ndarray) -> np.ndarray:
        """(paths, periods): on the lead."""
        factors = np.array([1.0, -1.0])
        if is_relative(self.metric):
            factors /= self.metric.perfect - np.array(self.scores)
        with np.errstate(all="ignore"):
            each = [self.metric.influence(*self._path(path), starts)[1] for path in range(len(self.model))]
        return np.array([factors[: len(one)] @ np.nan_to_num(one) for one in each])

    def _path(self, path: int) -> tuple[Outcomes, np.ndarray]:
        outcomes, both = self.outcomes, [one for one in (self.model, self.baseline) if one is not None]
        if self.scales is not None:
            outcomes = outcomes.with_columns({SCALE + self.metric.name: self.scales[path]})
        return outcomes, np.stack([one[path % len(one)] for one in both])


def _short_run_variance(influence: np.ndarray) -> float:
    """Of a path's sum, from successive differences, which a shift in level hardly moves.

    They go round in a circle, so that an outlier counts in full at either end.
    """
    return float(((influence - np.roll(influence, 1, axis=1)) ** 2).sum(axis=1).mean() / 2)


@dataclass(frozen=True, eq=False)
class Expectation:
    """What a backtest foretells of the lead."""

    backtest: Record
    error: float
    """The standard error of one path's lead. NaN if the backtest is too short to give one."""
    degrees: int
    period: int
    """The time steps that are left out together."""
    dependence: float
    """A sum's variance, over what the changes from one period to the next alone would give."""
    inflation: float
    """The factor by which the design raises the variance of the backtest's own lead."""
    per_year: float
    level: float

    @classmethod
    def of(
        cls, backtest: Record, overlap: int, per_year: float, two_sided: bool, shared_by: int = 1
    ) -> "Expectation":
        """`overlap` is the steps that a label covers. So many measures as `shared_by` can raise the alarm."""
        steps, outcomes = backtest.steps, backtest.outcomes
        period = max(overlap, min(round(per_year / 365), steps // _BACKTEST_PERIODS))
        period = max(period, steps // _OPAQUE_PERIODS * backtest.metric.opaque)
        starts = outcomes.step_starts[::period]
        degrees, error, dependence = degrees_of_freedom(len(starts), steps, overlap), np.nan, 1.0
        if degrees >= 2 and np.isfinite(backtest.lead):
            influence = backtest.influence(starts)
            coarse = starts[:: max(1, len(starts) // _BACKTEST_PERIODS)]
            wandering = wanders(outcomes.target, coarse, steps, overlap)
            merged = np.add.reduceat(influence.mean(axis=0), starts.searchsorted(coarse))
            slow = max(_FEWEST_SLOW_DEGREES, int(_DEGREES_A_YEAR * steps / per_year))
            degrees = estimate(0, merged, min(degrees, slow, len(coarse) // 2), wandering).degrees
            if variance := float(variance_of_sum(influence, degrees).mean()):
                error, dependence = variance**0.5, max(1.0, variance / _short_run_variance(influence))
        inflation, level = 2.0 if two_sided else 1.0, YEARLY_LEVEL / shared_by
        return cls(backtest, error, degrees, period, dependence, inflation, per_year, level)

    @property
    def fewest_steps(self) -> int:
        return max(_FEWEST_STEPS, _FEWEST_PERIODS * self.period)

    @property
    def recent_steps(self) -> int:
        """A longer record's latest steps are also judged alone, so that good years cannot hide a bad one."""
        return max(round(self.per_year), 4 * self.fewest_steps)

    @cached_property
    def critical_value(self) -> float:
        """The limit that a t ratio, looked at after every step, passes within a year with chance `level`.

        In the logarithm of the stretch's length, the ratio is an Ornstein-Uhlenbeck process. The chance is
        that of starting beyond the limit, plus the expected number of crossings.
        """
        crossings = max(np.log(self.recent_steps / self.fewest_steps) / 2, _LATER_CROSSINGS)

        def excess(limit: float) -> float:
            chance = stats.t.sf(limit, self.degrees) + crossings * limit * stats.t.pdf(limit, self.degrees)
            return chance - self.level

        return float(optimize.brentq(excess, 1.5, 1000, xtol=1e-6))

    def shortage(self, live: Record) -> Shortage | None:
        """Why the stretch cannot be judged, if it cannot."""
        if np.isnan(self.error):
            return "backtest"
        if live.steps < self.fewest_steps:
            return "steps"
        if live.model.shape[1] > 1:
            target = live.outcomes.target
            rare = target != np.bincount(target).argmax()
            periods = np.add.reduceat(rare, live.outcomes.step_starts[:: self.period])
            if rare.sum() < FEWEST_EVENTS or np.count_nonzero(periods) < _FEWEST_PERIODS:
                return "events"
        return None if np.isfinite(live.lead) else "undefined"

    def live_error(self, live: Record) -> float:
        """The standard error of the live lead: as the backtest foretells it, or as the live rows show it.

        The greater counts, so that an outlier or a turbulent month widens the range. A lasting fall does not.
        """
        influence = live.influence(live.outcomes.step_starts[:: self.period])
        return max(self.foretold_error(live.steps), (self.dependence * _short_run_variance(influence)) ** 0.5)

    def foretold_error(self, steps: int) -> float:
        return self.error * (self.backtest.steps / steps) ** 0.5

    def limits(self, live_error: float) -> tuple[float, float]:
        half = self.critical_value * (live_error**2 + self.inflation * self.error**2) ** 0.5
        return self.backtest.lead - half, self.backtest.lead + half

    def stretches(self, live: Record) -> list[int]:
        """The first row of each stretch that is judged."""
        earlier = live.steps - self.recent_steps
        return [0, live.rows_from(earlier)] if earlier > 0 else [0]
