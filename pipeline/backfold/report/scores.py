"""Scores with their intervals on one scale, for the page and the terminal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from backfold.report import wording as say
from backfold.store.summary import Score


@dataclass(frozen=True)
class ScoreRow:
    label: str
    meaning: str
    score: Score
    selection_biased: bool = False
    places: int | None = None
    """Decimals, which the rows of one table share."""
    other_rows: bool = False
    """Whether it scores other rows than the table's baseline does, which is then not drawn beside it."""

    @property
    def shown(self) -> str:
        return say.number(self.score.value, self.places)

    @property
    def shown_interval(self) -> str:
        return say.interval(self.score, self.places)


@dataclass(frozen=True)
class Scale:
    least: float
    most: float

    @classmethod
    def around(cls, rows: Sequence[ScoreRow], baseline: float | None) -> "Scale":
        values = [value for row in rows for value in (row.score.value, row.score.low, row.score.high)]
        known = [value for value in (baseline, *values) if value is not None]
        return cls(min(known, default=0), max(known, default=0))

    def position(self, value: float) -> float:
        """From 0 to 1."""
        return (value - self.least) / (self.most - self.least) if self.most > self.least else 0.5

    def ticks(self) -> dict[float, str]:
        """Two to five round values, and their labels."""
        if (width := self.most - self.least) <= 1e-9 * abs(self.most):
            return {}
        power = 10 ** math.floor(math.log10(width / 5))
        step = next(size * power for size in (1, 2, 5, 10) if width < 5 * size * power)
        multiples = range(math.ceil(self.least / step), math.floor(self.most / step) + 1)
        places = max(0, -math.floor(math.log10(step)))
        return {one * step: say.number(one * step, places) for one in multiples}

    def text_bar(self, score: Score, baseline: float | None, width: int) -> str:
        cells = [" "] * width

        def cell(value: float) -> int:
            return round(self.position(value) * (width - 1))

        if score.low is not None and score.high is not None:
            first, last = cell(score.low), cell(score.high)
            cells[first : last + 1] = "-" * (last + 1 - first)
            cells[first], cells[last] = "[", "]"
        for value, symbol in ((baseline, "|"), (score.value, "o")):
            if value is not None:
                cells[cell(value)] = symbol
        return "".join(cells)
