"""What a model loses with age, from paths that test the same rows with ever older models."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from backfold.stats.evidence import Evidence, Trace, design_degrees, weigh
from backfold.stats.inference import LEVEL, Estimate, estimate
from backfold.stats.paths import Paths

TOLERANCE = 0.05
"""The share of a new model's lead over the best constant that waiting may cost."""


@dataclass(frozen=True, eq=False)
class Ageing:
    table: pd.DataFrame
    """By `age`: the score, its `loss` against age 0, and the `mean_loss` of all ages up to this one."""
    loss: Estimate
    """The mean loss of all ages, which is the one figure that is tested."""
    lead: float
    """Of age 0, over the best constant."""
    evidence: Evidence

    @property
    def found(self) -> bool | None:
        return self.loss.p_value < LEVEL if np.isfinite(self.loss.value + self.loss.error) else None

    @property
    def retrain_every(self) -> int | None:
        """The most windows for which the mean loss stays within the tolerance, if a loss was shown."""
        within = self.table["mean_loss"] <= TOLERANCE * max(self.lead, 0)
        return int(within.cummin().sum()) if self.found else None


def ageing(paths: Paths, name: str) -> Ageing:
    """Path 0 is of the newest models."""
    evidence = weigh(paths, name)
    metric, trace = evidence.metric, evidence.trace
    paths, losses = paths.scored_by(metric), Trace(trace.scores[:1], trace.influence[:1]) - trace
    # A window's rows share their models, and so those models' luck.
    degrees = min(design_degrees(paths, metric), len(paths.blocks) // 2)

    def mean(of: Trace, first: int, last: int) -> Estimate:
        """Undefined if any of these ages is."""
        ages = slice(first, last + 1)
        found = estimate(of.scores[ages].mean(), of.influence[ages].mean(axis=0), degrees, paths.wandering)
        return replace(found, sides=2)

    table = pd.DataFrame(
        {
            "age": age,
            **mean(trace, age, age).interval(*metric.bounds),
            **_named("loss", mean(losses, age, age)),
            **_named("mean_loss", mean(losses, 0, age)),
        }
        for age in range(len(paths))
    )
    return Ageing(
        table, mean(losses, 0, len(paths) - 1), float(trace.scores[0] - evidence.constant.value), evidence
    )


def _named(name: str, found: Estimate) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), found.interval().values(), strict=True))
