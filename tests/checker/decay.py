"""The tests for a slide and for a drop, against the strongest baseline."""

import numpy as np

from checker.inference import Estimate, bounds, long_run_variance
from checker.kinds import (
    OWN,
    is_loss,
    rewards_level,
)


def check(run, compare):
    sources = [run.against_strongest(one) for one in ("selected", "walk_forward_winner") if run.evidence(one)]
    sources = [] if run.by_entity else sources
    falls = [
        fall
        for model, baseline, lead in sources
        if model.most_degrees >= 4 and np.isfinite(model.score.value + model.score.error)
        for fall in _falls(model, baseline, naive=lead is not None)
    ]
    p_value, shape, lost = min(falls, key=lambda fall: fall[:2], default=(np.nan, None, None))
    if p_value < 1:
        p_value = min(1, p_value * len(falls))
    else:
        shape = lost = None
    compare.summary("decay", bool(p_value < 0.05) if falls else None)
    compare.summary(
        "decay_test", {"p_value": p_value, "shape": shape, "lost": lost, "alarm": bool(p_value < 0.01)}
    )


def _falls(model, baseline, naive):
    """A weighted regression of the periods' influence on each shape: (p-value, shape, share lost)."""
    metric, shares, lead = model.metric, model.paths[0].shares, model.score.value - baseline.value
    relative = is_loss(metric) or (naive and rewards_level(metric))
    perfect = 0 if metric in OWN else bounds(metric)[1]
    loss = perfect - baseline.value if relative else 0
    ratio = (perfect - model.score.value) / loss if loss > 0 else naive
    influence = model.scored.influence.mean(axis=0) - ratio * baseline.influence.mean(axis=0)
    influence = influence - influence.sum() * shares
    when = (np.arange(len(shares)) + 0.5) / len(shares)
    shapes = [("slide", when, 1), ("cliff", when > 0.75, 1), ("cliff", when > 0.9, 1)]
    for shape, late, tries in [*shapes, ("cliff", when >= _steepest(influence, shares, when), 20)]:
        if len(set(late[shares > 0])) < 2:
            continue
        middle = shares @ late
        spread = shares @ (late - middle) ** 2
        leverage = (late - middle) / spread
        slope = leverage @ influence
        residuals = influence - slope * (late - middle) * shares
        degrees = Estimate.of(0, residuals, model.most_degrees, model.wandering).degrees
        pooled = np.sqrt(long_run_variance(residuals, degrees) / spread * degrees / (degrees - 1))
        error = max(pooled, Estimate.of(-slope, leverage * residuals, degrees).error)
        earlier = Estimate.of(lead - slope * middle, (1 - leverage * middle) * residuals, degrees)
        if earlier.value > 0 and earlier.p_value < 0.05:
            lost = -slope / earlier.value
            counts = lost >= 0.15 and not (naive and -slope < 0.05 * loss)
        else:
            lost, counts = None, naive and 0 < loss / 2 <= -slope
        yield min(1, tries * Estimate(-slope, error, degrees - 1).p_value) if counts else 1, shape, lost


def _steepest(influence, shares, when):
    """The start of the drop that explains the most."""

    def size(start):
        late = shares[when >= start].sum()
        return influence[when >= start].sum() / np.sqrt(late * (1 - late))

    starts = [one for one in when if 0.3 < one < 0.95 and len(set(when[shares > 0] >= one)) > 1]
    return min(starts, key=size, default=0)
