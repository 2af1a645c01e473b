"""Every scheme as a scikit-learn `cv=` object."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from backfold.api.base_splitter import Splitter
from backfold.api.keywords import ExpandingKeys, Length, RollingKeys, SplitKeys, show_keywords
from backfold.errors import InputError
from backfold.fitting.predicting import forecast_with
from backfold.fitting.sample import Sample
from backfold.fitting.training import clone_and_fit
from backfold.stats.paths import prediction_columns
from backfold.study.candidates import set_up
from backfold.study.scheme import Moment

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


class CPCV(Splitter):
    """Combinatorial purged cross-validation, which tests every choice of `test_groups` among `groups`.

    Each group is tested in several splits, so the predictions make several complete paths.

    Parameters
    ----------
    groups : int, default=6
        The number of groups that the time steps are cut into.
    test_groups : int, default=2
        The number of groups that each split tests.
    paths : int, optional
        Runs only a seeded subset of the splits, which makes this many whole paths.

    Examples
    --------
    In the first split, row 6 is purged and row 7 is embargoed.

    >>> import backfold as bf
    >>> cv = bf.CPCV(4, 2, horizon=1, embargo=1)
    >>> train, test = next(cv.split(range(12)))
    >>> train.tolist(), test.tolist()
    ([8, 9, 10, 11], [0, 1, 2, 3, 4, 5])
    >>> cv.get_n_splits()
    6
    """

    name = "cpcv"

    @show_keywords()
    def __init__(
        self, groups: int = 6, test_groups: int = 2, *, paths: int | None = None, **keys: Unpack[SplitKeys]
    ) -> None:
        super().__init__(groups=groups, test_groups=test_groups, paths=paths, **keys)


class PurgedKFold(Splitter):
    """K-fold cross-validation on consecutive groups, purged and trained on both sides of each.

    Parameters
    ----------
    splits : int, default=5
        The number of groups, each of which is tested once.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.PurgedKFold(3, horizon=1).split(range(9)):
    ...     print(train, test)
    [4 5 6 7 8] [0 1 2]
    [0 1 7 8] [3 4 5]
    [0 1 2 3 4] [6 7 8]
    """

    name = "purged_kfold"

    @show_keywords()
    def __init__(self, splits: int = 5, **keys: Unpack[SplitKeys]) -> None:
        super().__init__(splits=splits, **keys)


class Holdout(Splitter):
    """A single split, which trains on the first part of the history and tests the rest.

    Parameters
    ----------
    train : span, default="80%"
        The length of the first part, before the purge.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.Holdout(horizon=1).split(range(10)):
    ...     print(train, test)
    [0 1 2 3 4 5 6] [8 9]
    """

    name = "holdout"

    @show_keywords()
    def __init__(self, train: Length = "80%", **keys: Unpack[SplitKeys]) -> None:
        super().__init__(train=train, **keys)


class Expanding(Splitter):
    """Walk-forward splits that train on all history before each test window.

    Parameters
    ----------
    splits : int, optional
        The number of test windows. The default is as many as fit, or 5 without `test` and `step`.
    train : span, optional
        The least length of the first training window.
    test : span, optional
        The length of each test window.
    step : span, optional
        The time from the start of one test window to the start of the next. The default is `test`.
    anchor : time, optional
        The time that the windows are counted from, so that appended rows leave earlier splits as they
        were. By default they are counted back from the last labelled row.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.Expanding(2, test=2, horizon=1).split(range(10)):
    ...     print(train, test)
    [0 1 2 3 4] [6 7]
    [0 1 2 3 4 5 6] [8 9]
    """

    name = "expanding"

    @show_keywords()
    def __init__(self, splits: int | None = None, **keys: Unpack[ExpandingKeys]) -> None:
        super().__init__(splits=splits, **keys)


class Rolling(Splitter):
    """Walk-forward splits that train on a window of fixed length before each test window.

    Parameters
    ----------
    train : span
        The length of each training window, before the purge and the embargo take rows from its end.
        For `backtest`, a grid's key `split.train` may give it.
    test : span, optional
        The length of each test window.
    splits : int, optional
        The number of test windows. The default is as many as fit, or 5 without `test` and `step`.
    step : span, optional
        The time from the start of one test window to the start of the next. The default is `test`.
    anchor : time, optional
        The time that the windows are counted from, so that appended rows leave earlier splits as they
        were. By default they are counted back from the last labelled row.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.Rolling(4, 2, splits=2, horizon=0).split(range(10)):
    ...     print(train, test)
    [2 3 4 5] [6 7]
    [4 5 6 7] [8 9]
    """

    name = "rolling"

    @show_keywords()
    def __init__(
        self, train: Length | None = None, test: Length | None = None, **keys: Unpack[RollingKeys]
    ) -> None:
        super().__init__(train=train, test=test, **keys)


class Blocked(Rolling):
    """Rolling splits that require an `embargo` between the training and test windows.

    Parameters
    ----------
    train : span
        The length of each training window, before the purge and the embargo take rows from its end.
        For `backtest`, a grid's key `split.train` may give it.
    test : span, optional
        The length of each test window.
    splits : int, optional
        The number of test windows. The default is as many as fit, or 5 without `test` and `step`.
    step : span, optional
        The time from the start of one test window to the start of the next. The default is `test`.
    anchor : time, optional
        The time that the windows are counted from, so that appended rows leave earlier splits as they
        were. By default they are counted back from the last labelled row.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.Blocked(4, 2, splits=2, horizon=0, embargo=1).split(range(10)):
    ...     print(train, test)
    [2 3 4] [6 7]
    [4 5 6] [8 9]
    """

    name = "blocked"


class Landmark(Splitter):
    """Walk-forward splits that train on all history since a given time.

    Parameters
    ----------
    start : time
        The time at which every training window begins.
    splits : int, optional
        The number of test windows. The default is as many as fit, or 5 without `test` and `step`.
    train : span, optional
        The least length of the first training window.
    test : span, optional
        The length of each test window.
    step : span, optional
        The time from the start of one test window to the start of the next. The default is `test`.
    anchor : time, optional
        The time that the windows are counted from, so that appended rows leave earlier splits as they
        were. By default they are counted back from the last labelled row.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.Landmark(3, 2, test=2, horizon=0).split(range(10)):
    ...     print(train, test)
    [3 4 5] [6 7]
    [3 4 5 6 7] [8 9]
    """

    name = "landmark"

    @show_keywords()
    def __init__(self, start: Moment, splits: int | None = None, **keys: Unpack[ExpandingKeys]) -> None:
        super().__init__(start=start, splits=splits, **keys)


class SlidingLandmark(Splitter):
    """Splits that train from one given time up to the next, and test the rows after that.

    Parameters
    ----------
    landmarks : iterable of times
        Two or more times in rising order. Split i trains from `landmarks[i]` up to `landmarks[i + 1]`.
    test : span
        The length of each test window.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.SlidingLandmark([0, 3, 8], 2, horizon=0).split(range(10)):
    ...     print(train, test)
    [0 1 2] [3 4]
    [3 4 5 6 7] [8 9]
    """

    name = "sliding_landmark"

    @show_keywords()
    def __init__(self, landmarks: Iterable[Moment], test: Length, **keys: Unpack[SplitKeys]) -> None:
        super().__init__(landmarks=pd.Index(landmarks).tolist(), test=test, **keys)


class ByEntity(Splitter):
    """Splits that hold out whole entities in turn, for fleets whose clocks are unrelated.

    Nothing is purged, so it needs no `horizon`, and it refuses `purge`, `embargo`, `unseen` and `sealed`.

    Parameters
    ----------
    splits : int, default=5
        The number of groups that the entities are dealt into at random.

    Examples
    --------
    >>> import backfold as bf
    >>> for train, test in bf.ByEntity(2).split(range(4), groups=[7, 8, 7, 8]):
    ...     print(train, test)
    [1 3] [0 2]
    [0 2] [1 3]
    """

    name = "by_entity"

    @show_keywords()
    def __init__(self, splits: int = 5, **keys: Unpack[SplitKeys]) -> None:
        super().__init__(splits=splits, **keys)


def out_of_fold_predict(estimator: Any, X: Any, y: Any, cv: Splitter, groups: Any = None) -> pd.DataFrame:
    """Predicts each tested row with a model that was not trained on it, under any scheme.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn-compatible model, cloned for each split. If it has no seed, it takes the splitter's.
    X : array-like of shape (n_rows, n_features)
        The features, with the rows in any order.
    y : array-like of shape (n_rows,)
        The labels.
    cv : splitter
        One of backfold's splitters, with `horizon` or `label_end`.
    groups : array-like of shape (n_rows,), optional
        Each row's entity, if the splitter has no `entity`.

    Returns
    -------
    DataFrame
        The columns are `row` (the position in X), `time`, `path`, `split` and `prediction`, and
        classifiers add more. A row comes once for each path, and is absent if no split tests it.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.linear_model import Ridge
    >>> table = bf.make_regression(100)
    >>> made = bf.out_of_fold_predict(Ridge(), table[["x0", "x1"]], table["y"], bf.CPCV(4, 2, horizon=1))
    >>> made.groupby("path").size().tolist()
    [100, 100, 100]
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
