"""What a run would do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from backfold.audit.findings import Finding
from backfold.run import steps
from backfold.run.describing import describe
from backfold.run.state import Run
from backfold.study.spec import StudySpec
from backfold.sweep.estimating import estimate
from backfold.sweep.executor import Executor
from backfold.sweep.plan import Plan


@dataclass(frozen=True, eq=False)
class Preview:
    summary: dict[str, Any]
    """`splits`, `paths`, `candidates`, `fits` {`requested`, `reusable`}, `ways`, `data` and `notes`."""
    groups: pd.DataFrame
    splits: pd.DataFrame
    paths: pd.DataFrame
    findings: list[Finding]
    plan: Plan


def planned(study: StudySpec, data: Any = None, out: Path | None = None) -> Run:
    """A run that has passed every refusal, and has fitted and recorded nothing."""
    run = Run(study, out, data)
    steps.load(run)
    steps.plan(run)
    return run


def preview(study: StudySpec, data: Any = None, workers: int | None = None) -> Preview:
    """With `workers`, the summary also has an `estimate` for so many, from a few sample fits."""
    run = planned(study, data)
    plan, folds, notes = run.plan, run.plan.folds, [*run.plan.notes, *run.notes]
    with Executor(plan) as executor:
        sweep = executor.sweep("Sweep", folds)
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
    return Preview(summary, folds.group_table(), folds.split_table(), folds.path_table(), run.findings, plan)
