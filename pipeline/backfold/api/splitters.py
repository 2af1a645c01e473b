"""Every scheme as a scikit-learn `cv=` object."""

from collections.abc import Iterable, Iterator
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from backfold.api.keywords import ExpandingKeys, Length, RollingKeys, SplitKeys, show_keywords
from backfold.data.intervals import timeline_of
from backfold.errors import InputError
from backfold.fitting.predicting import forecast_with
from backfold.fitting.sample import Sample
from backfold.fitting.training import clone_and_fit
from backfold.splits.cutting import cut
from backfold.splits.folds import Folds
from backfold.splits.roles import role_table
from backfold.splits.schemes import SCHEMES
from backfold.splits.sealed import seal_start
from backfold.stats.paths import prediction_columns
from backfold.study.candidates import set_up
from backfold.study.scheme import Moment, Scheme, VariedWindow
from backfold.study.spans import Span

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

__all__ = [
    "CPCV",
    "Blocked",
    "ByEntity",
    "Expanding",
    "Holdout",
    "Landmark",
    "PurgedKFold",
    "Rolling",
    "SlidingLandmark",
]

SHARED_KEYS = ("time", "horizon", "label_end", "entity", "seed")
"""What a splitter, its `inner` and the call of `backtest` must agree on."""


def agreed(key: str, first: Any, second: Any, sources: str) -> Any:
    """The value of a key that may be given in two places. None is not given."""
    if first is None or second is None:
        return second if first is None else first
    if key == "horizon":
        same = Span.parse(first) == Span.parse(second)
    elif np.ndim(first) and np.ndim(second):
        same = same_values(first, second)
    else:
        same = np.array_equal(first, second)
    if not same:
        shown = "" if np.ndim(first) or np.ndim(second) else f" ({first} and {second})"
        raise InputError(f"`{key}` differs between {sources}{shown}. Give it once.")
    return first


def same_values(first: Any, second: Any) -> bool:
    return pd.Index(first).equals(pd.Index(second))


class Splitter:
    """The keys of the study's `split` section, and for use as `cv=` the rows' times.

    Other Parameters
    ----------------
    horizon : span
        How far past its row's time a label looks. To split, this or `label_end` is needed.
    time, label_end, entity : str or array of shape (n_rows,)
        A column or index name of X, or one value per row. Without `time`, it is X's DatetimeIndex, or else
        each row is a time step. For `backtest`, give these, `horizon` and `seed` here or in the call.
        A compound `entity` is a list of names, or a DataFrame of its parts.
    purge, embargo : span, default=0
        A gap on both sides of each test block, for features that look back; and a further gap on top of it.
    unseen : int, str or list
        Entities to test on and never train on: a count, a share such as "25%", or their names.
    sealed : span
        A final period that no split touches.
    inner : splitter
        The scheme that the nested check tunes with.
    seed : int, default=0
        Draws the `unseen` entities, and CPCV's subset of splits.

    A span is a number of time steps (5), a duration ("3mo") or a share of the timeline ("1%").
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        shared = cleandoc(Splitter.__doc__ or "").partition("\n\n")[2]
        cls.__doc__ = cls.__doc__ and f"{cleandoc(cls.__doc__)}\n\n{shared}"

    def __init__(self, **keys: Any) -> None:
        shared, inner = {key: keys.pop(key, None) for key in SHARED_KEYS}, keys.pop("inner", None)
        given = {key: value for key, value in keys.items() if value is not None}
        kind = VariedWindow if isinstance(self, Rolling) and "train" not in given else Scheme
        self.scheme: Scheme = kind.checked(
            {"scheme": self.name, **given} | ({"inner": inner.scheme} if inner else {})
        )
        self.time, self.horizon, self.label_end, self.entity, self.seed = (
            agreed(key, value, getattr(inner, key, None), "the splitter and its `inner`")
            for key, value in shared.items()
        )

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each split's training and test positions in X, in time order. `groups` may give the entities."""
        folds, order = self._cut(X, y, groups)
        for split, fold in enumerate(folds.folds):
            yield order[fold.train.index(folds.timeline)], order[folds.test_rows(split).index(folds.timeline)]

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits. X is needed only where they depend on the rows' times."""
        return SCHEMES[self.scheme.scheme].count(self.scheme, self.seed or 0) or len(self.folds(X, y, groups))

    def folds(self, X: Any = None, y: Any = None, groups: Any = None) -> Folds:
        """The folds to inspect, with `split_table()`, `group_table()` and `path_table()`."""
        return self._cut(X, y, groups)[0]

    def plot(self, X: Any = None, y: Any = None, groups: Any = None) -> "Figure":
        """The split map, as a Plotly figure: each row's role in each split, and each block's path."""
        from backfold.report.charts.split_map import split_map

        if self.scheme.by_entity:
            raise InputError("The split map is drawn over time, which ByEntity does not cut. Use `split`.")
        folds = self.folds(X, y, groups)
        return split_map(role_table(folds), len(folds)).to_plotly()

    def _cut(self, X: Any, y: Any, groups: Any) -> tuple[Folds, np.ndarray]:
        entity = groups if self.entity is None else self.entity
        # Nothing is purged between entities, so their labels' ends need not be given.
        horizon = (
            0 if self.scheme.by_entity and self.horizon is None and self.label_end is None else self.horizon
        )
        timeline, order = timeline_of(X, y, self.time, horizon, self.label_end, entity)
        if self.scheme.sealed:
            timeline, known = timeline.before(seal_start(timeline, self.scheme.sealed))
            order = order[known]
        return cut(self.scheme, timeline, self.seed or 0), order

    def __repr__(self) -> str:
        shown = {key: value for key, value in self.scheme if key in self.scheme.model_fields_set}
        shown |= {} if self.horizon is None else {"horizon": self.horizon}
        keys = ", ".join(f"{key}={value}" for key, value in shown.items() if key != "scheme")
        return f"{type(self).__name__}({keys})"


