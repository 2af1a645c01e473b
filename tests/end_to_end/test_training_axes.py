"""Feature sets, training windows and half-lives in a grid, against separate studies without the axis."""

import json

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import backfold as bf
import checker
from backfold.fitting.fast_paths.lightgbm_bins import LightGBMPath
from backfold.fitting.fast_paths.moment_cache import MomentCache
from backfold.report.feature_sets import set_names

FEATURES, HALF_LIFE, WINDOW = "data.features", "data.half_life", "split.train"
ROLLING = {"scheme": "rolling", "test": 30, "splits": 4, "purge": 1}


def table(steps=300):
    """The effect of `a` turns round twice, so that short memories win."""
    random, rows = np.random.default_rng(0), 2 * steps
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=["a", "b", "gaps", "holes"])
    frame["time"], frame["entity"] = pd.bdate_range("2020-01-01", periods=steps).repeat(2), ["p", "q"] * steps
    frame["y"] = frame["a"] * np.sin(np.arange(rows) / 70) * 3 + frame["b"] + random.normal(size=rows)
    frame[["gaps", "holes"]] = frame[["gaps", "holes"]].mask(random.random((rows, 2)) < 0.2)
    return frame.assign(
        text=random.choice(["u", "v", None], rows),
        single=random.normal(size=rows).astype("float32"),
        up=frame["y"] > 0,
        w=random.uniform(0.5, 2, rows),
        note=frame["time"],
        price=100 * np.exp(random.normal(0, 0.01, rows).cumsum()),
    )


def run(models, grid=None, frame=None, **keys):
    defaults = {"target": "y", "horizon": 2, "checks": [], "split": {"scheme": "purged_kfold", "splits": 3}}
    frame = table() if frame is None else frame
    return bf.backtest(frame, models, time="time", entity="entity", grid=grid, workers=0, **defaults | keys)


def scores(result, candidate=0):
    return result.scores.query("candidate == @candidate")["value"].to_numpy()


def points(result):
    return list(enumerate(map(json.loads, result.candidates.sort_values("candidate")["params"])))


@pytest.mark.parametrize(
    ("model", "sets", "keys"),
    [
        (Ridge(), [["b", "a"], ["single"], ["a", "text"]], {"weight": "w", "half_life": 40}),
        (make_pipeline(StandardScaler(), Lasso(0.1)), [["a"], ["single", "b", "a"]], {}),
        (LogisticRegression(), [["b"], ["a", "b"]], {"target": "up"}),
        (
            make_pipeline(SimpleImputer(add_indicator=True), Ridge()),
            [["gaps", "a"], ["b", "holes", "gaps"], ["b"]],
            {"weight": "w"},
        ),
        (make_pipeline(SimpleImputer(strategy="median"), Ridge()), [["gaps", "a"], ["a", "holes"]], {}),
        (DecisionTreeRegressor(max_depth=3, max_features=1), [["a", "b"], ["b", "a"], ["gaps", "a"]], {}),
        (LGBMRegressor(n_estimators=5, verbose=-1), [["text", "b"], ["gaps", "a"]], {}),
    ],
)
def test_a_feature_set_scores_as_a_study_of_its_own(model, sets, keys):
    together = run(model, {FEATURES: sets}, **keys)
    assert not any(way["fallbacks"] for way in together.summary["ways"] if way["way"] == "moments")
    for number, names in enumerate(sets):
        assert scores(together, number) == pytest.approx(scores(run(model, features=names, **keys)), abs=1e-7)


def test_feature_sets_share_sums_and_equal_sets_share_bins(monkeypatch):
    calls = []
    for kind, name in ((MomentCache, "_sum"), (LightGBMPath, "bin")):
        own = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given, own=own, name=name: calls.append(name) or own(*given))
    sets = {FEATURES: [["a"], ["a", "b"], ["single", "b"]]}
    booster = LGBMRegressor(n_estimators=3, verbose=-1)
    run({"ridge": (Ridge(), sets), "booster": (booster, sets | {"learning_rate": [0.1, 0.2]})})
    assert (calls.count("_sum"), calls.count("bin")) == (3, 9)


