"""Small cases with known answers, and agreement with other libraries."""

from math import comb

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score

import backfold as bf
from backfold.data.intervals import timeline_of
from backfold.splits.cutting import Layout, purged_folds
from backfold.splits.rows import Rows
from backfold.study.scheme import Scheme


def daily(rows, start="2021-01-01", **keys):
    return pd.DataFrame({"x": np.arange(rows)}, index=pd.date_range(start, periods=rows, **keys))


def lists(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@pytest.mark.parametrize(
    ("rows", "horizon", "blocks", "embargo", "train"),
    [
        (10, 2, [(5, 10)], 0, [0, 1, 2]),
        (12, 1, [(2, 3), (9, 10)], 0, [0, 4, 5, 6, 7, 11]),
        (12, 2, [(4, 6)], 1, [0, 1, 9, 10, 11]),
        (60, 3, [(20, 40)], 2, [*range(17), *range(45, 60)]),
        (60, "3D", [(20, 40)], "2D", [*range(17), *range(45, 60)]),
    ],
)
def test_purge_and_embargo(rows, horizon, blocks, embargo, train):
    timeline, _ = timeline_of(daily(rows), None, None, horizon, None, None)
    layout, everything = Layout(blocks, [tuple(range(len(blocks)))], [(0, rows)]), Rows.between(0, rows)
    (fold,) = purged_folds(Scheme(embargo=embargo), timeline, layout, everything, everything).folds
    assert fold.train.index(timeline).tolist() == train
    assert fold.size + fold.purged + fold.embargoed + sum(stop - start for start, stop in blocks) == rows


def test_label_ends_need_a_zone_exactly_when_the_times_have_one():
    times = pd.Series(pd.date_range("2021", periods=100, freq="h", tz="Asia/Tokyo"))
    ends, X = times + pd.Timedelta("24h"), np.zeros(100)
    # Either mix would take nine hours off each label, and so off the purge.
    for time, label_end in (times, ends.dt.tz_convert(None)), (times.dt.tz_localize(None), ends):
        with pytest.raises(bf.InputError, match="a zone on both or on neither"):
            timeline_of(X, None, time, None, label_end, None)
    timeline, _ = timeline_of(X, None, times, None, ends.dt.tz_convert("UTC"), None)
    assert (timeline.end[:-24] == timeline.time[24:]).all()


def test_equal_times_stay_on_one_side():
    times = np.array([1, 1, 1, 2, 3, 3, 3, 3])
    found = lists(bf.PurgedKFold(3, horizon=0, time=times).split(times))
    assert [sorted(test) for _, test in found] == [[0, 1, 2], [3], [4, 5, 6, 7]]
    assert all(not set(times[train]) & set(times[test]) for train, test in found)


def test_an_embargo_removes_whole_dates_and_no_test_row():
    times = np.repeat(np.arange(12), 3)
    train, test = next(bf.PurgedKFold(3, horizon=0, embargo=2, time=times).split(times))
    assert (sorted(test), sorted(train)) == (list(range(12)), list(range(18, 36)))


@pytest.mark.parametrize("rows", [100, 120, 365])
def test_monthly_windows_follow_the_calendar(rows):
    found = lists(bf.Rolling("1mo", "1mo", horizon=0, embargo=1).split(daily(rows)))
    assert found[0] == (list(range(30)), list(range(31, 59)))
    assert found[-1][1][-1] == rows - 1


def test_a_day_follows_the_wall_clock_across_a_clock_change():
    table = daily(20, "2021-10-29", tz="America/New_York")
    assert lists(bf.PurgedKFold(2, horizon="1D").split(table)) == lists(
        bf.PurgedKFold(2, horizon=1).split(table)
    )


def test_durations_and_shares_equal_their_steps():
    table = daily(100)
    in_steps = lists(bf.Rolling(30, 10, horizon=2, embargo=3).split(table))
    assert len(in_steps) == 7
    assert lists(bf.Rolling("30D", "10D", horizon="48h", embargo="3D").split(table)) == in_steps
    assert lists(bf.Rolling("30%", "10%", horizon="2%", embargo="3%").split(table)) == in_steps


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (bf.PurgedKFold(3, horizon=5), "Split 0.*no training rows"),
        (bf.CPCV(7, 2, horizon=0), "cannot make 7 groups"),
        (bf.Expanding(9, horizon=0), "Lower `splits`"),
        (bf.Rolling(4, 1, splits=3, horizon=0), "room for 2"),
        (bf.Holdout(6, horizon=0), "none is tested"),
        (bf.SlidingLandmark([0, 3, 9], 2, horizon=0), "Split 1 has no test rows"),
        (bf.Landmark(50, horizon=0), "after the last labelled row"),
        (bf.Expanding(2, horizon="1D"), "plain numbers"),
        (bf.CPCV(), "`horizon`"),
    ],
)
def test_an_impossible_request_says_what_to_change(cv, message):
    with pytest.raises(bf.InputError, match=message):
        cv.folds(np.zeros(6))


def test_group_sizes_counts_and_paths():
    assert bf.CPCV(6, 2, horizon=0).folds(np.zeros(23)).group_table()["rows"].tolist() == [4, 4, 4, 4, 4, 3]
    many = bf.CPCV(20, 2, horizon=0).folds(np.zeros(100))
    assert (len(many), len(many.paths)) == (190, 19)
    assert bf.CPCV(6, 2, horizon=0).folds(np.zeros(60)).path_table().to_numpy().tolist() == [
        [0, 0, 1, 2, 3, 4],
        [1, 5, 5, 6, 7, 8],
        [2, 6, 9, 9, 10, 11],
        [3, 7, 10, 12, 12, 13],
        [4, 8, 11, 13, 14, 14],
    ]


