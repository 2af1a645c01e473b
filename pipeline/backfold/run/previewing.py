"""What a run would do."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from backfold.audit.findings import Finding
from backfold.run.describing import describe
from backfold.run.loading import Loaded
from backfold.run.planning import Plan
from backfold.run.steps import make_ready
from backfold.sweep.estimating import estimate
from backfold.sweep.executor import Executor
from backfold.sweep.scoring import Sweep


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
    with Executor(plan) as executor:
        sweep = Sweep.over(executor, "Sweep", folds)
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
