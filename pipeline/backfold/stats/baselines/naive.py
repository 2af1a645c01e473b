"""The built-in baselines' forecasts. They are laid along a run's own paths, and scored as a model's are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes
from backfold.splits.folds import Folds
from backfold.stats.baselines.past_labels import PastLabels
from backfold.stats.baselines.seasons import phases
from backfold.stats.paths import Paths
from backfold.study.baselines import Baseline
from backfold.study.spans import Span

LEAST_HINDSIGHT_ROWS = 20
POSITIONS = {"always_long": 1, "always_short": -1}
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
        return len(self.folds.paths) if "split" in self.keys else 1

    @property
    def index(self) -> np.ndarray:
        return self.model.index

    def by_row(self, path: int, per_split: np.ndarray) -> np.ndarray:
        return self.model.by_row(path, per_split)

    def outcomes(self, path: int) -> Outcomes:
        return self.model.outcomes(path)

    def forecast(self, path: int) -> np.ndarray:
        return self._as_forecast(self.values(self.model, path))

    def _as_forecast(self, values: np.ndarray) -> np.ndarray:
        if self.scorer.table.classes is None:
            return values
        return np.vstack([values.argmax(axis=0), values[-1], values])

    def hindsight_score(self, metric: Metric) -> float:
        """The score of each entity's mean or median over these very rows, whichever is better.

        A model that knows only the entities' levels beats their training means by those means' sampling
        error, but it does not beat this. An entity with few rows keeps the first path's forecast.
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
        rows = np.bincount(entity, weight > 0)
        if classes is not None:
            # Hindsight is worth far too much on a rare class, so the commonest class's rows do not count.
            rows = 2 * (rows - np.max([np.bincount(entity, one & (weight > 0)) for one in labels], axis=0))
        long = (rows >= LEAST_HINDSIGHT_ROWS)[entity]
        forecasts = np.stack([self._as_forecast(np.where(long, level[:, entity], own)) for level in levels])
        return float(np.nan_to_num(metric.score(outcomes, forecasts), nan=-np.inf).max())

    def keyed_table(self) -> pd.DataFrame:
        """Each forecast once, with the `keys` by which it joins the rows of a prediction table."""
        table, parts = self.scorer.table, []
        for path in range(len(self)):
            columns = {}
            kept: np.ndarray | slice = slice(None)
            if "split" in self.keys:
                columns["split"] = self.by_row(path, np.arange(len(self.folds)))
            if "row" in self.keys:
                columns["row"] = table.row[self.index]
            else:
                entity = self.outcomes(0).entity * ("entity" in self.keys)
                cells = columns["split"] * (entity.max() + 1) + entity
                kept = np.flatnonzero(~pd.Index(cells).duplicated())
                columns["split"] = columns["split"][kept]
                if "entity" in self.keys:
                    columns["entity"] = pd.Index(table.timeline.entities).take(entity[kept])
            parts.append(pd.DataFrame(columns | self.forecast_columns(self.forecast(path)[:, kept])))
        joined = pd.concat(parts, ignore_index=True)
        return joined if "row" in self.keys else joined.drop_duplicates(list(self.keys), ignore_index=True)


