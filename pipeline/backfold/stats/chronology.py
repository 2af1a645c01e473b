"""The score through time, and whether it is falling."""

from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
import pandas as pd

from backfold.data.arrays import distinct, evenly_spaced, run_starts
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes
from backfold.stats.baselines.comparing import Comparison
from backfold.stats.evidence import overlap
from backfold.stats.inference import LEVEL, Estimate, degrees_of_freedom, estimate, variance_of_sum
from backfold.stats.paths import Paths
from backfold.stats.scoreboard import defined_mean
from backfold.stats.step_tables import StepTable

_WINDOWS, _PARTS = 12, 20
LEAST_DROP = 0.15
"""A fall counts as decay only if it is this share of the earlier lead over the baseline."""
# With no lead to lose, a model has decayed once it falls behind by this share of a naive forecast's loss.
_FALLING_BEHIND = 0.5
# A naive forecast's own sampling error gives a slight lead, which fades as its history grows.
_LEAST_LOSS = 0.05
ALARM_LEVEL = 0.01
_FEWEST_DEGREES = 4
# A cliff that is placed where it fits best counts as so many tests.
_BREAKS = 20


def chronology_windows(paths: Paths, metric: Metric) -> list[slice]:
    """Stretches of the paths' rows."""
    folds = paths.folds
    if folds.scheme.forward and 4 <= len(folds) <= 2 * _WINDOWS:
        cuts = np.searchsorted(paths.index, [folds.blocks[block].periods[0] for block in paths.blocks])
    else:
        labelled = paths.labelled.index
        first = folds.timeline.step[labelled][run_starts(folds.timeline.step[labelled])]
        steps = np.searchsorted(folds.timeline.step[paths.index], first)
        cuts = evenly_spaced(steps, np.clip(len(steps) // max(10, 3 * overlap(paths, metric)), 1, _WINDOWS))
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(paths.index)])]


