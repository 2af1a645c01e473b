"""What a run, or a plan, says about itself."""

import importlib.metadata
import platform
from collections import Counter
from functools import cache
from typing import Any

from backfold.stages.planning import Plan
from backfold.study.secrets import public_study

_PACKAGES = ("backfold", "numpy", "scipy", "pandas", "scikit-learn", "distributed")


def describe(plan: Plan) -> dict[str, Any]:
    table, timeline = plan.table, plan.table.timeline
    return {
        "data": {
            "task": table.task,
            "labelled": len(table),
            "unlabelled": table.unlabelled,
            "steps": len(timeline.steps),
            "entities": len(timeline.entities),
            "start": timeline.describe(timeline.time[0]),
            "end": timeline.describe(timeline.time[-1]),
            "features": table.features.names,
            "classes": None if table.classes is None else table.classes.tolist(),
            "fingerprint": plan.keys.table,
        },
        "ways": ways(plan),
        "study": public_study(plan.study),
        "versions": versions(),
    }


def ways(plan: Plan) -> list[dict[str, Any]]:
    """How each model's candidates are fitted, and why."""
    counts = Counter(
        (plan.candidates[member].model, family.way.name, family.reason)
        for family in plan.context.families
        for member in family.members
    )
    return [
        {"model": model, "way": way, "reason": reason, "candidates": count}
        for (model, way, reason), count in counts.items()
    ]


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in _PACKAGES
    }
