"""What a run, or a plan, says about itself."""

import importlib.metadata
import platform
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.timeline import Timeline
from backfold.fitting.fast_paths.clone_and_fit import CLONE_AND_FIT
from backfold.report.wording import time_gap
from backfold.stats.inference import label_steps
from backfold.study.secrets import public_study
from backfold.sweep.plan import Plan

_RECENT_STEPS = 250
_PACKAGES = ("backfold", "numpy", "scipy", "pandas", "scikit-learn", "distributed")


def describe(plan: Plan, fallbacks: Mapping[tuple[int, str], int] | None = None) -> dict[str, Any]:
    table, timeline = plan.labelled.table, plan.labelled.table.timeline
    return {
        "data": {
            "task": table.task,
            "labelled": len(table),
            "unlabelled": table.unlabelled - table.outside_universe,
            **({"outside_universe": table.outside_universe} if plan.study.data.universe else {}),
            "steps": len(timeline.steps),
            "label_steps": label_steps(timeline),
            "usual_step": _usual_step(plan.table.timeline),
            "entities": 0 if timeline.entity is None else int(np.count_nonzero(np.bincount(timeline.entity))),
            "start": timeline.describe(timeline.time[0]),
            "end": timeline.describe(timeline.time[-1]),
            "features": table.features.names,
            "classes": None if table.classes is None else table.classes.tolist(),
            "directions": plan.context.scorer.directions,
            "fingerprint": plan.keys.table,
        },
        "ways": fit_methods(plan, fallbacks),
        "study": public_study(plan.study),
        "versions": versions(),
    }


def _usual_step(timeline: Timeline) -> str | None:
    if not timeline.clock.dated or len(timeline.steps) < 2:
        return None
    gaps = pd.Series(timeline.clock.times(timeline.steps[-_RECENT_STEPS:])).diff()
    return time_gap(gaps.quantile(0.5, interpolation="lower"))


def fit_methods(plan: Plan, fallbacks: Mapping[tuple[int, str], int] | None = None) -> list[dict[str, Any]]:
    """How each model's candidates are fitted, and why. `fallbacks` are those of a finished sweep."""
    groups = {
        candidate: (plan.candidates[member].model, family.fast_path.name, family.reason)
        for family in plan.context.families
        for member in family.members
        for candidate in plan.context.served_by(member)
    }
    causes: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for (candidate, cause), fits in (fallbacks or {}).items():
        # A stored fit may have fallen back in a run that planned a fast path for it.
        if groups[candidate][1] != CLONE_AND_FIT.name:
            causes[groups[candidate]][cause] += fits
    described = []
    for group, count in Counter(groups.values()).items():
        method: dict[str, Any] = dict(zip(("model", "way", "reason"), group, strict=True), candidates=count)
        if fallbacks is not None:
            ranked = sorted(causes[group].items(), key=lambda pair: (-pair[1], pair[0]))
            method["fallbacks"] = [{"cause": cause, "fits": fits} for cause, fits in ranked]
        described.append(method)
    return described


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in _PACKAGES
    }
