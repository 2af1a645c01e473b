"""Stitches the splits' forecasts into backtest paths."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.scoring.scorer import Scorer
from backfold.scoring.truth import PROBABILITIES, VALUE, Truth, signal
from backfold.splits.folds import Folds

Picks = Mapping[tuple[int, int], int]
"""The candidate that predicts each (split, block). Blocks that are left out lie on no path."""


def always(folds: Folds, candidate: int) -> Picks:
    return {
        (int(split), int(block)): candidate for block in folds.path_blocks for split in folds.paths[:, block]
    }


def cells(*picks: Picks) -> set[tuple[int, int]]:
    """The (split, candidate) forecasts that these picks need."""
    return {(split, candidate) for one in picks for (split, _), candidate in one.items()}


@dataclass(frozen=True, eq=False)
class Paths:
    """Each path holds the same rows, once each, in time order."""

    folds: Folds
    scorer: Scorer
    picks: Picks
    forecasts: Mapping[tuple[int, int], np.ndarray]
    """By split and candidate, on the split's test rows."""
    departure: float = 0
    """1 less the correlation of these forecasts with the selected candidate's."""

    def __len__(self) -> int:
        return len(self.folds.paths)

    @cached_property
    def blocks(self) -> list[int]:
        return sorted({block for _, block in self.picks})

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray | slice]:
        index = np.concatenate(
            [self.folds.blocks[block].rows.index(self.folds.timeline) for block in self.blocks]
        )
        order = slice(None) if (index[1:] > index[:-1]).all() else np.argsort(index)
        return index[order], order

    @property
    def index(self) -> np.ndarray:
        """The rows' positions in the table."""
        return self._layout[0]

    @cached_property
    def periods(self) -> np.ndarray:
        """Where each period starts among the rows."""
        return np.searchsorted(
            self.index, np.concatenate([self.folds.blocks[b].periods for b in self.blocks])
        )

    def by_row(self, path: int, per_split: np.ndarray) -> np.ndarray:
        """Spreads (..., splits) values over the rows that each split gives to the path."""
        sizes = [self.folds.blocks[block].size for block in self.blocks]
        return np.repeat(per_split[..., self.folds.paths[path, self.blocks]], sizes, axis=-1)[
            ..., self._layout[1]
        ]

    @cached_property
    def _truth(self) -> Truth:
        return Truth.of(self.scorer.table, self.index, 1.0, self.scorer.trader)

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.array([self.scorer.scale(fold.train) for fold in self.folds.folds])

    def truth(self, path: int) -> Truth:
        return self._truth.scaled(self.by_row(path, self._scales)) if self.scorer.trader else self._truth

    def forecast(self, path: int) -> np.ndarray:
        parts = []
        for block in self.blocks:
            split = int(self.folds.paths[path, block])
            start = sum(
                self.folds.blocks[other].size for other in self.folds.folds[split].blocks if other < block
            )
            whole = self.forecasts[split, self.picks[split, block]]
            parts.append(whole[:, start : start + self.folds.blocks[block].size])
        return np.concatenate(parts, axis=1)[:, self._layout[1]]

    def __iter__(self) -> Iterator[tuple[Truth, np.ndarray]]:
        return ((self.truth(path), self.forecast(path)) for path in range(len(self)))

    def beside(self, winner: "Paths") -> "Paths":
        """These paths, with their departure from the winner's."""
        same_rows = replace(winner, picks={cell: winner.picks[cell] for cell in self.picks})
        likeness = []
        for path in range(len(self)):
            with np.errstate(all="ignore"):
                likeness.append(
                    np.corrcoef(signal(self.forecast(path)), signal(same_rows.forecast(path)))[0, 1]
                )
        return replace(self, departure=1 - float(np.nan_to_num(likeness).mean()))

    def prediction_table(self) -> pd.DataFrame:
        table, index, paths = self.scorer.table, self.index, range(len(self))
        timeline, rows = table.timeline, np.tile(index, len(self))
        splits = np.concatenate([self.by_row(path, np.arange(len(self.folds))) for path in paths])
        columns = {
            "row": table.row[rows],
            "time": timeline.clock.times(timeline.time[rows]),
            "path": np.repeat(paths, len(index)),
            "split": splits,
            "target": table.labels(rows),
            **prediction_columns(
                np.concatenate([self.forecast(path) for path in paths], axis=1), table.classes
            ),
            "trained_on_later": self.folds.last_trained[splits] > timeline.time[rows],
        }
        if timeline.entity is not None:
            columns["entity"] = pd.Index(timeline.entities).take(timeline.entity[rows])
        return pd.DataFrame(columns, copy=False)


def prediction_columns(forecast: np.ndarray, classes: np.ndarray | None) -> dict[str, np.ndarray]:
    """`prediction`: the value; of two classes the greater's probability; of more, the class."""
    if classes is None:
        return {"prediction": forecast[VALUE]}
    chances, labels = forecast[PROBABILITIES], classes[forecast[VALUE].astype(int)]
    if len(classes) == 2:
        return {
            "prediction": np.where(np.isnan(chances[1]), forecast[VALUE], chances[1]),
            "predicted_class": labels,
        }
    return {"prediction": labels} | {
        f"probability_{name}": chance for name, chance in zip(classes, chances, strict=True)
    }
