"""Scores forecasts on a fold's test rows, in small pieces that the driver can merge."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backfold.data.table import Table
from backfold.errors import InputError, suggest
from backfold.metrics import classification, market, regression
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import PROBABILITIES, Outcomes, constant_forecast
from backfold.metrics.sklearn_scorers import SklearnScorer
from backfold.splits.folds import Folds
from backfold.splits.rows import Rows
from backfold.trading.simulation import Trader, signal_scale

DEFAULT_METRIC = {"regression": "r2", "binary": "roc_auc", "multiclass": "accuracy"}
_OWN = {"rank_ic": market.RANK_CORRELATION, "net_sharpe": market.NET_SHARPE}
_FOR_VALUES = re.compile("error|deviance|^r2$|explained_variance|pinball|tweedie")


@dataclass(frozen=True, eq=False)
class TestSet:
    """The rows that a fit is tested on. Without periods and choices, it yields the scores alone."""

    rows: Rows
    periods: np.ndarray | None = None
    """The table position at which each period starts."""
    choices: tuple[Rows, ...] = ()
    """For each block, the rows that may choose a candidate for other blocks."""

    @classmethod
    def in_full(cls, folds: Folds, split: int) -> "TestSet":
        blocks = folds.folds[split].blocks
        periods = np.concatenate([folds.blocks[block].periods for block in blocks])
        return cls(
            folds.test_rows(split), periods, tuple(folds.choice_rows(split, block) for block in blocks)
        )


@dataclass(frozen=True, eq=False)
class Scorer:
    """A study's metrics. The first one selects."""

    table: Table
    names: tuple[str, ...]
    trader: Trader | None = None
    directions: tuple[float, ...] | None = None
    """Where classes are traded or ranked: see `class_directions`."""

    @cached_property
    def metrics(self) -> list[Metric]:
        return [metric_named(name, self.table.task) for name in self.names]

    def outcomes(self, index: np.ndarray, train: Rows | None = None) -> Outcomes:
        table, timeline = self.table, self.table.timeline
        return Outcomes(
            target=table.target[index],
            weight=table.scoring_weights(index),
            step=timeline.step[index],
            entity=np.zeros(len(index), np.int32) if timeline.entity is None else timeline.entity[index],
            scale=np.broadcast_to(self.scale(train) if train else 1.0, len(index)),
            trader=self.trader,
            directions=None if self.directions is None else np.array(self.directions),
        )

    def scale(self, train: Rows) -> float:
        return signal_scale(self.table, train.index(self.table.timeline)) if self.trader else 1.0

    def marks(self, test_set: TestSet, train: Rows, forecasts: np.ndarray) -> np.ndarray:
        """(candidates, marks): each metric; then the first one on each choice, and in each period."""
        timeline, first = self.table.timeline, self.metrics[0]
        index = test_set.rows.index(timeline)
        outcomes = self.outcomes(index, train)
        columns = [metric.score(outcomes, forecasts) for metric in self.metrics[1:]]
        for rows in test_set.choices:
            chosen = _positions(index, rows.index(timeline))
            empty = isinstance(chosen, np.ndarray) and not len(chosen)
            undefined = np.full(len(forecasts), np.nan)
            columns.append(undefined if empty else first.score(outcomes.take(chosen), forecasts[..., chosen]))
        if test_set.periods is None:
            return np.column_stack([first.score(outcomes, forecasts), *columns])
        starts = np.searchsorted(index, test_set.periods)
        with np.errstate(all="ignore"):
            if isinstance(first, SklearnScorer):
                score = first.score(outcomes, forecasts)
                local = np.full((len(forecasts), len(starts)), np.nan)
            else:
                score, influence = first.influence(outcomes, forecasts, starts)
                local = score[:, None] + influence / outcomes.shares(starts)
        return np.column_stack([score, *columns, local])

    def check(self, without_probabilities: Sequence[str]) -> None:
        """Refuses a metric that this table, or the models that are named, cannot be scored by."""
        from sklearn.metrics import get_scorer_names

        table, task = self.table, self.table.task
        known = [*get_scorer_names(), *_OWN]
        for name, metric in zip(self.names, self.metrics, strict=True):
            if name not in known:
                raise InputError(f"Unknown metric {name!r}. {suggest(name, known)}")
            if name == "net_sharpe" and self.trader is None:
                raise InputError("The metric net_sharpe needs a `trading` section.")
            if name == "rank_ic" and len(table.timeline.entities) < 2:
                raise InputError("The metric rank_ic ranks entities at each time, so it needs `data.entity`.")
            if name in _OWN:
                continue
            if bool(_FOR_VALUES.search(name)) != (task == "regression"):
                raise InputError(
                    f"The metric {name} does not fit {task}. Use one such as {DEFAULT_METRIC[task]}."
                )
            outcomes, forecast = self._probe()
            if isinstance(metric, SklearnScorer):
                try:
                    metric.call(outcomes, forecast)
                except (TypeError, ValueError) as error:
                    raise InputError(f"The metric {name} cannot score this {task} target: {error}") from None
            forecast[PROBABILITIES] = np.nan
            if without_probabilities and np.isnan(metric.score(outcomes, forecast[None])[0]):
                raise InputError(
                    f"The metric {name} needs probabilities, and the model {without_probabilities[0]} has no "
                    "predict_proba. Wrap it in CalibratedClassifierCV, or use a metric such as accuracy."
                )

    def _probe(self) -> tuple[Outcomes, np.ndarray]:
        """A few rows that span the target's range, with forecasts that are sometimes right."""
        table = self.table
        if table.classes is None:
            target = np.linspace(table.target.min(), table.target.max(), 4)
            forecast = target[None, [1, 1, 3, 2]]
        else:
            count = len(table.classes)
            target = np.tile(np.arange(count), 3)
            said = np.r_[target[count:], np.roll(target[:count], 1)]
            forecast = np.stack(
                [constant_forecast((np.eye(count)[label] + 1) / (count + 1)) for label in said], 1
            )
        ones = np.ones(len(target))
        weight = None if table.weight is None and not table.by_uniqueness else ones
        return Outcomes(target, weight, np.arange(len(target)), ones, ones), forecast


def metric_named(name: str, task: str) -> Metric:
    known = _OWN | regression.METRICS | classification.METRICS
    return (known | classification.BINARY_METRICS if task == "binary" else known).get(name) or SklearnScorer(
        name
    )


def _positions(index: np.ndarray, wanted: np.ndarray) -> np.ndarray | slice:
    """Where the rows `wanted` lie in `index`; a slice where they lie together, which saves a copy."""
    if len(wanted):
        first, last = np.searchsorted(index, wanted[[0, -1]])
        if last - first + 1 == len(wanted):
            return slice(first, last + 1)
    return np.searchsorted(index, wanted)