def chronology_table(
    paths: Paths, metric: Metric, windows: list[slice], returns: StepTable | None
) -> pd.DataFrame:
    """Each window's own score with a 95% interval: `start`, `end`, `rows`, `value`, `low`, `high`.

    It adds to `returns` what each window of each path earns from flat, so that it is traded once.
    """
    timeline, step, reach = paths.folds.timeline, paths.outcomes(0).step, overlap(paths, metric)
    labelled = np.isin(paths.index, paths.labelled.index, assume_unique=True, kind="table")
    steps = [distinct(step[window][labelled[window]]) for window in windows]
    own_steps = [step[window].searchsorted(own) for window, own in zip(windows, steps, strict=True)]
    parts = [evenly_spaced(own, min(_PARTS, len(own))) for own in own_steps]

    def influences(
        path: int, outcomes: Outcomes, forecast: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        found = []
        for number, window in enumerate(windows):
            own, predicted = outcomes.take(window), forecast[:, window]
            if returns:
                returns.add((path, number), own.trade(predicted).by_step())
            found.append(metric.influence(own, predicted[None], parts[number]))
        return found

    with np.errstate(all="ignore"):
        by_path = paths.each(influences)
    scores = np.array([[score[0] for score, _ in own] for own in by_path])
    influence = [np.mean([one[0] for _, one in own], axis=0) for own in zip(*by_path, strict=True)]
    last_trained = paths.folds.last_trained
    later = sum(paths.by_row(path, last_trained) > timeline.time[paths.index] for path in range(len(paths)))
    records = []
    for number, window in enumerate(windows):
        periods = len(parts[number])
        degrees = max(2, degrees_of_freedom(periods, len(own_steps[number]), reach)) if periods > 3 else 0
        found = estimate(float(defined_mean(scores[:, number])), influence[number], degrees)
        records.append(
            {
                "rows": int(labelled[window].sum()),
                **found.interval(*metric.bounds),
                "trained_on_later": float(np.mean(np.asarray(later)[window][labelled[window]])) / len(paths),
            }
        )
    start = timeline.clock.times(timeline.steps[[own[0] for own in steps]])
    end = timeline.clock.times(timeline.steps[[own[-1] for own in steps]])
    return pd.DataFrame({"start": start, "end": end}).join(pd.DataFrame(records))


def window_scores(paths: Paths, metric: Metric, windows: pd.DataFrame) -> np.ndarray:
    """The score of other paths in each window of a chronology, on the rows that they have there."""
    timeline = paths.folds.timeline
    cuts = np.searchsorted(timeline.time[paths.index], timeline.clock.ticks(windows["start"]))

    def scores(_: int, outcomes: Outcomes, forecast: np.ndarray) -> list[float]:
        return [
            metric.score(outcomes.take(rows), forecast[None, :, rows])[0]
            if rows.stop > rows.start
            else np.nan
            for rows in starmap(slice, pairwise([*cuts, len(outcomes)]))
        ]

    with np.errstate(all="ignore"):
        by_path = np.array(paths.each(scores))
    return defined_mean(by_path, axis=0)


def skill_table(comparison: Comparison) -> pd.DataFrame:
    """`path`, `time`, `skill`: the lead over the baseline, as earned by each period's end."""
    paths, lead = comparison.model_paths.labelled, comparison.model - comparison.trace
    timeline = paths.folds.timeline
    earned = lead.influence + (lead.scores - lead.influence.sum(axis=1))[:, None] * comparison.shares
    curves = np.cumsum(np.pad(earned, ((0, 0), (1, 0))), axis=1)
    ends = timeline.time[paths.index[np.r_[0, paths.periods[1:] - 1, -1]]]
    return pd.DataFrame(
        {
            "path": np.repeat(np.arange(len(paths)), len(ends)),
            "time": timeline.clock.times(np.tile(ends, len(paths))),
            "skill": curves.ravel(),
        }
    )


@dataclass(frozen=True)
class Decay:
    found: bool | None
    """None where there is too little data to tell."""
    p_value: float | None = None
    """Over all the shapes that were tried."""
    shape: str | None = None
    """`slide` or `cliff`."""
    lost: float | None = None
    """The fall, as a share of the earlier lead over the baseline; None if there was no clear lead."""
    alarm: bool = False
    """Whether it passes the stricter level that a test needs when it is repeated every night."""


def find_decay(sources: list[Comparison]) -> Decay:
    """Tests for a steady slide, and a cliff: in the last quarter or tenth, or where it fits best."""
    usable = [
        one
        for one in sources
        if one.degrees >= _FEWEST_DEGREES and np.isfinite(one.score.value + one.score.error)
    ]
    falls = [fall for one in usable for fall in _falls(one)]
    if not falls:
        return Decay(None)
    p_value, shape, lost = min(falls, key=lambda fall: fall[:2])
    if p_value == 1:
        return Decay(False, 1.0)
    p_value = min(1.0, p_value * len(falls))
    return Decay(p_value < LEVEL, p_value, shape, lost, p_value < ALARM_LEVEL)


def _falls(comparison: Comparison) -> list[tuple[float, str, float | None]]:
    """For each shape: its p-value (1 if the fall is small, or there was no skill to lose), name and size."""
    trace, baseline, shares, metric = comparison.model, comparison.trace, comparison.shares, comparison.metric
    naive = comparison.paths is not None
    lead, influence = trace.value - baseline.value, trace.influence.mean(axis=0)
    # A loss is judged as a share of its baseline's, so that a noisier time alone is no decay.
    relative = metric.is_loss or (naive and metric.baseline == "training_level")
    loss = metric.perfect - baseline.value if relative else 0
    if loss > 0 or naive:
        influence = influence - baseline.influence.mean(axis=0) * (1 - lead / loss if loss > 0 else 1)
    influence = influence - influence.sum() * shares
    when = (np.arange(len(shares)) + 0.5) / len(shares)
    falls = []
    shapes = (("slide", when, 1), ("cliff", when > 0.75, 1), ("cliff", when > 0.9, 1))
    for shape, late, tries in (*shapes, ("cliff", when >= _break(influence, shares, when), _BREAKS)):
        centred = late - shares @ late
        if not (spread := shares @ centred**2) > 0:
            continue
        weights = centred / spread
        change = weights @ influence
        residuals = influence - change * centred * shares
        degrees = estimate(0, residuals, comparison.degrees, comparison.model_paths.wandering).degrees
        # The larger of two variances: one trusts the whole series, the other allows a wilder end.
        pooled = variance_of_sum(residuals, degrees) / spread * degrees / (degrees - 1)
        fall = estimate(-change, weights * residuals, degrees)
        fall = Estimate(fall.value, max(fall.error, float(np.sqrt(pooled))), degrees - 1)
        earlier = lead - change * (shares @ late)
        start = estimate(earlier, (1 - weights * (shares @ late)) * residuals, degrees)
        lost, counts = None, naive and loss > 0 and -change >= _FALLING_BEHIND * loss
        if earlier > 0 and start.p_value < LEVEL:
            lost = float(-change / earlier)
            counts = lost >= LEAST_DROP and -change >= naive * _LEAST_LOSS * loss
        falls.append((min(1.0, tries * fall.p_value) if counts else 1.0, shape, lost))
    return falls


def _break(influence: np.ndarray, shares: np.ndarray, when: np.ndarray) -> float:
    """Where a fall explains the most, from 30% to 95% of the way through."""
    late = np.cumsum(shares[::-1])[::-1]
    with np.errstate(all="ignore"):
        size = np.cumsum(influence[::-1])[::-1] / np.sqrt(late * (1 - late))
    return float(when[np.argmin(np.where((when > 0.3) & (when < 0.95) & np.isfinite(size), size, np.inf))])
