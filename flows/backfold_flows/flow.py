"""The backtest as a Prefect flow: load, plan, the splits side by side, assemble, checks, reduce, report."""

import logging
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from prefect import flow
from prefect.futures import as_completed
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from backfold.cluster.progress import Progress
from backfold.fitting.process import older_objects_frozen
from backfold.run.history.recording import failure_recorded
from backfold.sweep.executor import Executor
from backfold.sweep.scoring import Sweep
from backfold_flows import tasks
from backfold_flows.gate import Gate
from backfold_flows.progress import ArtifactProgress
from backfold_flows.telling import tell_failure

MOST_SPLIT_TASKS = 16


@flow(
    name="backfold",
    task_runner=ThreadPoolTaskRunner(max_workers=MOST_SPLIT_TASKS),
    persist_result=False,
    retries=0,
    on_failure=[tell_failure],
    on_crashed=[tell_failure],
)
@tasks.without_secrets
def backtest(
    study: str,
    out: str,
    workers: int | None = None,
    scheduler: str | None = None,
    own_folder: bool = True,
    open_sealed: bool = False,
    refit: bool = False,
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
    """
    for handler in logging.getLogger().handlers:
        handler.addFilter(_not_dask_chatter)
    given, folder = tasks.HANDOVER.get(), Path(out).expanduser()
    if own_folder:
        folder /= f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-{str(flow_run.id)[-8:]}"
    planned = tasks.plan(tasks.load(study, workers, scheduler), folder, open_sealed)
    ready, entry = planned.value
    progress = ArtifactProgress(given.progress if given else Progress())
    with failure_recorded(entry):
        # Cancelling raises here. It stops the split tasks first, and then the cluster.
        with Executor(ready.plan, progress, refit) as executor, progress:
            sweep = Sweep.over(executor, "Sweep", ready.plan.folds)
            main = tasks.assemble(sweep, _fit_splits(sweep, progress, planned))
            finished = tasks.reduce(planned, sweep, main, tasks.checks(sweep, main, open_sealed))
            progress.finish()
        outcome = tasks.report(planned, finished)
    if given:
        given.finished = finished.value
    return outcome


def _not_dask_chatter(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or not record.name.startswith("distributed")


def _fit_splits(sweep: Sweep, progress: ArtifactProgress, planned: tasks.Held[Any]) -> list[Any]:
    count = len(sweep.trials)
    ranges = [
        (int(part[0]), int(part[-1])) for part in np.array_split(range(count), min(count, MOST_SPLIT_TASKS))
    ]
    gate, futures = Gate(sweep, len(ranges), progress.check_wanted), []
    with ExitStack() as frozen:
        try:
            for first, last in ranges:
                name = f"split {first}" if first == last else f"splits {first}-{last}"
                futures.append(tasks.fit.with_options(task_run_name=name).submit(gate, first, last, planned))
            gate.gather()
            sweep.begin()
            # From this thread, which is the one that a signal interrupts.
            if sweep.waiting.any():
                tasks.cluster(sweep, planned)
                if sweep.executor.plan.study.cluster.workers != 0:
                    frozen.enter_context(older_objects_frozen())
        except BaseException:
            progress.stop()
            raise
        finally:
            gate.open()
        for future in as_completed(futures):
            future.result()
    return futures
