"""Every scheme as a scikit-learn `cv=` object."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing

from backfold.data.intervals import timeline_of
from backfold.errors import InputError
from backfold.fitting.predicting import forecast_with
from backfold.fitting.sample import Sample
from backfold.fitting.training import fit_model
from backfold.splits.combinations import tested_groups
from backfold.splits.cutting import cut
from backfold.splits.folds import Folds
from backfold.splits.roles import role_table
from backfold.splits.sealed import seal_start
from backfold.stats.paths import prediction_columns
from backfold.study.scheme import Scheme
from backfold.study.spans import Span

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

SHARED_KEYS = ("time", "horizon", "label_end", "entity", "seed")
"""What a splitter, its `inner` and the call of `backtest` must agree on."""


def agreed(key: str, first: Any, second: Any, givers: str) -> Any:
    """The value of a key that may be given in two places. None is not given."""
    if first is None or second is None:
        return second if first is None else first
    if key == "horizon":
        same = Span.parse(first) == Span.parse(second)
    else:
        same = (
            same_values(first, second)
            if np.ndim(first) and np.ndim(second)
            else np.array_equal(first, second)
        )
    if not same:
        shown = "" if np.ndim(first) or np.ndim(second) else f" ({first} and {second})"
        raise InputError(f"`{key}` differs between {givers}{shown}. Give it once.")
    return first


def same_values(first: Any, second: Any) -> bool:
    return pd.Index(first).equals(pd.Index(second))


class Splitter:
    """The keys of the study's `split` section, and for use as `cv=` the rows' times.

    `time`, `label_end` and `entity` are each a column or index name of X, or one value per row.
    Without `time`, it is X's DatetimeIndex, or else each row is a time step, in order. One of `horizon`
    and `label_end` is needed to split. For `backtest`, give each here or in the call.
    """

    name: ClassVar[str]

    def __init__(
        self,
        *,
        horizon: Any = None,
        time: Any = None,
        label_end: Any = None,
        entity: Any = None,
        inner: "Splitter | None" = None,
        seed: int | None = None,
        **keys: Any,
    ) -> None:
        given = {key: value for key, value in keys.items() if value is not None}
        self.scheme: Scheme = Scheme.checked(
            {"scheme": self.name, **given} | ({"inner": inner.scheme} if inner else {})
        )
        self.time, self.horizon, self.label_end, self.entity, self.seed = (
            agreed(key, value, getattr(inner, key, None), "the splitter and its `inner`")
            for key, value in zip(SHARED_KEYS, (time, horizon, label_end, entity, seed), strict=True)
        )

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each split's training and test positions in X, in time order. `groups` may give the entities."""
        folds, order = self._cut(X, y, groups)
        for split, fold in enumerate(folds.folds):
            yield order[fold.train.index(folds.timeline)], order[folds.test_rows(split).index(folds.timeline)]

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        scheme = self.scheme
        if scheme.scheme == "cpcv":
            return len(tested_groups(scheme.groups, scheme.test_groups, scheme.paths, self.seed or 0))
        known = {"holdout": 1, "purged_kfold": 5, "sliding_landmark": len(scheme.landmarks or ()) - 1}
        if count := scheme.splits or known.get(scheme.scheme) or 5 * (not (scheme.test or scheme.step)):
            return count
        return len(self.folds(X, y, groups))

    def folds(self, X: Any = None, y: Any = None, groups: Any = None) -> Folds:
        """The folds to inspect, with `split_table()`, `group_table()` and `path_table()`."""
        return self._cut(X, y, groups)[0]

    def plot(self, X: Any = None, y: Any = None, groups: Any = None) -> "Figure":
        """The split map, as a Plotly figure: each row's role in each split, and each block's path."""
        from backfold.report.charts.split_map import split_map

        folds = self.folds(X, y, groups)
        return split_map(role_table(folds), len(folds)).to_plotly()

    def _cut(self, X: Any, y: Any, groups: Any) -> tuple[Folds, np.ndarray]:
        entity = groups if self.entity is None else self.entity
        timeline, order = timeline_of(X, y, self.time, self.horizon, self.label_end, entity)
        if self.scheme.sealed:
            known = np.flatnonzero(timeline.end < seal_start(timeline, self.scheme.sealed))
            timeline, order = timeline.take(known), order[known]
        return cut(self.scheme, timeline, self.seed or 0), order

    def __repr__(self) -> str:
        shown = {
            key: getattr(self.scheme, key)
            for key in Scheme.model_fields
            if key in self.scheme.model_fields_set
        }
        shown |= {} if self.horizon is None else {"horizon": self.horizon}
        keys = ", ".join(f"{key}={value}" for key, value in shown.items() if key != "scheme")
        return f"{type(self).__name__}({keys})"


