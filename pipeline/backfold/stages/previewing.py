"""What a run would do."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from backfold.analysis.findings import Finding
from backfold.stages.describing import describe
from backfold.stages.engine import Engine
from backfold.stages.estimating import estimate
from backfold.stages.loading import Loaded
from backfold.stages.planning import Plan
from backfold.stages.running import make_ready
from backfold.stages.sweep import Sweep


@dataclass(frozen=True, eq=False)
class Preview:
    summary: dict[str, Any]
    """`splits`, `paths`, `candidates`, `fits` {`requested`, `reusable`}, `ways`, `data` and `notes`."""
    groups: pd.DataFrame
    splits: pd.DataFrame
    paths: pd.DataFrame
    findings: list[Finding]
    plan: Plan


def preview(loaded: Loaded, workers: int | None = None) -> Preview:
    """With `workers`, the summary also has an `estimate` for so many, from a few sample fits."""
    ready = make_ready(loaded, None, open_sealed=False)
    plan, folds = ready.plan, ready.plan.folds
    with Engine(plan) as engine:
        sweep = Sweep.over(engine, "Sweep", folds)
        sweep.reuse()
    notes = list(plan.notes)
    if plan.study.store and folds.scheme.anchor is None and folds.scheme.scheme != "sliding_landmark":
        fix = "Set `split.anchor`" if folds.scheme.forward else "Use a forward scheme with an `anchor`"
        notes.append(
            f"Appended rows recut these folds, so a later run will refit them all. {fix} to avoid that."
        )
    summary = {
        "splits": len(folds),
        "paths": len(folds.paths),
        "candidates": len(plan.candidates),
        "fits": {"requested": plan.fits, "reusable": sweep.reused},
        "notes": notes,
        **describe(plan),
    }
    if workers is not None:
        summary["estimate"] = estimate(plan, sweep.work(range(len(folds))), workers)
    return Preview(
        summary, folds.group_table(), folds.split_table(), folds.path_table(), list(ready.findings), plan
    )
