"""A built-in baseline's forecasts, laid along a model's paths so that the same code scores both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes
from backfold.stats.paths import Paths
from backfold.stats.scoreboard import defined_mean

LEAST_HINDSIGHT_ROWS = 20
Values = Callable[[Paths, int], np.ndarray]
"""A path's predicted values (1, rows), or class shares (classes, rows)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class NaivePaths(Paths):
    """Another's rows, with forecasts that need no fit."""

    model: Paths
    """The model's paths, on the rows that these have."""
    values: Values
    keys: tuple[str, ...]
    """The columns of a prediction table that decide a forecast."""

    def __len__(self) -> int:
        return len(self.folds.paths) if "split" in self.keys or self._rules_differ else 1

    @cached_property
    def _rules_differ(self) -> bool:
        """Whether the model's paths, and so these, are traded by different rules."""
        return len({tuple(self.traders_along(path)) for path in range(len(self.folds.paths))}) > 1

    def restricted(self, only: np.ndarray) -> "NaivePaths":
        model = self.model.restricted(only)
        return self if model is self.model else replace(self, model=model, only=model.only)

    def outcomes(self, path: int) -> Outcomes:
        return self.model.outcomes(path)

    def forecast(self, path: int) -> np.ndarray:
        return self._as_forecast(self.values(self.model, path))

    def _as_forecast(self, values: np.ndarray) -> np.ndarray:
        if self.scorer.table.classes is None:
            return values
        return np.vstack([values.argmax(axis=0), values[-1], values])

    def hindsight_score(self, metric: Metric, constant: np.ndarray | None) -> float:
        """The score of each entity's mean or median over these very rows, whichever is better.

        A model that knows only the entities' levels beats their training means by those means' sampling
        error, but it does not beat this. An entity with few rows keeps the first path's forecast.
        For a metric whose best `constant` had to be found, each entity's own like quantile is tried too.
        """
        outcomes, classes = self.outcomes(0), self.scorer.table.classes
        entity, target, own = outcomes.entity, outcomes.target, self.values(self.model, 0)
        weight = np.ones(len(target)) if outcomes.weight is None else outcomes.weight
        labels = [target] if classes is None else target == np.arange(len(classes))[:, None]
        sizes = np.bincount(entity, weight)
        levels = [np.array([np.bincount(entity, weight * one) for one in labels]) / np.where(sizes, sizes, 1)]
        if classes is None:
            levels.append(
                pd.Series(target).groupby(entity).median().reindex(range(len(sizes))).to_numpy()[None]
            )
        if classes is None and metric.searches_constant and constant is not None:
            share = metric.quantile or np.average(
                target <= constant[0, 0], weights=weight if weight.any() else None
            )
            levels.append(_quantiles(target, weight, entity, share)[None])
        rows = np.bincount(entity, weight > 0)
        if classes is not None:
            # Hindsight is worth far too much on a rare class, so the commonest class's rows do not count.
            rows = 2 * (rows - np.max([np.bincount(entity, one & (weight > 0)) for one in labels], axis=0))
        long = (rows >= LEAST_HINDSIGHT_ROWS)[entity]
        forecasts = np.stack([self._as_forecast(np.where(long, level[:, entity], own)) for level in levels])
        each = map(self.outcomes, range(len(self))) if metric.scaled else [outcomes]
        scores = defined_mean(np.array([metric.score(one, forecasts) for one in each]), axis=0)
        return float(np.nan_to_num(scores, nan=-np.inf).max())

    def first_of_each_entity(self) -> "NaivePaths":
        """In each block, since a path's split changes only from one block to the next."""
        timeline = self.folds.timeline
        assert timeline.entity is not None
        first = np.zeros(len(timeline), bool)
        for block in self.blocks:
            index = self.folds.blocks[block].rows.index(timeline)
            first[index[~pd.Index(timeline.entity[index]).duplicated()]] = True
        return self.restricted(first)


def _quantiles(target: np.ndarray, weight: np.ndarray, entity: np.ndarray, share: float) -> np.ndarray:
    """Each entity's least value at or below which that share of its weight lies."""
    order = np.lexsort((target, entity))
    running = pd.Series(weight[order]).groupby(entity[order]).cumsum().to_numpy()
    reached = order[running >= share * (1 - 1e-9) * np.bincount(entity, weight)[entity[order]]]
    found = np.full(entity.max() + 1, np.inf)
    np.minimum.at(found, entity[reached], target[reached])
    return found
