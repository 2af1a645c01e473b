"""A race finds the grid's winner with fewer fits, whatever the store and the workers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import backfold as bf
from backfold.data.timeline import Timeline
from backfold.run.previewing import preview
from backfold.splits.cutting import cut
from backfold.splits.rounds import rounds_of
from backfold.study.spec import StudySpec
from checker import check
from tables import panel, run, scores

TREES = (DecisionTreeRegressor(), {"max_depth": [1, 2, 4, 12], "min_samples_leaf": [1, 20, 200]})
TABLE = panel(500, signal=2)
SCHEMES = [bf.CPCV(6, 2), bf.CPCV(5, 3), bf.CPCV(8, 2, paths=3), bf.PurgedKFold(6), bf.Expanding(6)]


class Mix(RegressorMixin, BaseEstimator):
    """It learns nothing. With `fails`, it cannot predict a table's first row."""

    def __init__(self, angle=0.0, fails=False):
        self.angle, self.fails = angle, fails

    def fit(self, X, y):
        return self

    def predict(self, X):
        if self.fails and (X["x0"] == TABLE["x0"][0]).any():
            raise RuntimeError("too early")
        return 2 * (np.cos(self.angle) * X["x0"] - np.sin(self.angle) * X["x1"])


def race(models=None, cv=None, table=TABLE, **keys):
    return run(table, models or {"tree": TREES}, cv, **{"search": "race"} | keys)


