"""Stitches the splits' forecasts into backtest paths."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.data.timeline import distinct
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import (
    DECISION_SCORE,
    PROBABILITIES,
    VALUE,
    Outcomes,
    greater_class_probability,
)
from backfold.metrics.registry import metric_named
from backfold.metrics.scorer import Scorer
from backfold.splits.folds import Folds
from backfold.stats.inference import autocorrelation, label_steps
from backfold.stats.scoreboard import defined_mean

_WANDERING = 0.4
Picks = Mapping[tuple[int, int], int]
"""The candidate that predicts each (split, block). Blocks that are left out lie on no path."""


def always(folds: Folds, candidate: int) -> Picks:
    return {
        (int(split), int(block)): candidate for block in folds.path_blocks for split in folds.paths[:, block]
    }


@dataclass(frozen=True, eq=False)
class Paths:
    """Each path holds the same rows, once each, in time order. With trading, some may lack a label."""

    folds: Folds
    scorer: Scorer
    picks: Picks
    forecasts: Mapping[tuple[int, int], np.ndarray]
    """By split and candidate, on the split's test rows."""
    departure: float = 0
    """1 less the correlation of these forecasts with the selected candidate's."""
    only: np.ndarray | None = None
    """For each row of the table, whether it may lie on the paths."""
    learns: bool = True
    """Whether any forecast depends on its training rows."""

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
        order: np.ndarray | slice = slice(None) if (index[1:] > index[:-1]).all() else np.argsort(index)
        if self.only is not None:
            order = np.arange(len(index))[order][self.only[index[order]]]
        return index[order], order

    @property
    def index(self) -> np.ndarray:
        """The rows' positions in the table."""
        return self._layout[0]

    @cached_property
    def periods(self) -> np.ndarray:
        """Where each period starts among the rows."""
        starts = np.concatenate([self.folds.blocks[block].periods for block in self.blocks])
        return np.setdiff1d(np.searchsorted(self.index, starts), len(self.index))

    @property
    def labelled(self) -> "Paths":
        labelled = self.folds.timeline.labelled
        return self if labelled is None else self.restricted(labelled)

    def scored_by(self, metric: Metric) -> "Paths":
        """On the rows that the metric reads."""
        return self if metric.needs_trading else self.labelled

    @cached_property
    def steps(self) -> int:
        """How many time steps the labelled rows lie on."""
        return len(distinct(self.labelled.outcomes(0).step))

    @cached_property
    def wandering(self) -> bool:
        """Whether periods have similar outcomes even where they are too far apart to share a label."""
        if self.labelled is not self:
            return self.labelled.wandering
        starts = self.periods
        lag = 1 + math.ceil((label_steps(self.folds.timeline) - 1) * len(starts) / self.steps)
        means = np.add.reduceat(self.outcomes(0).target, starts) / np.diff(starts, append=len(self.index))
        return lag < len(starts) and autocorrelation(means, lag) > _WANDERING

    def by_row(self, path: int, per_split: np.ndarray) -> np.ndarray:
        """Spreads (..., splits) values over the rows that each split gives to the path."""
        return self._spread(per_split[..., self.folds.paths[path, self.blocks]])

    def _spread(self, per_block: np.ndarray) -> np.ndarray:
        sizes = [self.folds.blocks[block].size for block in self.blocks]
        return np.repeat(per_block, sizes, axis=-1)[..., self._layout[1]]

    @cached_property
    def _outcomes(self) -> Outcomes:
        return self.scorer.outcomes(self.index)

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.array([self.scorer.scale(fold.train) for fold in self.folds.folds])

    def outcomes(self, path: int) -> Outcomes:
        if not self.scorer.trader:
            return self._outcomes
        return self._outcomes.with_scale(self.by_row(path, self._scales))

    def forecast(self, path: int) -> np.ndarray:
        folds, parts = self.folds, []
        for block in self.blocks:
            split = int(folds.paths[path, block])
            start = sum(folds.blocks[other].size for other in folds.folds[split].blocks if other < block)
            whole = self.forecasts[split, self.picks[split, block]]
            parts.append(whole[:, start : start + folds.blocks[block].size])
        return np.concatenate(parts, axis=1)[:, self._layout[1]]

    def score(self, name: str) -> float:
        """The metric on each whole path, averaged over the paths where it is defined."""
        metric = metric_named(name, self.scorer.table.task)
        return float(defined_mean(np.array([metric.score(outcomes, one[None])[0] for outcomes, one in self])))

    def __iter__(self) -> Iterator[tuple[Outcomes, np.ndarray]]:
        return ((self.outcomes(path), self.forecast(path)) for path in range(len(self)))

    def on_blocks_of(self, other: "Paths") -> "Paths":
        """These paths, on the rows of others through the same folds."""
        same = self.picks.keys() == other.picks.keys()
        return self if same else replace(self, picks={cell: self.picks[cell] for cell in other.picks})

    def within(self, other: "Paths") -> "Paths":
        """These paths, on those of their rows that the others have too."""
        shared = np.zeros(len(self.folds.timeline), bool)
        shared[other.index] = True
        return self.restricted(shared)

    def restricted(self, only: np.ndarray) -> "Paths":
        """These paths, on some of the table's rows. The same mask gives the same object."""
        if only[self.index].all():
            return self
        if id(only) not in self._restrictions:
            both = only if self.only is None else only & self.only
            self._restrictions[id(only)] = only, replace(self, only=both)
        return self._restrictions[id(only)][1]

    @cached_property
    def _restrictions(self) -> dict[int, tuple[np.ndarray, "Paths"]]:
        return {}

    def beside(self, winner: "Paths") -> "Paths":
        """These paths, with their departure from the winner's."""
        likeness = []
        for (outcomes, forecast), (_, winners) in zip(
            self.labelled, winner.on_blocks_of(self).labelled, strict=True
        ):
            own, other = outcomes.signal(forecast), outcomes.signal(winners)
            with np.errstate(all="ignore"):
                varies = np.ptp(own) and np.ptp(other)
                likeness.append(
                    np.corrcoef(own, other)[0, 1] if varies else float(np.array_equal(own, other))
                )
        return replace(self, departure=1 - float(np.nan_to_num(likeness).mean()))

    def prediction_table(self, like: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each path and labelled row. It shares the memory of `like`, a table of the same rows."""
        return self.labelled._prediction_table(like, self.labelled)

    def unlabelled_table(self) -> pd.DataFrame | None:
        """The same for the rows that are only traded, if there are any."""
        if (labelled := self.folds.timeline.labelled) is None or self.labelled is self:
            return None
        return without_labels(self.restricted(~labelled)._prediction_table(None, self))

    def _prediction_table(self, like: pd.DataFrame | None, whole: "Paths") -> pd.DataFrame:
        """The periods are numbered as those of `whole`."""
        paths, weight = range(len(self)), self._outcomes.weight
        if like is None:
            rows = np.tile(self.index, len(self))
            periods = whole.index[whole.periods].searchsorted(self.index, "right") - 1
            splits = np.concatenate([self.by_row(path, np.arange(len(self.folds))) for path in paths])
            like = self._row_table(
                rows,
                None if weight is None else np.tile(weight, len(self)),
                path=np.repeat(paths, len(self.index)),
                split=splits,
                block=np.tile(self._spread(np.array(self.blocks, np.int32)), len(self)),
                period=np.tile(periods.astype(np.int32), len(self)),
                trained_on_later=self.folds.last_trained[splits] > self.folds.timeline.time[rows],
            )
        picked = [[self.picks[self.folds.paths[path, b], b] for b in self.blocks] for path in paths]
        forecast = np.concatenate([self.forecast(path) for path in paths], axis=1)
        candidates = self._spread(np.array(picked, np.int32)).ravel()
        return like.assign(candidate=candidates, **self.forecast_columns(forecast))

    def whole_splits(self) -> Iterator[tuple[int, np.ndarray, Outcomes, np.ndarray]]:
        """For one candidate's paths, each split on its own: its number, test rows, outcomes and forecast."""
        (candidate,) = set(self.picks.values())
        for split in range(len(self.folds)):
            index = self.folds.test_rows(split).index(self.folds.timeline)
            outcomes = self.scorer.outcomes(index, self.folds.folds[split].train)
            yield split, index, outcomes, self.forecasts[split, candidate]

    def split_prediction_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each split and test row, whether or not a path takes it: labelled, and unlabelled."""
        splits, indexes, outcomes, forecasts = zip(*self.whole_splits(), strict=True)
        weight = None if outcomes[0].weight is None else np.concatenate([one.weight for one in outcomes])
        split = np.repeat(splits, [len(index) for index in indexes])
        rows = self._row_table(np.concatenate(indexes), weight, split=split)
        rows = rows.assign(**self.forecast_columns(np.concatenate(forecasts, axis=1)))
        if (labelled := self.folds.timeline.labelled) is None:
            return rows, without_labels(rows[:0])
        labelled = labelled[np.concatenate(indexes)]
        return rows[labelled].reset_index(drop=True), without_labels(rows[~labelled].reset_index(drop=True))

    def _row_table(self, rows: np.ndarray, weight: np.ndarray | None, **keys: np.ndarray) -> pd.DataFrame:
        table, timeline = self.scorer.table, self.scorer.table.timeline
        columns = {
            "row": table.row[rows],
            "time": timeline.clock.times(timeline.time[rows]),
            "label_end": timeline.clock.times(timeline.end[rows]),
            **keys,
            "target": table.labels(rows),
        }
        if timeline.entity is not None:
            columns["entity"] = pd.Index(timeline.entities).take(timeline.entity[rows])
        if weight is not None:
            columns["weight"] = weight
        return pd.DataFrame(columns, copy=False)

    def forecast_columns(self, forecast: np.ndarray) -> dict[str, np.ndarray]:
        table = self.scorer.table
        columns = prediction_columns(forecast, table.classes)
        if table.task == "binary":
            columns["decision_score"] = forecast[DECISION_SCORE]
        if table.classes is not None and self.scorer.uses_signal:
            columns["signal"] = self._outcomes.signal(forecast)
        return columns


def without_labels(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.drop(columns=["target", "label_end", "weight"], errors="ignore")


def prediction_columns(forecast: np.ndarray, classes: np.ndarray | None) -> dict[str, np.ndarray]:
    """`prediction`: the value; of two classes the greater's probability; of more, the class."""
    if classes is None:
        return {"prediction": forecast[VALUE]}
    chances, labels = forecast[PROBABILITIES], classes[forecast[VALUE].astype(int)]
    if len(classes) == 2:
        return {"prediction": greater_class_probability(forecast), "predicted_class": labels}
    return {"prediction": labels} | {
        f"probability_{name}": chance for name, chance in zip(classes, chances, strict=True)
    }
