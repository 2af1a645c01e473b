"""The steps of a run. The Python API, the command line and the flow all walk `STEPS`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from backfold.audit.auditing import audit, gravest_first
from backfold.audit.look_ahead.estimators import model_look_aheads
from backfold.audit.look_ahead.functions import selected_look_aheads
from backfold.checks import check_named
from backfold.checks.base import Check
from backfold.errors import InputError
from backfold.run.deploying import Deployment, begin_deploying
from backfold.run.history.recording import alerts_of, begin_entry, end_entry, failure_recorded, with_history
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.run.sealed import SealedPeriod
from backfold.run.state import Run
from backfold.run.summarising import summarise
from backfold.run.tracking.baselines import tracked_baselines
from backfold.stats.baselines.choosing import built_in_baselines
from backfold.store.run_folder import MODEL, REPORT, SavedRun, check_writable, write_run
from backfold.sweep.executor import Executor
from backfold.sweep.plan import check_size

_NO_MODEL = "No model was saved."


def load(run: Run) -> None:
    """Builds the candidates and the sorted table."""
    with run.timed("load"):
        run.inputs = load_inputs(run.study, run.data)


def plan(run: Run) -> None:
    """Cuts the folds, makes the checks, and audits. Every refusal comes here or earlier."""
    if run.open_sealed and not run.study.split.sealed:
        raise InputError("There is no sealed period to open. Set `split.sealed` first.")
    if run.out:
        check_writable(run.out)
    with run.timed("plan"):
        run.plan = make_plan(run.inputs)
        built_in_baselines(run.study, run.plan.naive)
        kinds = [*map(check_named, run.study.checks), *[SealedPeriod] * run.open_sealed]
        checks = [kind(run.plan) for kind in kinds]
    run.notes += [f"{_left_out(one)} {one.obstacle}" for one in checks if one.obstacle]
    run.checks = [check for check in checks if not check.obstacle]
    check_size(run.plan.fits + sum(check.fits() for check in run.checks))
    run.findings = audit(run.plan, [finding for check in run.checks for finding in check.audit()])


def store(run: Run) -> None:
    """Enters the run in the ledger, and takes the scores that are stored."""
    # The flow tries a step again if the store's connection fails, and that is no second look at the data.
    if not hasattr(run, "executor"):
        run.entry = begin_entry(run.plan, run.open_sealed, flow=run.notify is not None)
        run.enter_context(failure_recorded(run.entry))
        run.executor = run.enter_context(Executor(run.plan, run.progress, run.refit))
    run.sweep = run.executor.sweep("Sweep", run.plan.folds)


def cluster(run: Run) -> None:
    """Starts or reaches the workers, unless the store had every score."""
    if run.sweep.pending.any():
        run.executor.runner()


def fit(run: Run, splits: range | None = None) -> None:
    """Fits and scores what is missing, on all splits or on some."""
    run.sweep.run(splits)


def assemble(run: Run) -> None:
    """Selects a candidate, and one for each block without that block, and joins their paths."""
    scores, picks = run.sweep.scores, None
    for check in run.checks if scores.eligible().any() else ():
        with run.optional(_left_out(check), check):
            picks = check.choose(run.executor, run.sweep) or picks
    run.selection = run.executor.select(scores, scores.selected(), picks)


def checks(run: Run) -> None:
    """Audits the predictions of the user's own estimators, and runs the checks.

    The refit of the model to deploy begins first, since it is the longest fit.
    """
    executor, selection = run.executor, run.selection
    if run.deploys and not run.open_sealed:
        with run.optional(_NO_MODEL):
            run.deployment = _begin_deploying(run, executor)
    begun = {check: check.begin(executor, selection) for check in run.checks}
    found = model_look_aheads(executor, selection)
    found += selected_look_aheads(run.plan, selection.selected, run.findings)
    run.findings = gravest_first([*run.findings, *found])
    # It is cached, and costs no time while the workers are busy.
    selection.standing  # noqa: B018
    results = {}
    for check in sorted(begun, key=begun.__getitem__):
        with run.optional(_left_out(check), check):
            results[check] = check.run(executor, selection)
    run.results = {check.name: results[check] for check in run.checks}


def reduce(run: Run) -> None:
    """Completes the model to deploy, if the run is to be saved, and derives the summary and the tables."""
    card = None
    if run.deploys and run.open_sealed:
        (opened,) = (check.opened for check in run.checks if isinstance(check, SealedPeriod))
        with run.optional(_NO_MODEL):
            card, run.model = _begin_deploying(run, opened)()
    elif run.deployment:
        with run.optional(_NO_MODEL):
            card, run.model = run.deployment()
    run.saved = with_history(run.entry, summarise(run, card))
    run.saved.summary["seconds"]["total"] = time.perf_counter() - run.began


def report(run: Run) -> None:
    """Stops the workers, writes the folder with its report, and completes the ledger's record."""
    run.executor.close()
    if run.out:
        save(run.saved, run.model, run.out)
    # First, since no later run raises them once the ledger has this one as finished.
    if run.notify:
        for kind, message in alerts_of(run.entry, run.saved).items():
            run.notify(kind, message)
    end_entry(run.entry, run.saved, run.out, bool(run.executor.store.fault))


def _begin_deploying(run: Run, executor: Executor) -> Deployment:
    return begin_deploying(executor, run.entry, run.selection.selected, tracked_baselines(run), run.optional)


def _left_out(check: Check) -> str:
    return f"The {check.title} check was left out."


class Step(NamedTuple):
    work: Callable[..., None]
    by_split: bool = False
    """Whether `work` also takes a range of splits, so that several calls can share it."""


STEPS = (
    *map(Step, (load, plan, store, cluster)),
    Step(fit, by_split=True),
    *map(Step, (assemble, checks, reduce, report)),
)


def complete(run: Run) -> SavedRun:
    """Takes every step in turn."""
    with run:
        for step in STEPS:
            step.work(run)
    return run.saved


def save(saved: SavedRun, model: bytes | None, out: Path) -> None:
    from backfold.report.page import render_page

    write_run(saved, out, {REPORT: render_page(saved).encode()} | ({MODEL: model} if model else {}))
