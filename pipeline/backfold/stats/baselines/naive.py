"""The built-in baselines' forecasts."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from backfold.data.arrays import narrow
from backfold.data.spilling import SpilledArrays
from backfold.data.table import Table
from backfold.io.memory import make_room
from backfold.metrics.metric import Metric
from backfold.splits.folds import Folds
from backfold.stats.baselines.naive_paths import NaivePaths, Values
from backfold.stats.baselines.past_labels import PastLabels
from backfold.stats.baselines.seasons import phases
from backfold.stats.paths import Paths
from backfold.study.baselines import Baseline
from backfold.study.spans import Span

POSITIONS = {"always_long": 1, "always_short": -1, "every_bet": 1}


@dataclass(frozen=True, eq=False)
class NaiveForecasts:
    """Those of one table. What does not depend on the splits is made once."""

    past: PastLabels
    _arrays: SpilledArrays[Hashable] = field(default_factory=SpilledArrays)
    _covered: dict[Span | None, np.ndarray] = field(default_factory=dict)
    _learned: dict[tuple[Folds, Baseline, bool], np.ndarray] = field(default_factory=dict)

    @property
    def table(self) -> Table:
        return self.past.table

    def paths(self, baseline: Baseline, like: Paths, metric: Metric) -> NaivePaths:
        """On the rows of `like` that the baseline can forecast. A trader holds nothing on the others."""
        make_room(len(self.table))
        # A score of probabilities would condemn a share of 0 or 1, however good the baseline.
        rewards_level = metric.baseline == "training_level" or metric.searches_constant
        smooth = rewards_level and self.table.task in metric.needs_probabilities
        like, only = like.scored_by(metric), None
        keys: tuple[str, ...] = ("split", "row") if smooth or metric.scaled else ("row",)
        if baseline.name in POSITIONS:
            values, keys = self._constant_position(POSITIONS[baseline.name], like.scorer.directions), ()
        elif baseline.name == "entity_mean":
            values = self._by_group(baseline, like.folds, smooth, self.table.timeline.entity)
            keys = ("split", "entity")
        else:
            values = self._from_past_labels(baseline, like.folds, smooth)
            if metric.needs_trading:
                values = self._flat_without_labels(values, self._has_label(baseline.season))
            else:
                only = self._has_label(baseline.season)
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
            traders=like.traders,
        )

    def seasonal_share(self, season: Span) -> float:
        """The share of the rows that lie a season or more after an earlier time step."""
        timeline, codes = self.table.timeline, self._phases(season)
        step = timeline.step if timeline.labelled is None else timeline.step[timeline.labelled]
        first = np.full(codes.max() + 1, len(codes))
        np.minimum.at(first, codes, steps := np.arange(len(codes)))
        return float((first[codes] < steps)[step].mean())

    def _phases(self, season: Span) -> np.ndarray:
        return self._arrays.keep(("phases", season), lambda: narrow(phases(self.table.timeline, season)))

    def _has_label(self, season: Span | None) -> np.ndarray:
        if season not in self._covered:
            self._covered[season] = self._source(season) >= 0
        return self._covered[season]

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        """(1, rows), or an indicator of each class."""
        target, classes = self.table.target.take(rows), self.table.classes
        return target[None] if classes is None else np.eye(len(classes)).take(target, axis=1)

    def _source(self, season: Span | None) -> np.ndarray:
        """The row whose label each row repeats, or -1."""
        past = self.past
        return self._arrays.keep(
            ("source", season),
            lambda: (past.within_phase(self._phases(season)) if season else past.within_entity).rows(),
        )

    def _average(self, window: int) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the mean of the last labels, and their number."""
        if ("counts", window) not in self._arrays:
            ended = self.past.within_entity
            self._arrays["means", window], self._arrays["counts", window] = ended.recent(
                self._labels(ended.order), window
            )
        return self._arrays["means", window], self._arrays["counts", window]

    def _from_past_labels(self, baseline: Baseline, folds: Folds, smooth: bool) -> Values:
        season, window, table = baseline.season, baseline.window, self.table
        if window is None:
            if smooth and table.classes is not None:
                source, none = self._source(season), len(table.classes)
                repeated = np.where(source < 0, none, table.target[source]).astype(np.min_scalar_type(none))
                return self._by_group(baseline, folds, smooth, repeated)
            return lambda paths, _: self._labels(self._source(season).take(paths.index))
        if not smooth:
            return lambda paths, _: self._average(window)[0].take(paths.index, axis=1)
        shares = self._by_group(Baseline("constant"), folds, False, np.zeros(len(table), np.uint8))

        def smoothed(paths: Paths, path: int) -> np.ndarray:
            means, counts = (whole.take(paths.index, axis=-1) for whole in self._average(window))
            means *= counts
            means += shares(paths, path)
            return np.divide(means, counts + 1, out=means)

        return smoothed

    def _by_group(self, baseline: Baseline, folds: Folds, smooth: bool, group: np.ndarray | None) -> Values:
        """The mean label of the training rows in the row's group, or of them all where it has none."""
        assert group is not None
        if (key := (folds, baseline, smooth)) not in self._learned:
            groups = int(group.max()) + 1
            trains = (fold.train.selector(folds.timeline) for fold in folds.folds)
            self._learned[key] = np.stack([self._means(one, group, groups, smooth) for one in trains], axis=1)
        means = self._learned[key]
        offsets, flat = np.arange(len(folds)) * means.shape[2], means.reshape(len(means), -1)
        return lambda paths, path: flat.take(paths.by_row(path, offsets) + group[paths.index], axis=1)

    def _means(self, train: np.ndarray | slice, group: np.ndarray, groups: int, smooth: bool) -> np.ndarray:
        """(values, groups). With `smooth`, each group has one more row of the overall class shares."""
        table, own = self.table, group[train].astype(np.intp)
        weight, target = table.training_weights(train), table.target[train]
        weight = None if weight is None or not weight.any() else weight / weight.mean()
        if table.classes is None and groups == 1:
            return np.full((1, 1), np.average(target, weights=weight))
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

    def _flat_without_labels(self, values: Values, has_label: np.ndarray) -> Values:
        no_view = 0 if self.table.classes is None else 1 / len(self.table.classes)
        return lambda paths, path: np.where(has_label[paths.index], values(paths, path), no_view)

    def _constant_position(self, side: int, directions: tuple[float, ...] | None) -> Values:
        """A full signal, which the study's own rules then trade."""
        if directions is None:
            return lambda paths, path: side * paths.outcomes(path).scale[None]
        sure = np.eye(len(directions))[np.argmax(side * np.array(directions))]
        return lambda paths, _: np.repeat(sure[:, None], len(paths.index), axis=1)
