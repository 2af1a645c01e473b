"""Gathers a run's baselines: the built-in ones, and the models that the study names."""

import numpy as np

from backfold.errors import BackfoldError
from backfold.stats.baselines.choosing import PlannedBaseline, built_in_baselines, constant_positions
from backfold.stats.paths import Paths
from backfold.stats.scoreboard import Scoreboard, best
from backfold.study.baselines import Baseline
from backfold.sweep.plan import Plan


def planned_baselines(plan: Plan, scores: Scoreboard, model: Paths) -> list[PlannedBaseline]:
    planned = built_in_baselines(plan.study, plan.naive)
    if plan.context.scorer.metrics[0].needs_trading:
        planned += constant_positions(model)
    failed = {candidate: cause for (_, candidate), cause in scores.failures.items()}
    for name, candidates in plan.baseline_candidates.items():
        if not (whole := [candidate for candidate in candidates if candidate not in failed]):
            raise BackfoldError(f"The baseline {name} has a failed fit: {failed[candidates[0]]}")
        chosen = best(scores.means(), np.isin(np.arange(len(plan.candidates)), whole))
        planned.append(PlannedBaseline(Baseline(name), "always", chosen))
    return planned
