"""What a run would do."""

from dataclasses import dataclass, replace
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
from backfold.sweep.peak_memory import peak_bytes
from backfold.sweep.plan import Plan

# With fewer separate fits a split, or fewer splits, a race's first round is most of the grid.
_RACING_FITS, _RACING_SPLITS = 8, 5


@dataclass(frozen=True, eq=False)
class Preview:
    summary: dict[str, Any]
    """`splits`, `paths`, `candidates`, `fits` {`requested`, `reusable`}, `ways`, `data`, `notes`, and
    `peak_bytes`: the memory that the run's largest process is expected to take."""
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
    # A race's course cannot be known beforehand, so its fits are those of the full grid at most.
    in_full = replace(plan.inputs, study=study.model_copy(update={"search": "grid"}))
    with Executor(replace(plan, inputs=in_full)) as executor:
        sweep = executor.sweep("Sweep", folds)
    if (
        plan.study.store
        and folds.scheme.anchor is None
        and folds.scheme.scheme not in ("sliding_landmark", "by_entity")
    ):
        fix = "Set `split.anchor`" if folds.scheme.forward else "Use a forward scheme with an `anchor`"
        notes.append(
            f"Appended rows recut these folds, so a later run will refit them all. {fix} to avoid that."
        )
    notes += filter(None, [_search_advice(plan)])
    summary = {
        "splits": len(folds),
        "paths": len(folds.paths),
        "candidates": len(plan.candidates),
        "fits": {"requested": plan.fits, "reusable": sweep.reused},
        "peak_bytes": peak_bytes(plan),
        "notes": notes,
        **describe(plan),
    }
    if workers is not None:
        summary["estimate"] = estimate(plan, sweep.work(range(len(folds))), workers)
    return Preview(summary, folds.group_table(), folds.split_table(), folds.path_table(), run.findings, plan)


def _search_advice(plan: Plan) -> str | None:
    families, splits = plan.context.families, len(plan.folds)
    fits = sum(any(plan.selectable[list(family.members)]) for family in families)
    pays = fits >= _RACING_FITS and splits >= _RACING_SPLITS
    if plan.study.search == "grid" and pays:
        share = "a third" if len(plan.folds.paths) > 1 else "two thirds"
        return (
            f"Each split takes {fits:,} separate fits. If they are slow, `search: race` would pay: "
            f"it typically makes about {share} of them."
        )
    if plan.study.search == "race" and not pays:
        why = "few splits" if splits < _RACING_SPLITS else "few candidates that need a fit of their own"
        return f"With so {why}, a race saves little. Remove `search: race` to get every score."
    return None
