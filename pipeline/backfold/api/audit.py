"""The overlap check for a splitter of the user's own."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from backfold.data.intervals import timeline_of
from backfold.errors import InputError
from backfold.splits.overlap import count_overlapping


def audit_splitter(
    cv: Any,
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    time: Any = None,
    horizon: Any = None,
    label_end: Any = None,
    entity: Any = None,
) -> pd.DataFrame:
    """Counts the training rows that leak in each split of any splitter.

    Parameters
    ----------
    cv : int, splitter or iterable
        Anything that scikit-learn takes as `cv=`.
    X : array-like of shape (n_rows, n_features)
        The rows to split.
    y : array-like of shape (n_rows,), optional
        The labels. Rows whose label is missing are not counted.
    groups : array-like of shape (n_rows,), optional
        What `cv.split` takes as `groups`.
    time : str or array-like of shape (n_rows,), optional
        A column or index level of X, or each row's time. The default is X's DatetimeIndex, or else one
        time step for each row.
    horizon : int or str, optional
        How far past its row's time a label looks, such as 5 or "3D". This or `label_end` is needed.
    label_end, entity : str or array-like of shape (n_rows,), optional
        The time at which each label is known, and each row's entity, given as `time` is.

    Returns
    -------
    DataFrame of shape (n_splits, 6)
        `split` is the split's number, and `train` and `test` count its labelled rows. The other columns
        count training rows: those `overlapping` a test row's label, which is a leak; those at the
        `same_time` as a test row; and those `later` than the first test row.

    Examples
    --------
    >>> import backfold as bf
    >>> from sklearn.model_selection import KFold
    >>> bf.audit_splitter(KFold(3), range(30), horizon=2)["overlapping"].tolist()
    [2, 4, 2]
    """
    timeline, order = timeline_of(X, y, time, horizon, label_end, entity)
    rows = len(X) if not hasattr(X, "shape") else X.shape[0]
    records = []
    for split, sides in enumerate(check_cv(cv).split(X, y, groups)):
        train, test = (np.flatnonzero(_mask(side, rows, split)[order]) for side in sides)
        trained, tested = timeline.time[train], timeline.time[test]
        later = int((trained > tested[0]).sum()) if len(test) else 0
        overlapping, same_time = count_overlapping(timeline, train, test), np.isin(trained, tested).sum()
        records.append((split, len(train), len(test), overlapping, same_time, later))
    if not records:
        raise InputError("`cv` gave no splits. A generator can be read only once: pass the splitter itself.")
    return pd.DataFrame(records, columns=["split", "train", "test", "overlapping", "same_time", "later"])


def _mask(chosen: Any, rows: int, split: int) -> np.ndarray:
    mask = np.zeros(rows, bool)
    try:
        mask[np.asarray(chosen) if len(chosen) else []] = True
    except IndexError:
        raise InputError(
            f"Split {split} must give positions among the {rows:,} rows of X, or a mask over them."
        ) from None
    return mask
