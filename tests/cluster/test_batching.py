"""The backlog, driven by a simulated clock."""

import heapq
from collections import Counter, deque

import pytest

from backfold.cluster.batching import Backlog, Costs
from backfold.fitting.batch import BatchResult, Task


def simulate(jobs, seconds, slots, preparing=0.0):
    """Returns the time taken, the batches, and how often each job was prepared."""
    tasks = [Task(family, (family,)) for family in range(len(seconds))]
    costs = Costs()
    backlog = Backlog([(job, tasks) for job in range(jobs)], costs)
    now, queued, running, batches, prepared = 0.0, deque(), [], [], Counter()
    idle, desks = list(range(slots)), {}
    last = None
    while backlog or queued or running:
        while backlog and len(queued) + len(running) < backlog.depth(slots):
            others = {batch[-1][0] for batch in queued} | {desks[slot] for _, slot, _ in running}
            batches.append(backlog.take(slots, last, others))
            last = None
            queued.append(batches[-1])
        while idle and queued:
            slot, batch_result = idle.pop(), BatchResult(preparing=preparing)
            for job, part in queued.popleft():
                for task in part:
                    new, desks[slot] = desks.get(slot) != job, job
                    prepared[job] += new
                    batch_result.costs.append((job, task.family, seconds[task.family] + new * preparing))
            heapq.heappush(running, (now + sum(cost for *_, cost in batch_result.costs), slot, batch_result))
        now, slot, batch_result = heapq.heappop(running)
        idle.append(slot)
        last = desks[slot]
        costs.learn(batch_result)
    done = Counter((job, task.family) for batch in batches for job, part in batch for task in part)
    assert done == Counter((job, family) for job in range(jobs) for family in range(len(seconds)))
    return now, batches, prepared


@pytest.mark.parametrize(
    ("jobs", "seconds", "slots"),
    [
        (15, [0.1, 0.2, 0.3, 0.45], 2),
        (15, [1, 2, 4, 8], 2),
        (44, [0.01, 0.01, 5], 4),
        (45, [0.0003] * 240, 2),
        (45, [0.03], 2),
        (165, [0.02] * 4, 8),
    ],
)
def test_no_core_idles_for_long(jobs, seconds, slots):
    taken, _, _ = simulate(jobs, seconds, slots)
    assert taken < 1.05 * jobs * sum(seconds) / slots


def test_one_job_is_spread_over_all_slots():
    taken, _, _ = simulate(1, [1] * 64, 8)
    assert taken == 8


def test_a_job_stays_whole_while_other_parts_of_its_sweep_are_still_to_come():
    costs, work = Costs(), [(0, [Task(family, (family,)) for family in range(8)])]
    costs.learn(BatchResult(costs=[(0, family, 0.1) for family in range(8)]))
    assert Backlog(work, costs).take(2) != work
    costs.unbegun = 300
    assert Backlog(work, costs).take(2) == work


def test_tiny_fits_travel_in_few_batches():
    _, batches, _ = simulate(45, [0.0003] * 2400, 2)
    assert len(batches) < 100


@pytest.mark.parametrize("slots", [1, 2, 4])
def test_a_training_set_with_costly_steps_stays_on_one_worker(slots):
    _, _, prepared = simulate(45, [0.2] * 20, slots, preparing=3)
    assert {prepared[job] for job in range(45 - slots)} == {1}


@pytest.mark.parametrize(("jobs", "candidates", "slots"), [(15, 12, 2), (3, 36, 2), (5, 12, 2), (15, 36, 8)])
def test_workers_share_only_the_last_training_sets_and_end_together(jobs, candidates, slots):
    seconds = [0.2, 0.3, 0.4, 0.6] * (candidates // 4)
    taken, _, prepared = simulate(jobs, seconds, slots, preparing=0.25)
    assert prepared.total() <= jobs + 2 * slots
    assert taken < jobs * (sum(seconds) + 0.25) / slots + 2 * max(seconds)
