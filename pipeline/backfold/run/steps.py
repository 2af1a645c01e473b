"""Joins the stages. The Prefect flow calls the same ones, each in a task."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backfold.audit.auditing import audit
from backfold.audit.findings import Finding
from backfold.cluster.progress import Progress
from backfold.errors import InputError
from backfold.run.checks import Checked, run_checks
from backfold.run.deploying import deploy
from backfold.run.describing import fallback_notes, ways
from backfold.run.dispensing import dispensable
from backfold.run.history.recording import Entry, begin_entry, end_entry, failure_recorded, with_history
from backfold.run.loading import Loaded, load
from backfold.run.planning import Plan, plan
from backfold.run.summarising import reduce
from backfold.store.run_folder import MODEL, REPORT, SavedRun, check_writable, write_run
from backfold.study.spec import StudySpec
from backfold.sweep.executor import Executor
from backfold.sweep.scoring import Sweep
from backfold.sweep.selection import Assembled, assemble


@dataclass(frozen=True, eq=False)
class Ready:
    """A run that has passed every refusal, and has fitted nothing."""

    plan: Plan
    findings: Sequence[Finding]
    out: Path | None
    open_sealed: bool


@dataclass(frozen=True, eq=False)
class Finished:
    run: SavedRun
    model: bytes | None


def run_study(
    study: StudySpec,
    out: Path | None = None,
    data: Any = None,
    open_sealed: bool = False,
    progress: Progress | None = None,
    refit: bool = False,
) -> Finished:
    ready = make_ready(load(study, data), out, open_sealed)
    entry = begin_entry(ready.plan, open_sealed)
    with failure_recorded(entry):
        with Executor(ready.plan, progress, refit) as executor:
            sweep = Sweep.over(executor, "Sweep", ready.plan.folds)
            main = assemble(executor, sweep.complete())
            finished = conclude(ready, entry, sweep, main, run_checks(executor, main, open_sealed))
        publish(ready, entry, finished)
    return finished


def make_ready(loaded: Loaded, out: Path | None, open_sealed: bool) -> Ready:
    if open_sealed and not loaded.study.split.sealed:
        raise InputError("There is no sealed period to open. Set `split.sealed` first.")
    if out:
        check_writable(out)
    planned = plan(loaded)
    return Ready(planned, audit(planned), out, open_sealed)


def conclude(ready: Ready, entry: Entry, sweep: Sweep, main: Assembled, checked: Checked) -> Finished:
    """Refits the model to deploy, if the run is to be saved, and reduces everything to the run's tables."""
    card, model = None, None
    if ready.out and ready.plan.study.deploy:
        unsaved = "No model was saved."
        with dispensable(unsaved, checked.notes), _on_all_open_rows(ready, sweep.executor) as executor:
            card, model = deploy(executor, entry, main.selected)
    run = with_history(entry, reduce(sweep, main, checked, ready.findings, entry.trials))
    run.summary["ways"] = ways(ready.plan, sweep.fallbacks)
    run.summary["notes"] += fallback_notes(run.summary["ways"], len(ready.plan.folds))
    if card:
        run.summary["model"] = card | {"verdict": run.summary["verdict"]}
    run.summary["seconds"]["total"] = time.time() - ready.plan.loaded.began
    return Finished(run, model)


def _on_all_open_rows(ready: Ready, executor: Executor) -> AbstractContextManager[Executor]:
    return Executor(plan(ready.plan.loaded, opening=True)) if ready.open_sealed else nullcontext(executor)


def publish(ready: Ready, entry: Entry, finished: Finished) -> None:
    if ready.out:
        save(finished, ready.out)
    end_entry(entry, finished.run, ready.out)


def save(finished: Finished, out: Path) -> None:
    from backfold.report.page import render_page

    extras = {REPORT: render_page(finished.run).encode()}
    write_run(finished.run, out, extras | ({MODEL: finished.model} if finished.model else {}))
