"""Cumulative skill along each path, for studies that do not trade."""

import numpy as np
import pandas as pd

from backfold.stats.evidence import Evidence
from backfold.stats.paths import Paths


def skill_table(paths: Paths, evidence: Evidence) -> pd.DataFrame:
    """`path`, `time`, `skill`: the lead over the best constant, as earned by each period's end."""
    lead, timeline = evidence.trace - evidence.constant, paths.folds.timeline
    earned = lead.influence + (lead.scores - lead.influence.sum(axis=1))[:, None] * evidence.shares
    curves = np.cumsum(np.pad(earned, ((0, 0), (1, 0))), axis=1)
    ends = timeline.time[paths.index[np.r_[0, paths.periods[1:] - 1, -1]]]
    return pd.DataFrame(
        {
            "path": np.repeat(np.arange(len(paths)), len(ends)),
            "time": timeline.clock.times(np.tile(ends, len(paths))),
            "skill": curves.ravel(),
        }
    )
