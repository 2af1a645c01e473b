"""The backtest as a Prefect flow: a task for each step of a run, and for each split."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from prefect import flow, get_run_logger
from prefect.context import FlowRunContext
from prefect.futures import as_completed
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from backfold.cluster.progress import Progress, visible_progress
from backfold.run.state import Run
from backfold.run.steps import STEPS
from backfold.run.tracking.schedule import follow_up
from backfold.store.run_folder import SavedRun
from backfold.store.scheduled import new_run_folder
from backfold.study.loading import load_study, with_cluster
from backfold_flows.connecting import if_possible
from backfold_flows.events import show_summary, study_event
from backfold_flows.outage import server_watch
from backfold_flows.outbox import keep, send
from backfold_flows.progress import ArtifactProgress
from backfold_flows.safe_path import restore_path_for_children
from backfold_flows.scheduled import only_run
from backfold_flows.tasks import as_task, without_secrets
from backfold_flows.turns import Turns
from backfold_flows.unreported import emit_failure

MOST_SPLIT_TASKS = 16


@flow(
    name="backfold",
    task_runner=ThreadPoolTaskRunner(max_workers=MOST_SPLIT_TASKS),
    persist_result=False,
    retries=0,
    on_failure=[emit_failure],
    on_crashed=[emit_failure],
)
def backtest(
    study: str,
    out: str,
    workers: int | None = None,
    scheduler: str | None = None,
    own_folder: bool = True,
    open_sealed: bool = False,
    refit: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Runs a backfold study, and returns its `folder` and `verdict`.

    Args:
        study: The study file.
        out: The folder to write to.
        workers: Worker processes on this machine, in place of the study's cluster.
        scheduler: A running Dask scheduler, in place of the study's cluster.
        own_folder: Write to a new folder inside `out`, named by the time and the flow run.
        open_sealed: Test the winner on the sealed period.
        refit: Discard the stored fits, and make them again.
        progress: Show the progress on the terminal too.
    """
    restore_path_for_children()
    folder = root = Path(out).expanduser()
    if own_folder:
        folder = new_run_folder(root, str(flow_run.id))
    shown = ArtifactProgress(visible_progress() if progress else Progress())
    current = cast(Any, FlowRunContext.get()).flow_run
    with server_watch(current) as watch, only_run(root, current):
        try:
            with watch.working(root, current):
                saved, outcome = _work(study, root, folder, workers, scheduler, shown, open_sealed, refit)
        finally:
            if_possible(send, root, wait=True)
        if not watch.fault:
            shown.finish()
            show_summary(saved)
    get_run_logger().info(f"The verdict is {outcome['verdict']}. The run is in {outcome['folder']}.")
    return outcome


@without_secrets
def _work(
    study: str,
    root: Path,
    folder: Path,
    workers: int | None,
    scheduler: str | None,
    shown: ArtifactProgress,
    open_sealed: bool,
    refit: bool,
) -> tuple[SavedRun, dict[str, Any]]:
    """Nothing here waits for the Prefect server."""
    spec = with_cluster(load_study(study), workers, scheduler)

    def outcome() -> dict[str, Any]:
        return {"folder": str(folder.absolute()), "verdict": run.saved.summary["verdict"]}

    def notify(kind: str, message: str) -> None:
        occasion = run.entry.occasion or str(flow_run.id)
        keep(root, study_event(spec.name, kind, message, occasion, flow_run=flow_run.id, **outcome()))

    # Cancelling raises here. It stops the split tasks first, and then the cluster.
    with Run(spec, folder, open_sealed=open_sealed, refit=refit, progress=shown, notify=notify) as run, shown:
        done: list[Any] = []
        for step in STEPS:
            if step.by_split:
                done = _by_split(step.work, run, shown.check_wanted, done)
            else:
                done = [as_task(step.work.__name__, partial(step.work, run))(done)]
    for line in follow_up(run, notify) if folder != root else ():
        get_run_logger().info(line)
    return run.saved, outcome()


def _by_split(
    work: Callable[..., None], run: Run, check_wanted: Callable[[], None], after: list[Any]
) -> list[Any]:
    """Each task submits and owns its splits' batches. A retry submits only what is still missing."""
    turns, count, futures = Turns(run.executor, check_wanted), len(run.plan.folds), []

    def in_turn(splits: range) -> None:
        try:
            with turns.take() if run.sweep.pending[splits].any() else nullcontext():
                work(run, splits)
        finally:
            # A cluster that was closed under it is no fault of this task.
            check_wanted()

    if run.sweep.raced:
        # Each round waits for all of the last, so it is one task.
        while run.sweep.pending.any():
            name = f"round {run.sweep.round}"
            after = [as_task(work.__name__, partial(in_turn, range(count)), name).submit(after)]
            after[0].result()
        work(run)
        return after
    for part in np.array_split(range(count), min(count, MOST_SPLIT_TASKS)):
        first, last = int(part[0]), int(part[-1])
        name = f"split {first}" if first == last else f"splits {first}-{last}"
        futures.append(as_task(work.__name__, partial(in_turn, range(first, last + 1)), name).submit(after))
    for future in as_completed(futures):
        future.result()
    return futures
