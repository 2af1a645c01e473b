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
    """Counts each split's labelled rows, and the training rows that leak.

    `cv` is anything that scikit-learn takes as `cv=`. `time`, `label_end` and `entity` are as for the
    splitters, and one of `horizon` and `label_end` is needed. The columns count training rows:
    `overlapping` with a test row's label, which is a leak; at the `same_time` as a test row; and `later`
    than the first test row.

    >>> from sklearn.model_selection import KFold
    >>> audit_splitter(KFold(3), np.zeros((30, 1)), horizon=2)["overlapping"].tolist()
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