class CPCV(Splitter):
    """Combinatorial purged cross-validation: every choice of `test_groups` among `groups`.

    >>> train, test = next(CPCV(4, 2, horizon=1, embargo=1).split(np.zeros(12)))
    >>> train.tolist(), test.tolist()
    ([8, 9, 10, 11], [0, 1, 2, 3, 4, 5])
    """

    name = "cpcv"

    def __init__(self, groups: int = 6, test_groups: int = 2, **keys: Any) -> None:
        super().__init__(groups=groups, test_groups=test_groups, **keys)


class PurgedKFold(Splitter):
    """Contiguous folds, trained on both sides."""

    name = "purged_kfold"

    def __init__(self, splits: int = 5, **keys: Any) -> None:
        super().__init__(splits=splits, **keys)


class Holdout(Splitter):
    """One cut."""

    name = "holdout"

    def __init__(self, train: Any = "80%", **keys: Any) -> None:
        super().__init__(train=train, **keys)


class Expanding(Splitter):
    """All history before each test window."""

    name = "expanding"

    def __init__(self, splits: int | None = None, **keys: Any) -> None:
        super().__init__(splits=splits, **keys)


class Rolling(Splitter):
    """A fixed-length window before each test window."""

    name = "rolling"

    def __init__(self, train: Any, test: Any = None, **keys: Any) -> None:
        super().__init__(train=train, test=test, **keys)


class Blocked(Rolling):
    """Rolling, with a required `embargo` at the seam."""

    name = "blocked"


class Landmark(Splitter):
    """History since a fixed time."""

    name = "landmark"

    def __init__(self, start: Any, splits: int | None = None, **keys: Any) -> None:
        super().__init__(start=start, splits=splits, **keys)


class SlidingLandmark(Splitter):
    """Fold i trains from landmark i up to landmark i + 1, and tests the `test` after it."""

    name = "sliding_landmark"

    def __init__(self, landmarks: Sequence[Any], test: Any, **keys: Any) -> None:
        super().__init__(landmarks=pd.Index(landmarks).tolist(), test=test, **keys)


def out_of_fold_predict(estimator: Any, X: Any, y: Any, cv: Splitter, groups: Any = None) -> pd.DataFrame:
    """Out-of-sample predictions under any scheme: `row`, `time`, `path`, `split` and `prediction`.

    Rows that no split tests are absent; under CPCV each row comes once for each path.
    """
    if not isinstance(cv, Splitter):
        raise InputError("`cv` must be one of backfold's splitters, such as Expanding(5, horizon=1).")
    folds, order = cv._cut(X, y, groups)
    timeline, target, parts = folds.timeline, np.asarray(y)[order], []
    classes = np.unique(target) if is_classifier(estimator) else None
    for split, fold in enumerate(folds.folds):
        train = fold.train.index(timeline)
        sample = Sample(_safe_indexing(X, order[train]), target[train], None, timeline.take(train), cv.scheme)
        model = fit_model(clone(estimator), sample)
        for path, block in np.argwhere(folds.paths == split):
            test = folds.blocks[block].rows.index(timeline)
            forecast = forecast_with(model, _safe_indexing(X, order[test]), classes)
            place = {
                "row": order[test],
                "time": timeline.clock.times(timeline.time[test]),
                "path": path,
                "split": split,
            }
            parts.append(pd.DataFrame(place | prediction_columns(forecast, classes)))
    return pd.concat(parts).sort_values(["path", "time"], kind="stable", ignore_index=True)
