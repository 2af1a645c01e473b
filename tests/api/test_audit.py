import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import backfold

RANDOM = np.random.default_rng(0)
TIME = RANDOM.integers(0, 80, 120)
FRAME = pd.DataFrame({"t": TIME, "end": TIME + RANDOM.integers(0, 3, 120), "g": TIME % 3})


@pytest.mark.parametrize("cv", [KFold(9, shuffle=True, random_state=0), TimeSeriesSplit(), GroupKFold(3)])
def test_counts_equal_a_comparison_of_every_pair(cv):
    groups = FRAME["g"] if isinstance(cv, GroupKFold) else None
    table = backfold.audit_splitter(cv, FRAME, groups=groups, time="t", label_end="end")
    time, end = FRAME["t"].to_numpy(), FRAME["end"].to_numpy()
    for row, (train, test) in zip(table.itertuples(), cv.split(FRAME, groups=groups), strict=True):
        assert (row.train, row.test) == (len(train), len(test))
        assert row.overlapping == sum(any((time[i] <= end[test]) & (end[i] >= time[test])) for i in train)
        assert row.same_time == sum(time[i] in time[test] for i in train)
        assert row.later == sum(time[train] > min(time[test]))


def test_a_purged_splitter_passes_and_one_purged_too_little_does_not():
    cv = backfold.CPCV(time="t", horizon=2)
    assert not backfold.audit_splitter(cv, FRAME, time="t", horizon=2)["overlapping"].any()
    assert backfold.audit_splitter(cv, FRAME, time="t", horizon=3)["overlapping"].all()


def test_masks_empty_sides_and_unlabelled_rows():
    y, early = np.r_[np.ones(4), np.nan, np.ones(5)], np.arange(10) < 5
    table = backfold.audit_splitter([(early, ~early), ([0], [])], np.zeros((10, 1)), y, horizon=2)
    assert table[["train", "test", "overlapping"]].to_numpy().tolist() == [[4, 5, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("cv", "keys", "words"),
    [
        (KFold(), {}, "horizon"),
        ([], {"horizon": 0}, "no splits"),
        ([([0], [999])], {"horizon": 0}, "positions"),
    ],
)
def test_bad_input_is_refused(cv, keys, words):
    with pytest.raises(backfold.InputError, match=words):
        backfold.audit_splitter(cv, FRAME, **keys)
