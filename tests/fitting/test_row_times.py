"""A user's `predict` and `transform` can ask for their rows' times."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import backfold


def hour_and_shop(intervals):
    assert list(intervals) == ["time", "entity"]
    return (intervals["time"].dt.hour + 100.0 * (intervals["entity"] == "b")).to_numpy()


class Timed(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X, *, intervals):
        return hour_and_shop(intervals)


class Hours(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X, *, intervals):
        return hour_and_shop(intervals)[:, None]


def table():
    times = pd.date_range("2021", periods=200, freq="h", tz="Asia/Tokyo").repeat(2)
    frame = pd.DataFrame({"time": times, "entity": ["a", "b"] * 200})
    return frame.assign(y=hour_and_shop(frame), x=np.random.default_rng(0).normal(size=400))


MODELS = [
    Timed(),
    make_pipeline(StandardScaler(), Timed()),
    make_pipeline(Hours(), LinearRegression()),
    make_pipeline(ColumnTransformer([("hours", Hours(), ["x"])]), LinearRegression()),
    VotingRegressor([("a", Timed()), ("b", make_pipeline(Hours(), LinearRegression()))]),
    backfold.TemporalEnsemble(Timed(), weights="performance"),
]


@pytest.mark.parametrize("model", MODELS)
def test_times_reach_the_sweep_the_checks_and_the_saved_model(model, tmp_path):
    frame, keys = table(), {"time": "time", "entity": "entity", "target": "y", "horizon": 1, "workers": 0}
    checks = ["shuffled", "walk_forward", "importance"]
    result = backfold.backtest(frame, model, checks=checks, out=tmp_path / "run", **keys)
    assert result.summary["fits"]["failed"] == 0
    assert not [note for note in result.summary["notes"] if "left out" in note]
    assert not {one["kind"] for one in result.summary["audit"]} & {"looks_ahead", "causality"}
    elsewhere = frame.assign(time=frame["time"].dt.tz_convert("UTC")).sample(frac=1, random_state=0)
    for made, rows in (result.predictions, frame), (result.predict(elsewhere), elsewhere):
        np.testing.assert_allclose(made["prediction"], rows["y"].to_numpy()[made["row"]], atol=1e-8)


def test_times_reach_out_of_fold_predictions():
    frame = table()
    cv = backfold.Expanding(3, horizon=1, time="time", entity="entity")
    made = backfold.out_of_fold_predict(Timed(), frame, frame["y"], cv)
    np.testing.assert_array_equal(made["prediction"], frame["y"][made["row"]])


def within_date(X, intervals):
    return X.groupby(intervals["time"]).rank(pct=True)


class WithinDate(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, *, intervals):
        assert intervals.index.equals(X.index)
        self.fitted_ = True
        return self

    def transform(self, X, *, intervals):
        return within_date(X, intervals)


@pytest.mark.parametrize("step", [WithinDate(), FunctionTransformer(within_date)])
@pytest.mark.parametrize("nested", [False, True])
def test_a_rank_within_the_date_is_exact_and_no_leak(step, nested):
    frame = table()
    frame["y"] = frame.groupby("time")["x"].rank(pct=True)
    first = ColumnTransformer([("ranks", make_pipeline(step), ["x"])]) if nested else step
    model, keys = make_pipeline(first, LinearRegression()), {"time": "time", "entity": "entity", "horizon": 1}
    result = backfold.backtest(frame, model, backfold.Expanding(2), target="y", checks=[], workers=0, **keys)
    assert not {one["kind"] for one in result.summary["audit"]} & {"looks_ahead", "causality"}
    cv = backfold.Expanding(2, time=frame["time"], horizon=1)
    alone = backfold.out_of_fold_predict(model, frame[["x"]], frame["y"], cv)
    for made in result.predictions, result.predict(frame), alone:
        np.testing.assert_allclose(made["prediction"], frame["y"][made["row"]], atol=1e-6)


def test_times_reach_the_inner_folds_of_a_search_and_a_stack():
    frame, timed = table(), make_pipeline(Hours(), LinearRegression())
    keys = {"time": "time", "entity": "entity", "target": "y", "horizon": 0, "workers": 0, "checks": []}
    search = GridSearchCV(timed, {"linearregression__fit_intercept": [True, False]}, cv=2)
    fitted = backfold.backtest(frame, search, backfold.Holdout(), **keys).model().estimator
    np.testing.assert_allclose(fitted.cv_results_["mean_test_score"], 1)
    stack = StackingRegressor([("timed", Timed())], LinearRegression(), cv=3)
    made = backfold.backtest(frame, stack, backfold.Holdout(), **keys).predict(frame)
    np.testing.assert_allclose(made["prediction"], frame["y"][made["row"]], atol=1e-8)
