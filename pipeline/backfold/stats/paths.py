"""Stitches the splits' forecasts into backtest paths."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from backfold.data.arrays import run_starts
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import (
    DECISION_SCORE,
    PROBABILITIES,
    VALUE,
    Outcomes,
    forecast_fields,
    greater_class_probability,
)
from backfold.metrics.scorer import Scorer
from backfold.metrics.threads import in_threads
from backfold.splits.folds import Folds
from backfold.stats.inference import label_steps, wanders
from backfold.stats.path_rows import PathRows, path_rows
from backfold.stats.scoreboard import defined_mean
from backfold.trading.simulation import Trader
from backfold.trading.switching import RuleStretch, switching

T = TypeVar("T")
Picks = Mapping[tuple[int, int], int]
"""The candidate that predicts each (split, block). Blocks that are left out lie on no path."""


def always(folds: Folds, candidate: int) -> Picks:
    return {
        (int(split), int(block)): candidate for block in folds.path_blocks for split in folds.paths[:, block]
    }


@dataclass(frozen=True, eq=False)
class Paths:
    """Each path holds the same rows, once each, in time order. With trading, some may lack a label.

    Under by_entity, the rows are in the order of their periods, which are groups of whole entities.
    """

    folds: Folds
    scorer: Scorer
    picks: Picks
    forecasts: Mapping[tuple[int, int], np.ndarray]
    """By split and candidate, on the split's test rows."""
    departure: float = 0
    """1 less the correlation of these forecasts with the selected candidate's; 1 if trading rules differ."""
    only: np.ndarray | None = None
    """For each row of the table, whether it may lie on the paths."""
    learns: bool = True
    """Whether any forecast depends on its training rows."""
    common_scales: bool = False
    """Whether MASE and RMSSE take the first path's scales on every path, so that the paths compare."""
    traders: tuple[Trader, ...] = ()
    """By candidate. Without them, the scorer's trades."""
    shared_fits: Mapping[int, int] = field(default_factory=dict)
    """For each candidate whose forecasts lie under another's number, that number."""

    def __len__(self) -> int:
        return len(self.folds.paths)

    @cached_property
    def blocks(self) -> list[int]:
        return sorted({block for _, block in self.picks})

    @cached_property
    def _key(self) -> Hashable:
        return self.folds, tuple(self.blocks), None if self.only is None else np.packbits(self.only).tobytes()

    @property
    def _rows(self) -> PathRows:
        return path_rows(self.scorer, self._key, self.folds, self.blocks, self.only)

    @property
    def index(self) -> np.ndarray:
        """The rows' positions in the table."""
        return self._rows.index

    @cached_property
    def size(self) -> int:
        """How many rows a path has."""
        return len(self.index)

    @property
    def places(self) -> np.ndarray:
        """For each row, the position of its block in `blocks`."""
        return self._rows.places

    @cached_property
    def periods(self) -> np.ndarray:
        """Where each period starts among the rows."""
        if (period_of := self.folds.period_of) is not None:
            return run_starts(period_of[np.asarray(self.folds.timeline.entity)[self.index]])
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
        return len(run_starts(self.labelled.outcomes(0).step))

    @cached_property
    def wandering(self) -> bool:
        if self.folds.scheme.by_entity:
            return False
        if self.labelled is not self:
            return self.labelled.wandering
        return wanders(self.outcomes(0).target, self.periods, self.steps, label_steps(self.folds.timeline))

    def by_row(self, path: int, per_split: np.ndarray) -> np.ndarray:
        """Spreads (..., splits) values over the rows that each split gives to the path."""
        return self._rows.spread(per_split[..., self.folds.paths[path, self.blocks]])

    @property
    def _outcomes(self) -> Outcomes:
        return self._rows.outcomes(self.scorer)

    @cached_property
    def _scales(self) -> np.ndarray:
        return np.array([self.scorer.scale(fold.train) for fold in self.folds.folds])

    def traders_along(self, path: int) -> list[Trader]:
        """Each block's, where the study trades."""
        if not self.traders:
            return [self.scorer.trader] * len(self.blocks) if self.scorer.trader else []
        return [self.traders[self.picks[int(self.folds.paths[path, at]), at]] for at in self.blocks]

    @cached_property
    def used_traders(self) -> set[Trader]:
        return {trader for path in range(len(self.folds.paths)) for trader in self.traders_along(path)}

    def _trader(self, path: int) -> Trader:
        if len(self.used_traders) == 1:
            return next(iter(self.used_traders))
        firsts = self.folds.timeline.steps.searchsorted([self.folds.blocks[at].first for at in self.blocks])
        return switching(list(map(RuleStretch, firsts.tolist(), self.traders_along(path))))

    def threads(self, rows: int) -> int:
        return min(one.threads(rows) for one in [*map(self.scorer.under, self.used_traders)] or [self.scorer])

    def outcomes(self, path: int) -> Outcomes:
        outcomes = self._outcomes
        if self.scorer.trader:
            outcomes = outcomes.with_scale(self.by_row(path, self._scales), self._trader(path))
        if not self._error_scales:
            return outcomes
        split = self.by_row(0 if self.common_scales else path, np.arange(len(self.folds)))
        return outcomes.with_columns(
            {name: one[split, outcomes.entity] for name, one in self._error_scales.items()}
        )

    @cached_property
    def _error_scales(self) -> dict[str, np.ndarray]:
        """(splits, entities), for each metric that has them."""
        each = [self.scorer.error_scales(fold.train) for fold in self.folds.folds]
        return {name: np.array([one[name] for one in each]) for name in each[0]}

    def forecast(self, path: int) -> np.ndarray:
        folds, sizes, stop = self.folds, self._rows.sizes, 0
        joined = np.empty((forecast_fields(self.scorer.table), sum(sizes)))
        for block, size in zip(self.blocks, sizes, strict=True):
            split, stop = int(folds.paths[path, block]), stop + size
            whole = self.split_forecast(split, self.picks[split, block])
            joined[:, stop - size : stop] = whole[:, folds.place_in_test(split, block)]
        return self._rows.chosen(joined)

    def split_forecast(self, split: int, candidate: int) -> np.ndarray:
        return self.forecasts[split, self.shared_fits.get(candidate, candidate)]

    def score(self, name: str) -> float:
        """The metric on each whole path, averaged over the paths where it is defined."""
        metric = self.scorer.metric(name)
        scores = self.each(lambda _, outcomes, forecast: metric.score(outcomes, forecast[None])[0])
        return float(defined_mean(np.array(scores)))

    def each(self, function: Callable[[int, Outcomes, np.ndarray], T]) -> list[T]:
        """Of each path, its outcomes and its forecast. Long paths are ranked and traded in threads."""
        threads = min(len(self), self.threads(self.size))
        # Before the threads, so that they share it.
        self.outcomes(0)
        return in_threads(
            lambda path: function(path, self.outcomes(path), self.forecast(path)), range(len(self)), threads
        )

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
        if id(only) not in self._restrictions:
            both = only if self.only is None else only & self.only
            self._restrictions[id(only)] = only, None if only[self.index].all() else replace(self, only=both)
        own = self._restrictions[id(only)][1]
        return self if own is None else own

    @cached_property
    def _restrictions(self) -> dict[int, tuple[np.ndarray, "Paths | None"]]:
        return {}

    def beside(self, winner: "Paths") -> "Paths":
        """These paths, with their departure from the winner's."""
        if self.used_traders != winner.used_traders:
            return replace(self, departure=1)
        both = self.labelled, winner.on_blocks_of(self).labelled

        def correlation(path: int) -> float:
            own, other = (paths.outcomes(path).signal(paths.forecast(path)) for paths in both)
            with np.errstate(all="ignore"):
                varies = np.ptp(own) and np.ptp(other)
                return np.corrcoef(own, other)[0, 1] if varies else float(np.array_equal(own, other))

        likeness = [correlation(path) for path in range(len(self))]
        return replace(self, departure=1 - float(np.nan_to_num(likeness).mean()))

    def whole_splits(self) -> Iterator[tuple[int, np.ndarray, Outcomes, np.ndarray]]:
        """For one candidate's paths, each split on its own: its number, test rows, outcomes and forecast."""
        (candidate,) = set(self.picks.values())
        scorer = self.scorer.under(self.traders[candidate]) if self.traders else self.scorer
        for split in range(len(self.folds)):
            index = self.folds.test_rows(split).index(self.folds.timeline)
            outcomes = scorer.outcomes(index, self.folds.folds[split].train)
            yield split, index, outcomes, self.split_forecast(split, candidate)

    def forecast_columns(self, forecast: np.ndarray) -> dict[str, np.ndarray]:
        table = self.scorer.table
        columns = prediction_columns(forecast, table.classes)
        if table.task == "binary":
            columns["decision_score"] = forecast[DECISION_SCORE]
        if table.classes is not None and self.scorer.uses_signal:
            columns["signal"] = self._outcomes.signal(forecast)
        return columns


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
