"""A Prefect task for each stage. The stages themselves are the library's."""

import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, Generic, TypeVar

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from backfold.cluster.progress import Progress
from backfold.errors import BackfoldError, ClusterLost
from backfold.run import loading
from backfold.run import steps as running
from backfold.run.checks import Checked, run_checks
from backfold.run.history.recording import Entry, alerts_of, begin_entry
from backfold.run.loading import Loaded
from backfold.run.steps import Finished, Ready
from backfold.study.loading import load_study, with_cluster
from backfold.study.secrets import hide_in_text
from backfold.sweep import selection as assembling
from backfold.sweep.scoring import Sweep
from backfold.sweep.selection import Assembled
from backfold_flows.gate import Gate
from backfold_flows.telling import show_summary, tell

RETRY_SECONDS = [2.0, 10.0]
_PASSING_FAULTS = (ClusterLost, ConnectionError, TimeoutError)
T = TypeVar("T")


class Held(Generic[T]):
    """Prefect walks through collections and dataclasses. This it only passes on, which draws the graph."""

    def __init__(self, value: T) -> None:
        self.value = value


@dataclass
class Handover:
    """What the command line has done before its flow run, and what it gets back."""

    ready: Ready
    entry: Entry
    progress: Progress
    finished: Finished | None = None


HANDOVER: ContextVar[Handover | None] = ContextVar("handover", default=None)


class PassingFault(BackfoldError):
    """Another try may succeed."""


def without_secrets(function: Callable[..., T]) -> Callable[..., T]:
    """Prefect logs an error with its causes, whose text may quote a URL with credentials."""

    @wraps(function)
    def guarded(*args: Any, **keywords: Any) -> T:
        try:
            return function(*args, **keywords)
        except BackfoldError as error:
            kind: type[BackfoldError] = type(error)
            message, passing = str(error), isinstance(error, _PASSING_FAULTS)
        except Exception as error:
            get_run_logger().error(hide_in_text(traceback.format_exc()))
            kind, message = BackfoldError, f"{type(error).__name__}: {error}"
            passing = isinstance(error, _PASSING_FAULTS)
        raise (PassingFault if passing else kind)(hide_in_text(message))

    return guarded


def _may_pass(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, PassingFault)


def stage(function: Callable[..., T]) -> Task[..., T]:
    """The store is the only cache, and the run's folder the only result."""
    return task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )(without_secrets(function))


@stage
def load(study: str, workers: int | None, scheduler: str | None) -> Held[Loaded]:
    given = HANDOVER.get()
    loaded = (
        given.ready.plan.loaded
        if given
        else loading.load(with_cluster(load_study(study), workers, scheduler))
    )
    get_run_logger().info(f"Read {len(loaded.table):,} labelled rows in {loaded.seconds:.1f} s.")
    return Held(loaded)


@stage
def plan(loaded: Held[Loaded], out: Path, open_sealed: bool) -> Held[tuple[Ready, Entry]]:
    given = HANDOVER.get()
    ready = given.ready if given else running.make_ready(loaded.value, out, open_sealed)
    entry = given.entry if given else begin_entry(ready.plan, open_sealed, flow=True)
    get_run_logger().info(f"{len(ready.plan.folds):,} splits x {len(ready.plan.candidates):,} candidates.")
    return Held((ready, entry))


@stage
def cluster(sweep: Sweep, planned: Held[Any]) -> None:
    sweep.executor.runner()


@stage
def fit(gate: Gate, first: int, last: int, planned: Held[Any]) -> None:
    """Submits and owns these splits' batches. A retry submits only what is still missing."""
    gate.run(range(first, last + 1))


@stage
def assemble(sweep: Sweep, fitted: list[Any]) -> Held[Assembled]:
    return Held(assembling.assemble(sweep.executor, sweep.board))


@stage
def checks(sweep: Sweep, main: Held[Assembled], open_sealed: bool) -> Held[Checked]:
    return Held(run_checks(sweep.executor, main.value, open_sealed))


@stage
def reduce(
    planned: Held[tuple[Ready, Entry]], sweep: Sweep, main: Held[Assembled], checked: Held[Checked]
) -> Held[Finished]:
    return Held(running.conclude(*planned.value, sweep, main.value, checked.value))


@stage
def report(planned: Held[tuple[Ready, Entry]], finished: Held[Finished]) -> dict[str, Any]:
    (ready, entry), run = planned.value, finished.value.run
    running.publish(ready, entry, finished.value)
    outcome = {"folder": str(ready.out and ready.out.absolute()), "verdict": run.summary["verdict"]}
    for kind, message in alerts_of(entry, run).items():
        tell(run.summary["name"], kind, message, flow_run=flow_run.id, **outcome)
    show_summary(run)
    get_run_logger().info(f"The verdict is {outcome['verdict']}. The run is in {outcome['folder']}.")
    return outcome