@dataclass(frozen=True, eq=False)
class NaiveForecasts:
    """Those of one table. What does not depend on the splits is made once."""

    past: PastLabels
    _sources: dict[Span | None, np.ndarray] = field(default_factory=dict)
    _averages: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    _learned: dict[tuple[Folds, Baseline, bool], np.ndarray] = field(default_factory=dict)

    @property
    def table(self) -> Table:
        return self.past.table

    def paths(self, baseline: Baseline, like: Paths, metric: Metric) -> NaivePaths:
        """On the rows of `like` that the baseline can forecast. A trader holds nothing on the others."""
        # A score of probabilities would condemn a share of 0 or 1, however good the baseline.
        smooth = metric.baseline == "training_level" and self.table.task in metric.needs_probabilities
        only = None
        keys: tuple[str, ...] = ("split", "row") if smooth else ("row",)
        if baseline.name in POSITIONS:
            values, keys = self._constant_position(POSITIONS[baseline.name], like.scorer.directions), ()
        elif baseline.name == "entity_mean":
            values, keys = (
                self._by_group(baseline, like.folds, smooth, self.table.timeline.entity),
                ("split", "entity"),
            )
        else:
            values = self._from_past_labels(baseline, like.folds, smooth)
            if metric.needs_trading:
                values = self._flat_without_labels(values)
            elif not self._has_label[like.index].all():
                only = self._has_label
        model = like if only is None else like.restricted(only)
        return NaivePaths(
            like.folds,
            like.scorer,
            like.picks,
            {},
            only=model.only,
            learns="split" in keys,
            model=model,
            values=values,
            keys=keys,
        )

    def seasonal_share(self, season: Span) -> float:
        """The share of the rows that lie a season or more after an earlier time step."""
        repeated = pd.Index(phases(self.table.timeline, season)).duplicated()
        return float(repeated[self.table.timeline.step].mean())

    @cached_property
    def _has_label(self) -> np.ndarray:
        return self.past.within_entity.latest >= 0

    @cached_property
    def _labels(self) -> np.ndarray:
        """(rows, 1), or an indicator of each class."""
        table = self.table
        return table.target[:, None] if table.classes is None else np.eye(len(table.classes))[table.target]

    def _source(self, season: Span | None) -> np.ndarray:
        """The row whose label each row repeats. Until a season has passed, that is the last value's."""
        if season not in self._sources:
            if season is None:
                rows = self.past.within_entity.rows()
            else:
                rows = self.past.within_phase(phases(self.table.timeline, season)).rows()
                rows = np.where(rows < 0, self._source(None), rows)
            self._sources[season] = rows
        return self._sources[season]

    def _from_past_labels(self, baseline: Baseline, folds: Folds, smooth: bool) -> Values:
        if baseline.window is None:
            source = self._source(baseline.season)
            if smooth:
                repeated = np.where(source < 0, self._labels.shape[1], self.table.target[source])
                return self._by_group(baseline, folds, smooth, repeated)
            return lambda paths, _: self._labels[source[paths.index]].T
        if baseline.window not in self._averages:
            self._averages[baseline.window] = self.past.within_entity.recent(self._labels, baseline.window)
        means, counts = self._averages[baseline.window]
        if not smooth:
            return lambda paths, _: means[:, paths.index]
        shares = self._by_group(Baseline("constant"), folds, False, np.zeros(len(self.table), np.intp))
        return lambda paths, path: (
            (means[:, paths.index] * counts[paths.index] + shares(paths, path)) / (counts[paths.index] + 1)
        )

    def _by_group(self, baseline: Baseline, folds: Folds, smooth: bool, group: np.ndarray | None) -> Values:
        """The mean label of the training rows in the row's group, or of them all where it has none."""
        assert group is not None
        if (key := (folds, baseline, smooth)) not in self._learned:
            self._learned[key] = np.stack(
                [self._means(fold.train.index(folds.timeline), group, smooth) for fold in folds.folds], axis=1
            )
        means = self._learned[key]
        return lambda paths, path: means[:, paths.by_row(path, np.arange(len(folds))), group[paths.index]]

    def _means(self, train: np.ndarray, group: np.ndarray, smooth: bool) -> np.ndarray:
        """(values, groups). With `smooth`, each group has one more row of the overall class shares."""
        table, own, groups = self.table, group[train].astype(np.intp), int(group.max()) + 1
        weight, target = table.training_weights(train), table.target[train]
        weight = None if weight is None or not weight.any() else weight / weight.mean()
        if table.classes is None:
            totals = np.bincount(own, target if weight is None else target * weight, groups)[None]
            sizes = np.bincount(own, weight, groups)
        else:
            totals = np.bincount(target * groups + own, weight, len(table.classes) * groups).reshape(
                -1, groups
            )
            sizes = totals.sum(axis=0)
        added = smooth | (sizes == 0)
        return (totals + added * totals.sum(axis=1, keepdims=True) / sizes.sum()) / (sizes + added)

    def _flat_without_labels(self, values: Values) -> Values:
        no_view = 0 if self.table.classes is None else 1 / len(self.table.classes)
        return lambda paths, path: np.where(self._has_label[paths.index], values(paths, path), no_view)

    def _constant_position(self, side: int, directions: tuple[float, ...] | None) -> Values:
        """A full signal, which the study's own rules then trade."""
        if directions is None:
            return lambda paths, path: side * paths.outcomes(path).scale[None]
        sure = np.eye(len(directions))[np.argmax(side * np.array(directions))]
        return lambda paths, _: np.repeat(sure[:, None], len(paths.index), axis=1)
