"""The tests for a slide and for a late drop."""

import numpy as np

from checker.inference import Estimate, long_run_variance


def check(run, compare):
    sources = filter(None, map(run.evidence, ("selected", "walk_forward_winner")))
    falls = [
        fall
        for one in sources
        if one.score.degrees >= 4 and np.isfinite(one.score.value + one.score.error)
        for fall in _falls(one)
    ]
    p_value, shape, lost = min(falls, default=(np.nan, None, None))
    if p_value < 1:
        p_value = min(1, p_value * len(falls))
    else:
        shape = lost = None
    compare.summary("decay", bool(p_value < 0.05) if falls else None)
    compare.summary(
        "decay_test", {"p_value": p_value, "shape": shape, "lost": lost, "alarm": bool(p_value < 0.01)}
    )


def _falls(evidence):
    """A weighted regression of the periods' influence on each shape: (p-value, shape, share lost)."""
    value, constant, degrees = evidence.score.value, evidence.constant, evidence.score.degrees
    shares, influence = evidence.paths[0].shares, evidence.scored.influence.mean(axis=0)
    if evidence.metric.startswith("neg_") and constant.value < 0:
        influence = influence - constant.influence[0] * value / constant.value
    influence = influence - influence.sum() * shares
    when = (np.arange(len(shares)) + 0.5) / len(shares)
    for shape, late in (("slide", when), ("cliff", when > 0.75), ("cliff", when > 0.9)):
        if len(set(late[shares > 0])) < 2:
            continue
        middle = shares @ late
        spread = shares @ (late - middle) ** 2
        leverage = (late - middle) / spread
        slope = leverage @ influence
        residuals = influence - slope * (late - middle) * shares
        pooled = np.sqrt(long_run_variance(residuals, degrees) / spread * degrees / (degrees - 1))
        error = max(pooled, Estimate.of(-slope, leverage * residuals, degrees).error)
        earlier = Estimate.of(
            value - constant.value - slope * middle, (1 - leverage * middle) * residuals, degrees
        )
        lost = -slope / earlier.value if earlier.value > 0 else 0
        counts = lost >= 0.15 and earlier.p_value < 0.05
        yield Estimate(-slope, error, degrees - 1).p_value if counts else 1, shape, lost