def test_too_many_splits_are_refused():
    with pytest.raises(bf.InputError, match=r"limit is 20,000.*`paths`"):
        bf.CPCV(60, 20, horizon=0).folds(np.zeros(600))


@pytest.mark.parametrize(
    ("groups", "tested", "paths"), [(30, 6, 5), (7, 3, 6), (8, 2, 6), (6, 3, 5), (60, 20, 3)]
)
def test_a_subset_of_splits_makes_whole_paths(groups, tested, paths):
    tables = [
        bf.CPCV(groups, tested, paths=paths, horizon=0, seed=seed).folds(np.zeros(600)) for seed in (1, 1, 2)
    ]
    chosen = [[tuple(one) for one in folds.split_table()["groups"]] for folds in tables]
    assert chosen[0] == chosen[1] != chosen[2]
    assert len(set(chosen[0])) == paths * groups // tested
    assert tables[0].path_table().shape == (paths, groups)


def test_groups_are_chosen_from_a_training_share_and_paths():
    groups, tested = bf.choose_groups(0.7, 30)
    assert 1 - tested / groups >= 0.7
    assert comb(groups - 1, tested - 1) >= 30
    assert bf.choose_groups(0.8, 9) == (10, 2)


def test_held_out_entities_never_train():
    table = pd.DataFrame({"t": np.repeat(np.arange(40), 4), "device": list("abcd") * 40})
    for train, test in bf.Expanding(3, horizon=1, time="t", entity="device", unseen="25%").split(table):
        assert table["device"][train].nunique() == 3
        assert set(table["device"][test]).isdisjoint(table["device"][train])
        assert table["t"][train].max() < table["t"][test].min()


def test_anchored_folds_stay_when_rows_are_appended():
    cv = bf.Expanding(test=10, anchor="2021-02-01", horizon=1)
    before, after = lists(cv.split(daily(71))), lists(cv.split(daily(95)))
    assert (len(before), len(after)) == (4, 7)
    assert after[:4] == before


@pytest.mark.parametrize(
    ("rows", "splits", "gap", "test"), [(100, 5, 0, None), (103, 4, 3, None), (57, 3, 2, 9)]
)
def test_expanding_equals_time_series_split(rows, splits, gap, test):
    X = np.zeros(rows)
    theirs = lists(TimeSeriesSplit(splits, gap=gap, test_size=test).split(X))
    assert lists(bf.Expanding(splits, test=test, horizon=0, embargo=gap).split(X)) == theirs
    assert lists(bf.Expanding(splits, test=test, horizon=gap).split(X)) == theirs


@pytest.mark.parametrize(("groups", "tested", "purge", "embargo"), [(6, 2, 0, 0), (8, 3, 2, 3)])
def test_cpcv_equals_skfolio(groups, tested, purge, embargo):
    from skfolio.model_selection import CombinatorialPurgedCV

    X = np.zeros((240, 1))
    theirs = CombinatorialPurgedCV(groups, tested, purged_size=purge, embargo_size=embargo)
    ours = bf.CPCV(groups, tested, horizon=0, purge=purge, embargo=embargo)
    assert lists(ours.split(X)) == lists((train, np.concatenate(tests)) for train, tests in theirs.split(X))
    assert (ours.folds(X).path_table().to_numpy() == theirs.recombined_paths.T).all()


def test_a_published_example():
    legacy = np.random.RandomState(42)
    X, y = daily(100).assign(x=legacy.rand(100)), legacy.randint(0, 2, 100)
    cv = bf.CPCV(5, 1, horizon=0, purge=2)
    assert [len(train) for train, _ in cv.split(X)] == [78, 76, 76, 76, 78]
    assert cross_val_score(LogisticRegression(), X, y, cv=cv) == pytest.approx([0.35, 0.30, 0.35, 0.45, 0.40])


@pytest.mark.parametrize(
    "cv",
    [
        bf.CPCV(5, 2, horizon=1),
        bf.PurgedKFold(horizon=1),
        bf.Holdout(horizon=1),
        bf.Expanding(horizon=1),
        bf.Rolling(30, 20, step=10, horizon=1),
        bf.Blocked(30, 20, embargo=2, horizon=1),
        bf.Landmark("2021-01-20", 3, horizon=1),
        bf.SlidingLandmark(["2021-01-01", "2021-02-01", "2021-03-01"], "2W", horizon=1),
    ],
    ids=lambda cv: cv.name,
)
def test_every_splitter_works_in_scikit_learn(cv):
    X = daily(100).sample(frac=1, random_state=0)
    y = np.sin(X["x"])
    scores = cross_val_score(Ridge(), X, y, cv=cv)
    assert len(scores) == cv.get_n_splits(X)
    search = GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=cv).fit(X, y)
    assert search.best_score_ == pytest.approx(scores.mean())
    splits, predicted = list(cv.split(X)), bf.out_of_fold_predict(Ridge(), X, y, cv)
    assert all(part.ndim == 1 and part.dtype.kind == "i" for split in splits for part in split)
    assert not predicted.duplicated(["path", "row"]).any()
    for split, rows in predicted.groupby("split"):
        model = Ridge().fit(X.iloc[splits[split][0]], y.iloc[splits[split][0]])
        assert rows["prediction"].to_numpy() == pytest.approx(model.predict(X.iloc[rows["row"]]))
