"""The difference of two runs' scores on their shared rows, with its error."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from backfold.data.arrays import evenly_spaced, run_starts
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import SCALE, Outcomes
from backfold.stats.evidence import Trace, widened
from backfold.stats.inference import Estimate, degrees_of_freedom, entity_degrees, estimate, wanders

_PERIODS, _WINDOWS, _WINDOW_PERIODS = 120, 12, 20
# A window is at least this many steps and labels long, so that it has an interval.
_WINDOW_STEPS, _WINDOW_LABELS = 20, 6
_ENTITY_PERIODS = 40
_ROUNDING = 1e-9
# Forecasts differ in ways that outlast their labels, and so does a fit's luck with its training rows.
# Found by simulation: at 1, walk-forward runs of equally good models differed 7% to 11% of the time.
_LEAST_INFLATION = 1.5


@dataclass(frozen=True, eq=False)
class Side:
    """One run's forecasts, and what its design adds to their error."""

    forecasts: np.ndarray
    """(paths, fields, its own rows)"""
    shared: np.ndarray
    """The shared rows' positions among those."""
    two_sided: bool
    """Whether its models learn from each other's test rows, so that a chance agreement counts twice."""
    chose: bool


@dataclass(frozen=True)
class Difference:
    a: float
    b: float
    estimate: Estimate
    """Of B's score less A's."""

    @property
    def p_value(self) -> float:
        """Two-sided; NaN where there is no interval."""
        found = self.estimate
        if not np.isfinite(found.value + found.error):
            return np.nan
        return Estimate(abs(found.value), found.error, found.degrees, sides=2).p_value


@dataclass(frozen=True, eq=False)
class PairedRuns:
    metric: Metric
    outcomes: Outcomes
    a: Side
    b: Side
    overlap: int
    """The time steps that a label covers."""
    scales: np.ndarray | None = None
    """(paths, rows) for a scaled error, or one row for all paths."""
    by_entity: bool = False
    """Whether the entities are the independent units. Each one's rows then lie together."""

    def windows(self) -> list[slice]:
        """Stretches of the shared rows with equally many time steps."""
        if self.by_entity:
            return [slice(None)]
        steps = run_starts(self.outcomes.step)
        count = np.clip(len(steps) // max(_WINDOW_STEPS, _WINDOW_LABELS * self.overlap), 1, _WINDOWS)
        return [slice(*ends) for ends in pairwise([*evenly_spaced(steps, count), len(self.outcomes)])]

    def difference(self, window: slice | None = None) -> Difference:
        rows, outcomes = window or slice(None), self.outcomes.take(window) if window else self.outcomes
        starts, degrees, wandering = self._periods(outcomes, _WINDOW_PERIODS if window else _PERIODS)
        with np.errstate(all="ignore"):
            a, b = (self._trace(side, outcomes, rows, starts) for side in (self.a, self.b))
        value, influence = b.value - a.value, b.influence.mean(axis=0) - a.influence.mean(axis=0)
        # Equal forecasts on different numbers of paths would leave a difference made of rounding.
        if abs(value) <= _ROUNDING * abs(a.value) and np.ptp(influence) <= _ROUNDING * np.ptp(a.influence):
            value, influence = 0.0, np.zeros(len(starts))
        found = estimate(value, influence, degrees, wandering)
        if found.error > 0:
            # The best of several candidates can be the same lucky one in every block, which no path shows.
            chose = any(side.two_sided and side.chose for side in (self.a, self.b))
            inflation = 2 if self.a.two_sided or self.b.two_sided else _LEAST_INFLATION
            found = widened(found, (inflation - 1) * found.error**2, float(chose))
        return Difference(a.value, b.value, found)

    def _periods(self, outcomes: Outcomes, most: int) -> tuple[np.ndarray, int, bool]:
        """Where they start, their degrees of freedom, and whether the target wanders."""
        if self.by_entity:
            entities = run_starts(outcomes.entity)
            starts = evenly_spaced(entities, min(len(entities), _ENTITY_PERIODS))
            return starts, entity_degrees(outcomes.shares(starts)), False
        steps = run_starts(outcomes.step)
        starts = evenly_spaced(steps, min(len(steps), most))
        degrees = degrees_of_freedom(len(starts), len(steps), self.overlap)
        return starts, degrees, wanders(outcomes.target, starts, len(steps), self.overlap)

    def _trace(self, side: Side, outcomes: Outcomes, rows: slice, starts: np.ndarray) -> Trace:
        parts = []
        for path, forecast in enumerate(side.forecasts):
            if self.scales is not None:
                scale = self.scales[path % len(self.scales), rows]
                outcomes = outcomes.with_columns({SCALE + self.metric.name: scale})
            parts.append(
                self.metric.influence(outcomes, forecast.take(side.shared[rows], axis=1)[None], starts)
            )
        return Trace(*map(np.concatenate, zip(*parts, strict=True)))
