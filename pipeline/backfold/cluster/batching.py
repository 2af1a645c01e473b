"""Cuts the waiting work into batches, by what it has been seen to cost."""

from collections import deque
from collections.abc import Collection
from itertools import islice

from backfold.fitting.batch import patience
from backfold.fitting.jobs import Batch, BatchResult, Job, Task

LONGEST_BATCH = 1.0
_SHORTEST_BATCH = 0.03
_ROUND_TRIP = 0.01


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

    @property
    def favour_prepared(self) -> bool:
        """Whether preparing a training set again may cost more than waiting for the next batch."""
        return self.mean is None or self.preparing > _ROUND_TRIP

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
    """Whole jobs, so that one worker prepares each training set; at the end, parts of them.

    Where preparing takes long, a worker goes on with its job, and shares another's only if none is unbegun.
    Otherwise the last parts go longest first.
    """

    def __init__(self, work: Batch, costs: Costs) -> None:
        self._waiting, self._costs = deque(work), costs
        self._tasks = sum(len(tasks) for _, tasks in work)
        self._longest_first = False

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def depth(self, slots: int) -> int:
        """Batches to keep in flight. A spare one per slot hides the round trip, but unbalances the end.

        It would also come between a job and its rest. Without it, a batch goes to the slot that fell free.
        """
        return slots if self._longest_first or slots == 1 or self._costs.favour_prepared else 2 * slots

    def give_back(self, batch: Batch) -> None:
        for job, tasks in reversed(batch):
            self._tasks += len(tasks)
            if self._waiting and self._waiting[0][0] == job:
                tasks = tasks + self._waiting.popleft()[1]
            self._waiting.appendleft((job, tasks))

    def take(self, slots: int, prepared: Job | None = None, running: Collection[Job] = ()) -> Batch:
        """`prepared` is the last job of the slot that fell free, and `running` those of the others."""
        costs = self._costs
        tasks = self._tasks + costs.unbegun
        if costs.mean is None:
            self._bring_forward(slots, prepared, running)
            # A lone slot may be the caller's process, which should soon learn whether workers would pay.
            return [self._take_tasks(-(-tasks // (2 * slots)) if slots > 1 else 1)]
        left = tasks * costs.mean
        uneven = _SHORTEST_BATCH < costs.most > left / (4 * slots) and slots > 1
        if uneven and not (self._longest_first or costs.favour_prepared):
            self._sort()
        share = left / (3 * slots)
        room = min(LONGEST_BATCH, max(_SHORTEST_BATCH, share))
        part = max(room, min(share, patience(costs.preparing)))
        batch: Batch = []
        while self._waiting:
            if costs.favour_prepared:
                self._bring_forward(slots, prepared, running)
            job, waiting = self._waiting[0]
            count, seconds = costs.within(waiting, part)
            # A rest that is quicker than preparing for it is not worth another worker's while.
            if count < len(waiting) and costs.within(waiting, seconds + costs.preparing)[0] == len(waiting):
                count, seconds = costs.within(waiting, seconds + costs.preparing)
            if batch and (seconds > room or (costs.favour_prepared and job in running)):
                break
            batch.append(self._take_tasks(count))
            room -= seconds
        return batch

    def _bring_forward(self, slots: int, prepared: Job | None, running: Collection[Job]) -> None:
        """The prepared job, or else the next that no slot is on, or else the one with most left."""

        def rank(position: int) -> tuple[bool, int]:
            job, tasks = near[position]
            return job == prepared, len(tasks) if job in running else self._tasks + 1

        # The rests of jobs are at the front, and a slot has at most two.
        near = list(islice(self._waiting, 2 * slots + 1))
        position = max(range(len(near)), key=rank)
        del self._waiting[position]
        self._waiting.appendleft(near[position])

    def _sort(self) -> None:
        parts = []
        for job, tasks in self._waiting:
            while tasks:
                count, seconds = self._costs.within(tasks, _SHORTEST_BATCH)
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
