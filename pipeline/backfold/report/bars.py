"""Scores with their intervals on one scale, for the page and the terminal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from backfold.report import wording as say
from backfold.report.story import Score


@dataclass(frozen=True)
class Scale:
    least: float
    most: float

    @classmethod
    def around(cls, scores: Sequence[Score], baseline: float | None) -> "Scale":
        marks = [baseline, *(mark for score in scores for mark in (score.value, score.low, score.high))]
        known = [mark for mark in marks if mark is not None]
        return cls(min(known, default=0), max(known, default=0))

    def place(self, value: float) -> float:
        """From 0 to 1."""
        return (value - self.least) / (self.most - self.least) if self.most > self.least else 0.5

    def ticks(self) -> dict[float, str]:
        """Two to five round values, and their labels."""
        if (width := self.most - self.least) <= 1e-9 * abs(self.most):
            return {}
        power = 10 ** math.floor(math.log10(width / 5))
        step = next(size * power for size in (1, 2, 5, 10) if width < 5 * size * power)
        marks = range(math.ceil(self.least / step), math.floor(self.most / step) + 1)
        places = max(0, -math.floor(math.log10(step)))
        return {mark * step: say.number(mark * step, places) for mark in marks}

    def text_bar(self, score: Score, baseline: float | None, width: int) -> str:
        cells = [" "] * width

        def cell(value: float) -> int:
            return round(self.place(value) * (width - 1))

        if score.low is not None and score.high is not None:
            first, last = cell(score.low), cell(score.high)
            cells[first : last + 1] = "-" * (last + 1 - first)
            cells[first], cells[last] = "[", "]"
        for value, mark in ((baseline, "|"), (score.value, "o")):
            if value is not None:
                cells[cell(value)] = mark
        return "".join(cells)
