"""Cuts the waiting work into batches, by what it has been seen to cost."""

from collections import deque

from backfold.fitting.batch import Batch, Delivery

LONGEST_BATCH = 1.0
_SHORTEST_BATCH = 0.05


class Costs:
    """Seconds per family and training set, as last measured."""

    def __init__(self) -> None:
        self._seconds: dict[int, float] = {}
        self.mean: float | None = None
        self.most = 0.0

    def learn(self, delivery: Delivery) -> None:
        for _, family, seconds in delivery.costs:
            self._seconds[family] = (seconds + self._seconds.get(family, seconds)) / 2
        if measured := list(self._seconds.values()):
            self.mean, self.most = sum(measured) / len(measured), max(measured)

    def of(self, family: int) -> float:
        return self._seconds.get(family, self.mean or 0.0)


class Backlog:
    """Job by job, so that a worker slices each training set once; at the end, the longest first."""

    def __init__(self, work: Batch, costs: Costs) -> None:
        self._waiting, self._costs = deque(work), costs
        self._pieces = sum(len(pieces) for _, pieces in work)
        self._longest_first = False

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def depth(self, slots: int) -> int:
        """Batches to keep in flight. A spare one per slot hides the round trip, but unbalances the end."""
        return slots if self._longest_first else 2 * slots

    def give_back(self, batch: Batch) -> None:
        self._waiting.extendleft(reversed(batch))
        self._pieces += sum(len(pieces) for _, pieces in batch)

    def take(self, slots: int) -> Batch:
        costs = self._costs
        if costs.mean is None:
            return [self._take_pieces(-(-self._pieces // (2 * slots)))]
        left = self._pieces * costs.mean
        if not self._longest_first and _SHORTEST_BATCH < costs.most > left / (4 * slots) and slots > 1:
            singles = [(job, [piece]) for job, pieces in self._waiting for piece in pieces]
            self._waiting = deque(sorted(singles, key=lambda single: -costs.of(single[1][0].family)))
            self._longest_first = True
        batch: Batch = []
        room = min(LONGEST_BATCH, max(_SHORTEST_BATCH, left / (3 * slots)))
        while self._waiting:
            count = 0
            for piece in self._waiting[0][1]:
                room -= costs.of(piece.family)
                if room < 0 and (batch or count):
                    break
                count += 1
            if count:
                batch.append(self._take_pieces(count))
            if room < 0:
                break
        return batch

    def _take_pieces(self, count: int) -> tuple:
        job, pieces = self._waiting.popleft()
        if count < len(pieces):
            self._waiting.appendleft((job, pieces[count:]))
        self._pieces -= len(pieces[:count])
        return job, pieces[:count]
