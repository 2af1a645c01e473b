"""Which fits the dispatcher fails when whole workers die, and nothing says which fit was running."""

from concurrent.futures import Future

import numpy as np
import pytest

from backfold.cluster.batching import Costs
from backfold.cluster.dispatch import dispatch
from backfold.cluster.failures import WORKER_LOST
from backfold.cluster.runners.base import Runner
from backfold.fitting.batch import BatchResult, Job, Task


class CrashingRunner(Runner):
    """A batch with a crashing candidate dies. Unless it runs alone, so may any other."""

    def __init__(self, crashing, bad_luck):
        self.crashing, self.bad_luck, self.random = crashing, bad_luck, np.random.default_rng(0)
        self.done, self.calls = [], 0

    def slots(self):
        return 4

    def submit(self, function, batch, alone=False):
        self.calls += 1
        fits = [(job.number, task) for job, tasks in batch for task in tasks]
        cells = [(job, member) for job, task in fits for member in task.members]
        future = Future()
        unlucky = not alone and self.random.random() < self.bad_luck
        if unlucky or any(member in self.crashing for _, member in cells):
            future.set_result(WORKER_LOST)
        else:
            self.done += cells
            future.set_result(BatchResult(costs=[(job, task.family, 1e-3) for job, task in fits]))
        return future


@pytest.mark.parametrize("bad_luck", [0, 0.5, 1])
@pytest.mark.parametrize("crashing", [set(), {0}, {17, 18, 63}])
def test_only_crashing_candidates_fail_and_all_else_is_done_once(crashing, bad_luck):
    tasks = [Task(family, tuple(range(4 * family, 4 * family + 4))) for family in range(16)]
    runner, batch_results = CrashingRunner(crashing, bad_luck), []
    dispatch(runner, [(Job(job, None, ()), tasks) for job in range(5)], Costs(), batch_results.append)
    failed = [(job, member) for batch_result in batch_results for job, member, _ in batch_result.failures]
    assert sorted(failed) == sorted((job, member) for job in range(5) for member in crashing)
    assert sorted(runner.done + failed) == [(job, member) for job in range(5) for member in range(64)]
    assert runner.calls <= 3 * 5 * 16 + 16 * len(failed)
