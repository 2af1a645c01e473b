"""Cuts the waiting work into batches, by what it has been seen to cost."""

from collections import deque

from backfold.fitting.batch import patience
from backfold.fitting.jobs import Batch, BatchResult, Job, Task

LONGEST_BATCH = 1.0
_SHORTEST_BATCH = 0.03
# To keep a core from idling, a job is still cut into parts that take only so many times its preparation.
_LEAST_PART = 3


class Costs:
    """Seconds per family and training set, as last measured."""

    def __init__(self) -> None:
        self._seconds: dict[int, float] = {}
        self.mean: float | None = None
        self.most = 0.0
        self.preparing = 0.0
        """What a worker spends on a training set before any fit, and so what cutting a job in two wastes."""
        self.unbegun = 0
        """When a sweep is run in parts, the tasks of those parts that have yet to begin."""

    def learn(self, result: BatchResult) -> None:
        for _, family, seconds in result.costs:
            self._seconds[family] = (seconds + self._seconds.get(family, seconds)) / 2
        if measured := list(self._seconds.values()):
            self.mean, self.most = sum(measured) / len(measured), max(measured)
        self.preparing = (result.preparing + (self.preparing or result.preparing)) / 2

    def of(self, family: int) -> float:
        return self._seconds.get(family, self.mean or 0.0)

    def within(self, tasks: list[Task], seconds: float) -> tuple[int, float]:
        """How many of the first tasks fit into this time, but at least one, and what they cost."""
        total = 0.0
        for count, task in enumerate(tasks):
            if count and total + self.of(task.family) > seconds:
                return count, total
            total += self.of(task.family)
        return len(tasks), total


class Backlog:
    """Whole jobs, so that one worker prepares each training set; at the end, parts of them, longest first."""

    def __init__(self, work: Batch, costs: Costs) -> None:
        self._waiting, self._costs = deque(work), costs
        self._tasks = sum(len(tasks) for _, tasks in work)
        self._longest_first = False

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def depth(self, slots: int) -> int:
        """Batches to keep in flight. A spare one per slot hides the round trip, but unbalances the end.

        On a lone slot it would also come between a job and what that hands back.
        """
        return slots if self._longest_first or slots == 1 else 2 * slots

    def give_back(self, batch: Batch) -> None:
        self._waiting.extendleft(reversed(batch))
        self._tasks += sum(len(tasks) for _, tasks in batch)

    def take(self, slots: int) -> Batch:
        costs = self._costs
        tasks = self._tasks + costs.unbegun
        if costs.mean is None:
            return [self._take_tasks(-(-tasks // (2 * slots)))]
        left = tasks * costs.mean
        least = max(_SHORTEST_BATCH, _LEAST_PART * costs.preparing)
        if not self._longest_first and _SHORTEST_BATCH < costs.most > left / (4 * slots) and slots > 1:
            self._sort(least)
        share = left / (3 * slots)
        room = min(LONGEST_BATCH, max(_SHORTEST_BATCH, share))
        part = max(room, least, min(share, patience(costs.preparing)))
        batch: Batch = []
        while self._waiting:
            count, seconds = costs.within(self._waiting[0][1], part)
            if batch and seconds > room:
                break
            batch.append(self._take_tasks(count))
            room -= seconds
        return batch

    def _sort(self, least: float) -> None:
        parts = []
        for job, tasks in self._waiting:
            while tasks:
                count, seconds = self._costs.within(tasks, least)
                parts.append((seconds, (job, tasks[:count])))
                tasks = tasks[count:]
        self._waiting = deque(part for _, part in sorted(parts, key=lambda part: -part[0]))
        self._longest_first = True

    def _take_tasks(self, count: int) -> tuple[Job, list[Task]]:
        job, tasks = self._waiting.popleft()
        if count < len(tasks):
            self._waiting.appendleft((job, tasks[count:]))
        self._tasks -= len(tasks[:count])
        return job, tasks[:count]