@pytest.mark.parametrize("cv", [*SCHEMES, bf.CPCV(10, 2), bf.CPCV(14, 2), bf.Holdout()], ids=repr)
def test_the_rounds_hold_each_split_once_and_test_the_groups_evenly(cv):
    folds = cut(cv.scheme, Timeline.of(pd.Series(range(300)), None))
    order = np.concatenate(rounds_of(folds))
    assert sorted(order) == list(range(len(folds)))
    if cv.scheme.forward:
        assert list(order) == sorted(order)
    elif cv.scheme.test_groups == 2 and not cv.scheme.paths and len(folds.paths) > 1:
        first_path = [block for at in order[: len(folds.blocks) // 2] for block in folds.folds[at].blocks]
        assert sorted(first_path) == list(range(len(folds.blocks)))


@pytest.mark.parametrize("cv", SCHEMES, ids=repr)
def test_it_finds_the_grids_winner_with_fewer_fits_whatever_the_store_holds(cv, tmp_path):
    alone, grid = race(cv=cv), race(cv=cv, search="grid", store=tmp_path)
    raced, cells = race(cv=cv, store=tmp_path), ~np.isnan(scores(alone))
    assert alone.summary["selected"] == grid.summary["selected"]
    assert alone.summary["fits"]["requested"] == cells.sum() == len(alone.scores) < 0.7 * cells.size
    np.testing.assert_array_equal(scores(alone)[cells], scores(grid)[cells])
    pd.testing.assert_frame_equal(raced.scores, alone.scores)
    assert raced.headline == alone.headline
    assert raced.summary["fits"]["reused"] == cells.sum()
    assert alone.candidates["mean"].notna().tolist() == cells.all(axis=1).tolist()


def test_a_grid_after_a_race_fits_only_the_rest(tmp_path):
    made = race(store=tmp_path).summary["fits"]["requested"]
    assert race(store=tmp_path, search="grid").summary["fits"]["reused"] == made


def test_every_figure_of_a_race_with_checks_is_recomputed_and_the_report_says_who_left(tmp_path):
    checks = ["shuffled", "walk_forward", "nested"]
    models = {"tree": TREES, "old": (Ridge(), {"alpha": [1e4, 1e5]})}
    result = race(models, checks=checks, baselines=["old"], out=tmp_path)
    assert check(tmp_path) == []
    assert not np.isnan(scores(result)[-2:]).any()
    assert "overfitting" not in result.summary
    page, left = (tmp_path / "report.html").read_text(), result.tables["race"]
    assert page.count("Dropped after round") == len(left) > 5
    assert f"The race made {len(result.scores)} of the full grid&#39;s 210 fits" in page


def test_a_candidate_that_left_on_easy_splits_shows_no_better_sharpe_ratio_than_the_winner(tmp_path):
    random = np.random.default_rng(1)
    x = random.normal(size=(900, 6))
    moves = np.r_[0, x[:-1, 0] * np.where(np.arange(899) > 600, 0.9, 0.1)] + random.normal(size=900)
    table = pd.DataFrame(x, columns=list("abcdef")).assign(time=range(900), close=np.cumprod(1 + moves / 100))
    result = bf.backtest(
        table.assign(y=table["close"].pct_change().shift(-1)),
        DecisionTreeRegressor(),
        grid={"data.features": [["a"], ["a", "c", "d"], ["b"]], "max_depth": [1, 4]},
        time="time",
        target="y",
        horizon=1,
        trading={"price": "close", "lag": 0, "periods_per_year": 252},
        metrics=["net_sharpe"],
        search="race",
        checks=[],
        workers=0,
        out=tmp_path,
    )
    ranking, winner = result.candidates, result.summary["selected"]
    own = result.scores.groupby("candidate")["value"].mean()
    assert own.max() > own[winner]
    np.testing.assert_allclose(ranking["net_sharpe"], own[winner] - ranking["gap"])
    assert check(tmp_path) == []


def test_nested_races_choose_as_nested_grids_do():
    models = {"mix": (Mix(), {"angle": [-1, 0, 0.45, 1, 2]})}
    raced, grid = (race(models, checks=["nested"], search=search) for search in ("race", "grid"))
    pd.testing.assert_frame_equal(raced.tables["nested"], grid.tables["nested"])


def test_those_that_a_failing_leader_has_beaten_come_back():
    models = {"mix": (Mix(), [{"angle": [0.45], "fails": [True]}, {"angle": [0, 2, 3]}])}
    result = race(models)
    assert result.candidates["failed"].gt(0).tolist() == [True, False, False, False]
    assert result.summary["selected"] == 1
    assert result.tables["race"]["candidate"].tolist() == [2, 3]


@pytest.mark.parametrize("cv", [bf.CPCV(6, 2), bf.PurgedKFold(4), bf.Expanding(6)], ids=repr)
def test_a_blocks_own_scores_neither_drop_nor_keep_its_candidates(cv):
    """One candidate is made perfect on the block, and the usual winner useless there."""
    models, keys = {"mix": (Mix(), {"angle": [0, 0.3, 0.45, 0.6, 3.6]})}, {"horizon": 0}
    keys["metrics"] = ["neg_mean_squared_error"]
    before = race(models, cv, **keys).headline_predictions
    for block in before["block"].unique()[[0, 2, -1]]:
        own = before["block"] == block
        changed = TABLE["t"].between(before["time"][own].min(), before["time"][own].max())
        table = TABLE.assign(y=TABLE["y"].mask(changed, 30 * Mix(3.6).predict(TABLE)))
        after = race(models, cv, table, **keys).headline_predictions
        assert after["candidate"][own].tolist() == before["candidate"][own].tolist()


def test_a_forward_race_does_not_read_the_future():
    before = race(cv=bf.Expanding(6))
    assert before.tables["race"]["round"].min() == 2
    start = before.tables["splits"]["start"][3]
    # The labels of the last rows before it reach into the window.
    later = TABLE["t"] >= start - pd.offsets.BDay(2)
    after = race(cv=bf.Expanding(6), table=TABLE.assign(y=TABLE["y"].mask(later, 100 * TABLE["x1"])))
    np.testing.assert_array_equal(np.isnan(scores(after)[:, :4]), np.isnan(scores(before)[:, :4]))


@pytest.mark.parametrize(
    ("models", "search", "advice"),
    [
        ({"tree": TREES}, "grid", "`search: race` would pay"),
        ({"ridge": (Ridge(), {"alpha": list(range(1, 20))})}, "race", "a race saves little"),
        ({"ridge": (Ridge(), {"alpha": list(range(1, 20))})}, "grid", None),
    ],
)
def test_the_plan_says_when_racing_pays(models, search, advice):
    data = {"time": "t", "entity": "e", "target": "y", "horizon": 2, "features": ["x0", "x1"]}
    given = {name: {"estimator": model, "grid": grid} for name, (model, grid) in models.items()}
    study = StudySpec.checked({"data": data, "models": given, "search": search, "store": None})
    notes = [note for note in preview(study, TABLE).summary["notes"] if "race" in note]
    assert [advice in note for note in notes] == [True] * bool(advice)
