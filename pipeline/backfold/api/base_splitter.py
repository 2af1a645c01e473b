"""What all splitters share: their keys, and scikit-learn's `cv=` interface."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from backfold.data.intervals import timeline_of
from backfold.errors import InputError
from backfold.splits.cutting import cut
from backfold.splits.folds import Folds
from backfold.splits.roles import role_table
from backfold.splits.schemes import SCHEMES
from backfold.splits.sealed import seal_start
from backfold.study.scheme import Scheme, VariedWindow
from backfold.study.spans import Span

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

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
    horizon : span, optional
        How far past its row's time a label looks. To split, this or `label_end` is needed.
    time : str or array-like of shape (n_rows,), optional
        A column or index level of X, or each row's time. The default is X's DatetimeIndex, or else one
        time step for each row.
    label_end : str or array-like of shape (n_rows,), optional
        A column or index level of X, or the time at which each row's label is known.
    entity : str, list of str, DataFrame or array-like of shape (n_rows,), optional
        A column or index level of X, or each row's entity. A compound entity is a list of names, or a
        DataFrame of its parts.
    purge, embargo : span, default=0
        Training rows whose labels overlap the test rows' labels are always removed. `purge` widens that
        gap on both sides. `embargo` adds a further gap, for features that look back: after each test
        block in `CPCV` and `PurgedKFold`, and before it in the other schemes.
    unseen : int, str or list, optional
        Entities to test on and never train on: a count, a share such as "25%", or their names.
    sealed : span, optional
        A final period that no split touches.
    inner : splitter, optional
        The scheme that the `nested` check tunes with.
    seed : int, default=0
        The seed that draws the `unseen` entities, CPCV's subset of splits and the groups of `ByEntity`.

    Notes
    -----
    A span is a number of time steps (5), a duration ("3mo") or a share of the time steps ("1%").
    For `backtest`, you may give `time`, `horizon`, `label_end`, `entity` and `seed` here or in the call.
    """

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        shared = cleandoc(Splitter.__doc__ or "").partition("\n\n")[2]
        own, heading, examples = cleandoc(cls.__doc__ or "").partition("\n\nExamples\n")
        cls.__doc__ = cls.__doc__ and f"{own}\n\n{shared}{heading}{examples}"

    def __init__(self, **keys: Any) -> None:
        shared, inner = {key: keys.pop(key, None) for key in SHARED_KEYS}, keys.pop("inner", None)
        given = {key: value for key, value in keys.items() if value is not None}
        kind = VariedWindow if "train" in SCHEMES[self.name].required and "train" not in given else Scheme
        self.scheme: Scheme = kind.checked(
            {"scheme": self.name, **given} | ({"inner": inner.scheme} if inner else {})
        )
        self.time, self.horizon, self.label_end, self.entity, self.seed = (
            agreed(key, value, getattr(inner, key, None), "the splitter and its `inner`")
            for key, value in shared.items()
        )

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generates the training and test rows of each split.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows, in any order.
        y : array-like of shape (n_rows,), optional
            The labels. Rows whose label is missing are in no split.
        groups : array-like of shape (n_rows,), optional
            Each row's entity, if the splitter has no `entity`.

        Yields
        ------
        train : ndarray of shape (n_train,)
            The positions in X of the training rows, in time order.
        test : ndarray of shape (n_test,)
            The positions in X of the test rows, in time order.
        """
        folds, order = self._cut(X, y, groups)
        for split, fold in enumerate(folds.folds):
            yield order[fold.train.index(folds.timeline)], order[folds.test_rows(split).index(folds.timeline)]

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Counts the splits.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features), optional
            The rows, in any order. They are needed only where the count depends on their times.
        y : array-like of shape (n_rows,), optional
            The labels. Rows whose label is missing are in no split.
        groups : array-like of shape (n_rows,), optional
            Each row's entity, if the splitter has no `entity`.

        Returns
        -------
        int
            The number of splits.
        """
        return SCHEMES[self.scheme.scheme].count(self.scheme, self.seed or 0) or len(self.folds(X, y, groups))

    def folds(self, X: Any = None, y: Any = None, groups: Any = None) -> Folds:
        """Cuts the splits for you to inspect.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features), optional
            The rows, in any order. It may be left out if the splitter's `time` holds the times.
        y : array-like of shape (n_rows,), optional
            The labels. Rows whose label is missing are in no split.
        groups : array-like of shape (n_rows,), optional
            Each row's entity, if the splitter has no `entity`.

        Returns
        -------
        Folds
            Three of its methods give DataFrames. `split_table()` counts each split's training, test,
            purged and embargoed rows. `group_table()` has each group's first and last time.
            `path_table()`, of shape (n_paths, n_groups), has the split that gives each group to each path.
        """
        return self._cut(X, y, groups)[0]

    def plot(self, X: Any = None, y: Any = None, groups: Any = None) -> "Figure":
        """Draws each row's role in each split, and the path of each test block.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features), optional
            The rows, in any order. It may be left out if the splitter's `time` holds the times.
        y : array-like of shape (n_rows,), optional
            The labels. Rows whose label is missing are in no split.
        groups : array-like of shape (n_rows,), optional
            Each row's entity, if the splitter has no `entity`.

        Returns
        -------
        plotly.graph_objects.Figure
            The split map.
        """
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
