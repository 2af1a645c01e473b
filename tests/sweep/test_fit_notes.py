"""Fallbacks to clone-and-fit and the fits' warnings, in a first run and in a rerun from the store."""

import warnings

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import backfold as bf
from backfold.fitting.fast_paths.ridge import RidgePath
from tables import panel, run, scores


class OnSomeRows(RegressorMixin, BaseEstimator):
    def __init__(self, estimator=None):
        self.estimator = estimator

    def fit(self, X, y):
        self.fitted_ = clone(self.estimator).fit(X[::2], y[::2])
        return self

    def predict(self, X):
        return self.fitted_.predict(X)


def doubting(X):
    warnings.warn("These rows look odd.", stacklevel=1)
    return X


def said(result, words):
    return [note for note in result.summary["notes"] if words in note]


def fallbacks(result):
    (way,) = result.summary["ways"]
    return way["fallbacks"]


def test_a_fast_path_that_raises_is_counted_and_named_in_every_run(tmp_path, monkeypatch):
    def go(**keys):
        return run(panel(), Ridge(), grid={"alpha": [1, 9]}, **keys)

    sound = go()
    assert (fallbacks(sound), said(sound, "clone-and-fit")) == ([], [])
    monkeypatch.setattr(RidgePath, "forecasts", lambda *_: 1 / 0)
    runs = [go(store=tmp_path), go(store=tmp_path)]
    assert scores(runs[0]) == pytest.approx(scores(sound))
    runs += [go(store=tmp_path, metrics=["neg_mean_absolute_error"]) for _ in range(2)]
    assert [result.summary["fits"]["reused"] for result in runs] == [0, 30, 30, 30]
    for result in runs:
        assert fallbacks(result) == [{"cause": "it raised ZeroDivisionError: division by zero", "fits": 30}]
        assert "ZeroDivisionError" in said(result, "left 30 of 30 fits to clone-and-fit")[0]


def test_only_the_fits_that_were_declined_are_counted(tmp_path):
    table = panel().assign(x1=lambda rows: rows["x0"] + 1e-5 * rows["x1"])
    for _ in range(2):
        result = run(table, Ridge(), grid={"alpha": [0, 1]}, store=tmp_path, workers=1)
        (fallback,) = fallbacks(result)
        assert fallback["fits"] == 15
        assert "collinear" in fallback["cause"]
    assert fallbacks(run(table, Ridge(1), store=tmp_path)) == []


def test_no_fallback_is_reported_where_no_fast_path_was_planned(tmp_path):
    table = panel()
    table.loc[3, "x0"] = np.nan
    tree = DecisionTreeRegressor(max_depth=2)
    assert fallbacks(run(table, tree, store=tmp_path)) == [{"cause": "values are missing", "fits": 15}]
    unshared = run(table, tree, store=tmp_path, sharing=False)
    assert (unshared.summary["fits"]["reused"], fallbacks(unshared)) == (15, [])


def test_a_rerun_still_says_that_inner_splits_are_not_purged(tmp_path):
    for reused, metric in [(0, "r2"), (15, "r2"), (15, "neg_mean_absolute_error")]:
        result = run(panel(), OnSomeRows(RidgeCV()), store=tmp_path, metrics=[metric])
        assert result.summary["fits"]["reused"] == reused
        assert said(result, "splits inside it are not purged")


def test_a_warning_stays_with_each_candidate_that_shares_its_step_and_with_no_other(tmp_path):
    models = {
        name: make_pipeline(FunctionTransformer(doubting), model)
        for name, model in {"ridge": Ridge(), "tree": DecisionTreeRegressor()}.items()
    } | {"quiet": LinearRegression()}
    run(panel(), models, store=tmp_path)
    for name, model in models.items():
        alone = run(panel(), model, store=tmp_path)
        assert alone.summary["fits"]["reused"] == 15
        assert bool(said(alone, "look odd")) == (name != "quiet")


def test_a_rerun_still_says_that_a_training_set_holds_one_class(tmp_path):
    table = panel()
    table.loc[:70, "two"] = 0
    for _ in range(2):
        result = run(table, LogisticRegression(), bf.Expanding(4), target="two", store=tmp_path)
        assert said(result, "holds one class")
