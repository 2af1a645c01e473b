"""Keeps the workers fed until the work is done, and finds the fit at fault when a process dies."""

import queue
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any

from backfold.cluster.batching import Backlog, Costs
from backfold.cluster.failures import WorkerFailure, WorkersKeepDying
from backfold.cluster.runners.base import Runner
from backfold.errors import BackfoldError, ClusterLost
from backfold.fitting.batch import run_batch
from backfold.fitting.jobs import Batch, BatchResult, Job, Task

_LOOK_UP_SECONDS = 0.25
# Workers are lost for many reasons, so a batch is simply tried again at first. After so many worker
# failures it runs with nothing beside it, and after two more it fails.
_ALONE_AFTER = 2
_FAIL_AFTER = 4
_NAMED = 10


@dataclass(frozen=True, eq=False)
class Attempt:
    batch: Batch
    failures: int = 0
    crashed_before: bool = False
    """Whether it is one fit, during which a process has died before."""


def dispatch(runner: Runner, work: Batch, costs: Costs, receive: Callable[[BatchResult], None]) -> None:
    """Runs every task, and hands each batch result to `receive`. It leaves no future behind."""
    _Dispatch(runner, work, costs, receive).run()


class _Dispatch:
    def __init__(
        self, runner: Runner, work: Batch, costs: Costs, receive: Callable[[BatchResult], None]
    ) -> None:
        self._runner, self._costs, self._receive = runner, costs, receive
        self._backlog, self._again = Backlog(work, costs), deque[Attempt]()
        self._in_flight: dict[Future[Any], Attempt] = {}
        self._finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._tasks_left = sum(len(tasks) for _, tasks in work)

    def run(self) -> None:
        try:
            while self._backlog or self._again or self._in_flight:
                self._fill()
                try:
                    future = self._finished.get(timeout=_LOOK_UP_SECONDS)
                except queue.Empty:
                    continue
                result, attempt = _result(self._runner, future), self._in_flight.pop(future)
                if isinstance(result, WorkerFailure):
                    self._retry(attempt, result)
                else:
                    self._accept(attempt.batch, result)
        except WorkersKeepDying as error:
            tasks = [task for one in self._in_flight.values() for _, own in one.batch for task in own]
            members = sorted({member for task in tasks for member in task.members})
            shown = ", ".join([*map(str, members[:_NAMED]), *["..."] * (len(members) > _NAMED)])
            raise WorkersKeepDying(f"{error} The candidates under way were: {shown}.") from None
        finally:
            for future in self._in_flight:
                future.cancel()

    def _fill(self, prepared: Job | None = None) -> None:
        slots = self._runner.slots()
        while (self._again or self._backlog) and len(self._in_flight) < self._backlog.depth(slots):
            running = {one.batch[-1][0] for one in self._in_flight.values()}
            attempt = (
                self._again.popleft()
                if self._again
                else Attempt(self._backlog.take(slots, prepared, running))
            )
            future = self._runner.submit(run_batch, attempt.batch, alone=attempt.failures >= _ALONE_AFTER)
            self._in_flight[future], prepared = attempt, None
            future.add_done_callback(self._finished.put)
            # It ran in this process. Its result must not wait for the next to be stored.
            if future.done():
                return

    def _accept(self, batch: Batch, result: BatchResult) -> None:
        self._costs.learn(result)
        rest = _after(batch, len(result.costs))
        self._backlog.give_back(rest)
        try:
            # A worker need not wait until its result is stored. A lone slot may be this process.
            if self._runner.slots() > 1:
                self._fill(prepared=rest[0][0] if rest else batch[-1][0])
        finally:
            self._receive(result)
        self._tasks_left -= len(result.costs)
        if self._backlog:
            self._runner.expect(self._tasks_left * (self._costs.mean or 0))

    def _retry(self, attempt: Attempt, failure: WorkerFailure) -> None:
        fits = [(job, task) for job, tasks in attempt.batch for task in tasks]
        names = [(job.number, task.members) for job, task in fits]
        if failure.during in names:
            job, task = fits.pop(names.index(failure.during))
            self._backlog.give_back(_batch_of(fits))
            if len(task.members) > 1:
                singles = [[(job, [replace(task, members=(member,))])] for member in task.members]
                self._again.extend(map(Attempt, singles))
            elif failure.overdue or attempt.crashed_before:
                self._fail(job, task, failure)
            else:
                self._again.append(Attempt([(job, [task])], crashed_before=True))
        elif attempt.failures >= _ALONE_AFTER and (halves := _halves(fits)):
            self._again.extend(Attempt(half, _ALONE_AFTER) for half in halves)
        elif attempt.failures + 1 >= _FAIL_AFTER:
            self._fail(*fits[0], failure)
        else:
            self._again.append(replace(attempt, failures=attempt.failures + 1))

    def _fail(self, job: Job, task: Task, failure: WorkerFailure) -> None:
        self._receive(BatchResult(failures=[(job.number, task.members[0], failure.cause)]))


def call_each(runner: Runner, function: Callable[..., Any], items: Sequence[Any]) -> list[Any]:
    """function(context, item) for each of a few items, in their order. One that keeps dying is an error."""
    futures = [runner.submit(function, item) for item in items]
    try:
        for number, item in enumerate(items):
            failures = 0
            while isinstance(result := _result(runner, futures[number]), WorkerFailure):
                failures += 1
                if result.overdue or failures >= _FAIL_AFTER:
                    raise BackfoldError(f"{result.cause}.")
                futures[number] = runner.submit(function, item, alone=failures >= _ALONE_AFTER)
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _result(runner: Runner, future: Future[Any]) -> Any:
    # Closing a cluster cancels its calls. Asking for slots then raises, and says why.
    while future.cancelled() or not wait([future], _LOOK_UP_SECONDS).done:
        runner.slots()
        if future.cancelled():
            raise ClusterLost("The cluster was closed while it had work. Run the study again.")
    return future.result()


def _after(batch: Batch, done: int) -> Batch:
    rest = []
    for job, tasks in batch:
        if done < len(tasks):
            rest.append((job, tasks[done:]))
        done = max(0, done - len(tasks))
    return rest


def _batch_of(fits: list[tuple[Job, Task]]) -> Batch:
    by_job: dict[Job, list[Task]] = {}
    for job, task in fits:
        by_job.setdefault(job, []).append(task)
    return list(by_job.items())


def _halves(fits: list[tuple[Job, Task]]) -> list[Batch]:
    """None for one candidate on one training set."""
    if len(fits) == 1:
        job, task = fits[0]
        middle = len(task.members) // 2
        if not middle:
            return []
        fits = [(job, replace(task, members=part)) for part in (task.members[:middle], task.members[middle:])]
    return [_batch_of(fits[: len(fits) // 2]), _batch_of(fits[len(fits) // 2 :])]