def test_a_model_without_the_axis_keeps_the_studys_features():
    frame = table()[["time", "entity", "y", "a", "b", "w"]]
    both = run({"own": (Ridge(), {FEATURES: [["w", "a"]]}), "usual": Ridge()}, frame=frame, weight="w")
    assert scores(both, 1) == pytest.approx(scores(run(Ridge(), frame=frame, weight="w")))


@pytest.mark.parametrize(("windows", "keys"), [([20, 120, 60], {}), (["6W", "5mo"], {"scheme": "blocked"})])
@pytest.mark.parametrize(
    "model", [make_pipeline(StandardScaler(), Ridge()), DecisionTreeRegressor(max_depth=2)]
)
def test_windows_and_half_lives_score_as_studies_of_their_own(model, windows, keys):
    split, common = ROLLING | {"embargo": 2} | keys, {"features": ["a", "b"]}
    together = run(model, {WINDOW: windows, HALF_LIFE: [None, "20D"]}, split=split, half_life=5, **common)
    for number, point in points(together):
        alone = run(model, split=split | {"train": point[WINDOW]}, half_life=point[HALF_LIFE], **common)
        assert scores(together, number) == pytest.approx(scores(alone))


def test_all_that_refits_the_winner_uses_its_own_settings(tmp_path):
    grid = {FEATURES: [["single"], ["b", "a"]], WINDOW: [150, 30], HALF_LIFE: [None, 8]}
    keys = {"checks": ["shuffled", "importance", "staleness"], "open_sealed": True}
    split = ROLLING | {"sealed": 20}
    varied = run(Ridge(), grid, split=split, out=tmp_path / "varied", **keys)
    assert json.loads(varied.summary["winner"]["params"]) == {FEATURES: ["b", "a"], WINDOW: 30, HALF_LIFE: 8}
    own = {"features": ["b", "a"], "half_life": 8, "split": split | {"train": 30}}
    alone = run(Ridge(), out=tmp_path / "alone", **own, **keys)
    for name, column in {
        "sealed": "prediction",
        "importance": "importance",
        "staleness_fits": "rows",
    }.items():
        assert varied.tables[name][column].tolist() == pytest.approx(alone.tables[name][column].tolist())
    assert varied.summary["model"]["rows"] == alone.summary["model"]["rows"] == 60
    new = table()[["time", "entity", "a", "b"]]
    pd.testing.assert_frame_equal(varied.predict(new), alone.predict(new))
    assert checker.check(tmp_path / "varied") == []
    assert "data.features=b + a" in (tmp_path / "varied" / "report.html").read_text()


def test_compare_shows_the_winner_with_its_window():
    data = {"time": "time", "entity": "entity", "target": "y", "horizon": 2, "features": ["a", "b"]}

    def compared(grid, split):
        models = {"ridge": {"estimator": Ridge(), "grid": grid}}
        study = bf.Study({"data": data, "split": split, "models": models, "store": None}, table())
        return study.compare(workers=0)["value"].tolist()

    alone = compared({}, ROLLING | {"train": 25})
    assert compared({WINDOW: [25, 150]}, ROLLING) == pytest.approx(alone)


def test_nested_tuning_gives_each_window_the_latest_of_its_inner_rows():
    inner = {"scheme": "expanding", "splits": 2, "test": 20}
    keys = {"features": ["a", "b"], "checks": ["nested"]}
    split = ROLLING | {"train": 150, "inner": inner}
    varied = run(Ridge(), {WINDOW: [25, 150]}, split=split, **keys).tables["nested"]
    split["inner"] = inner | {"scheme": "rolling", "train": 25}
    alone = run(Ridge(), split=split, **keys).tables["nested"]
    short = varied["candidate"] == 0
    assert short.any()
    assert varied["inner_score"][short].tolist() == pytest.approx(alone["inner_score"][short].tolist())