class CPCV(Splitter):
    """Combinatorial purged cross-validation: every choice of `test_groups` among `groups`.

    Parameters
    ----------
    groups, test_groups : int
        The groups that the timeline is cut into, and how many of them each split tests.
    paths : int
        Run only a seeded subset of the splits, which makes this many whole paths.

    Examples
    --------
    >>> train, test = next(CPCV(4, 2, horizon=1, embargo=1).split(np.zeros(12)))
    >>> train.tolist(), test.tolist()
    ([8, 9, 10, 11], [0, 1, 2, 3, 4, 5])
    """

    name = "cpcv"

    @show_keywords()
    def __init__(
        self, groups: int = 6, test_groups: int = 2, *, paths: int | None = None, **keys: Unpack[SplitKeys]
    ) -> None:
        super().__init__(groups=groups, test_groups=test_groups, paths=paths, **keys)


class PurgedKFold(Splitter):
    """`splits` contiguous folds, each trained on both sides."""

    name = "purged_kfold"

    @show_keywords()
    def __init__(self, splits: int = 5, **keys: Unpack[SplitKeys]) -> None:
        super().__init__(splits=splits, **keys)


class Holdout(Splitter):
    """One cut: trains on the first span, `train`, and tests the rest."""

    name = "holdout"

    @show_keywords()
    def __init__(self, train: Length = "80%", **keys: Unpack[SplitKeys]) -> None:
        super().__init__(train=train, **keys)


class Expanding(Splitter):
    """Trains on all history before each test window.

    Parameters
    ----------
    splits : int
        The number of test windows. Default: as many as fit, or 5 without `test` and `step`.
    train, test, step : span
        The first training window, each test window, and from one test's start to the next (default: `test`).
    anchor : time
        Windows count from this time, so that appended rows leave earlier folds as they were.
    """

    name = "expanding"

    @show_keywords()
    def __init__(self, splits: int | None = None, **keys: Unpack[ExpandingKeys]) -> None:
        super().__init__(splits=splits, **keys)


class Rolling(Splitter):
    """Trains on the span `train` before each test window, which lies as it does in `Expanding`.

    For `backtest`, `train` may be left to the key `split.train` of a grid.
    """

    name = "rolling"

    @show_keywords()
    def __init__(
        self, train: Length | None = None, test: Length | None = None, **keys: Unpack[RollingKeys]
    ) -> None:
        super().__init__(train=train, test=test, **keys)


class Blocked(Rolling):
    """Rolling, with a required `embargo` between training and test."""

    name = "blocked"


class Landmark(Splitter):
    """Expanding, on the history since the time `start`. It takes the same windows."""

    name = "landmark"

    @show_keywords()
    def __init__(self, start: Moment, splits: int | None = None, **keys: Unpack[ExpandingKeys]) -> None:
        super().__init__(start=start, splits=splits, **keys)


class SlidingLandmark(Splitter):
    """Split i trains from the time `landmarks[i]` up to the next, and tests the span `test` after that."""

    name = "sliding_landmark"

    @show_keywords()
    def __init__(self, landmarks: Iterable[Moment], test: Length, **keys: Unpack[SplitKeys]) -> None:
        super().__init__(landmarks=pd.Index(landmarks).tolist(), test=test, **keys)


class ByEntity(Splitter):
    """Holds out whole entities in turn, in `splits` seeded groups, for fleets whose clocks are unrelated.

    It needs no `horizon` to split, and takes no `purge`, `embargo`, `unseen` or `sealed`.

    Examples
    --------
    >>> [test.tolist() for _, test in ByEntity(2).split(np.zeros(4), groups=[7, 8, 7, 8])]
    [[0, 2], [1, 3]]
    """

    name = "by_entity"

    @show_keywords()
    def __init__(self, splits: int = 5, **keys: Unpack[SplitKeys]) -> None:
        super().__init__(splits=splits, **keys)


def out_of_fold_predict(estimator: Any, X: Any, y: Any, cv: Splitter, groups: Any = None) -> pd.DataFrame:
    """Out-of-sample predictions under any scheme: `row`, `time`, `path`, `split` and `prediction`.

    Rows that no split tests are absent; under CPCV each row comes once for each path.
    As in a study, an estimator without a seed takes the splitter's.
    """
    if not isinstance(cv, Splitter):
        raise InputError("`cv` must be one of backfold's splitters, such as Expanding(5, horizon=1).")
    folds, order = cv._cut(X, y, groups)
    timeline, target, parts = folds.timeline, np.asarray(y)[order], []
    estimator = set_up(estimator, cv.seed or 0)
    classes = np.unique(target) if is_classifier(estimator) else None
    for split, fold in enumerate(folds.folds):
        train = fold.train.index(timeline)
        sample = Sample(_safe_indexing(X, order[train]), target[train], None, timeline.take(train), cv.scheme)
        model = clone_and_fit(estimator, sample)
        for path, block in np.argwhere(folds.paths == split):
            test = folds.blocks[block].rows.index(timeline)
            forecast = forecast_with(model, _safe_indexing(X, order[test]), classes, timeline.take(test))
            times = timeline.clock.times(timeline.time[test])
            keys = {"row": order[test], "time": times, "path": path, "split": split}
            parts.append(pd.DataFrame(keys | prediction_columns(forecast, classes)))
    return pd.concat(parts).sort_values(["path", "time"], kind="stable", ignore_index=True)
