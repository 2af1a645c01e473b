"""Cuts the waiting work into batches, by what it has been seen to cost."""

from collections import deque

from backfold.fitting.batch import Batch, Delivery, Job, Piece, patience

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
        """When a sweep is run in parts, the pieces of those parts that have yet to begin."""

    def learn(self, delivery: Delivery) -> None:
        for _, family, seconds in delivery.costs:
            self._seconds[family] = (seconds + self._seconds.get(family, seconds)) / 2
        if measured := list(self._seconds.values()):
            self.mean, self.most = sum(measured) / len(measured), max(measured)
        self.preparing = (delivery.preparing + (self.preparing or delivery.preparing)) / 2

    def of(self, family: int) -> float:
        return self._seconds.get(family, self.mean or 0.0)

    def within(self, pieces: list[Piece], seconds: float) -> tuple[int, float]:
        """How many of the first pieces fit into this time, but at least one, and what they cost."""
        total = 0.0
        for count, piece in enumerate(pieces):
            if count and total + self.of(piece.family) > seconds:
                return count, total
            total += self.of(piece.family)
        return len(pieces), total


class Backlog:
    """Whole jobs, so that one worker prepares each training set; at the end, parts of them, longest first."""

    def __init__(self, work: Batch, costs: Costs) -> None:
        self._waiting, self._costs = deque(work), costs
        self._pieces = sum(len(pieces) for _, pieces in work)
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
        self._pieces += sum(len(pieces) for _, pieces in batch)

    def take(self, slots: int) -> Batch:
        costs = self._costs
        pieces = self._pieces + costs.unbegun
        if costs.mean is None:
            return [self._take_pieces(-(-pieces // (2 * slots)))]
        left = pieces * costs.mean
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
            batch.append(self._take_pieces(count))
            room -= seconds
        return batch

    def _sort(self, least: float) -> None:
        parts = []
        for job, pieces in self._waiting:
            while pieces:
                count, seconds = self._costs.within(pieces, least)
                parts.append((seconds, (job, pieces[:count])))
                pieces = pieces[count:]
        self._waiting = deque(part for _, part in sorted(parts, key=lambda part: -part[0]))
        self._longest_first = True

    def _take_pieces(self, count: int) -> tuple[Job, list[Piece]]:
        job, pieces = self._waiting.popleft()
        if count < len(pieces):
            self._waiting.appendleft((job, pieces[count:]))
        self._pieces -= len(pieces[:count])
        return job, pieces[:count]