def test_windows_with_trading_and_unlabelled_rows():
    frame = table().assign(y=lambda rows: rows["y"].mask(rows.index % 17 == 0))
    keys = {"features": ["a", "b"], "trading": {"price": "price"}, "metrics": ["net_sharpe"], "frame": frame}
    together = run(Ridge(), {WINDOW: [40, 100]}, split=ROLLING, **keys)
    assert scores(together) == pytest.approx(scores(run(Ridge(), split=ROLLING | {"train": 40}, **keys)))


@pytest.mark.parametrize(
    ("key", "first", "second"), [(FEATURES, ["a"], ["b"]), (WINDOW, 30, 40), (HALF_LIFE, 10, None)]
)
def test_the_store_and_the_ledger_tell_candidates_apart(tmp_path, key, first, second):
    def once(value, **keys):
        models = {"varied": (Ridge(), {key: [value]}), "usual": Ridge(2)}
        return run(models, features=["a", "b"], half_life=50, split=ROLLING | {"train": 100}, **keys)

    once(first, store=tmp_path)
    other = once(second, store=tmp_path)
    assert scores(other) == pytest.approx(scores(once(second)))
    assert other.summary["trials"] == 3
    assert once(second, store=tmp_path).summary["fits"]["reused"] == 8


def test_random_draws_and_a_splitter_without_a_window():
    spaces = {WINDOW: {"distribution": "randint", "low": 20, "high": 90}, FEATURES: [["a"], ["a", "b"]]}
    keys = {"time": "time", "entity": "entity", "target": "y", "horizon": 2, "checks": [], "workers": 0}
    cv = bf.Rolling(test=30, splits=4, purge=1)
    drawn = bf.backtest(table(), Ridge(), cv, random={"samples": 3, "params": spaces}, **keys)
    for number, point in points(drawn):
        alone = run(Ridge(), features=point[FEATURES], split=ROLLING | {"train": point[WINDOW]})
        assert scores(drawn, number) == pytest.approx(scores(alone))


@pytest.mark.parametrize(
    ("model", "grid", "split", "message"),
    [
        (Ridge(), {WINDOW: [30]}, {"scheme": "expanding"}, "only places the tests"),
        (Ridge(), {WINDOW: [30]}, {"scheme": "by_entity"}, "no such window"),
        (Ridge(), {}, ROLLING, "rolling needs `train`"),
        (Ridge(), {WINDOW: [30, None]}, ROLLING, "not null"),
        (Ridge(), {WINDOW: [30, "3mo"]}, ROLLING, "cannot be compared"),
        (Ridge(), {WINDOW: [2, 50]}, ROLLING, "leaves the window 2 no training rows"),
        (Ridge(), {WINDOW: ["30D", "1mo"]}, {"scheme": "rolling", "test": 1}, "longer in others"),
        (Ridge(), {FEATURES: ["a", "b"]}, {}, "must list at least 1 column"),
        (Ridge(), {FEATURES: [["a"], ["y"]]}, {}, "'y' is the target"),
        (Ridge(), {HALF_LIFE: [0]}, {}, "must be above 0"),
        (KNeighborsRegressor(), {HALF_LIFE: [None, 5]}, {}, "takes no sample weights"),
        (len, {HALF_LIFE: [5]}, {}, "no effect on a model that is not fitted"),
    ],
)
def test_refusals(model, grid, split, message):
    with pytest.raises(bf.InputError, match=message):
        run(model, grid, split=split, features=["a"])


def test_sets_are_named_by_what_tells_them_apart():
    every = ["momentum", "value", "quality", "size"]
    names = set_names([every, every[1:], ["size"]], every)
    assert names == ["all 4", "all but momentum", "size"]
