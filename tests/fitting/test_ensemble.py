import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import backfold
from backfold import InputError, TemporalEnsemble

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 2))
Y = X[:, 0] * np.where(np.arange(200) < 80, -1, 1) + 0.1 * RANDOM.normal(size=200)
WINDOWS = [slice(0, 100), slice(50, 150), slice(100, 200)]


@pytest.mark.parametrize(("weights", "shares"), [("uniform", [1, 1, 1]), ("recency", [1, 2, 4])])
def test_it_blends_one_fit_a_window(weights, shares):
    weight = RANDOM.uniform(size=200)
    model = TemporalEnsemble(Ridge(), windows=3, weights=weights).fit(X, Y, weight)
    each = [Ridge().fit(X[rows], Y[rows], weight[rows]).predict(X) for rows in WINDOWS]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), np.average(each, 0, shares))
    assert is_regressor(model)
    assert not hasattr(model, "predict_proba")


def test_performance_weights_come_from_a_purged_tail():
    model = TemporalEnsemble(Ridge(), windows=3, weights="performance", horizon=20).fit(X, Y)
    before_the_gap = [slice(0, 70), slice(35, 105), slice(70, 140)]
    errors = np.array(
        [np.mean((Ridge().fit(X[rows], Y[rows]).predict(X[160:]) - Y[160:]) ** 2) for rows in before_the_gap]
    )
    np.testing.assert_allclose(model.weights_, (1 / errors) / (1 / errors).sum())
    assert model.windows_["end"].tolist() == [99, 149, 199]


def test_windows_follow_the_times_and_keep_them_whole():
    times = pd.date_range("2020", periods=50).repeat(4)
    frame, order = pd.DataFrame(X, times), RANDOM.permutation(200)
    intervals = pd.DataFrame({"time": times, "label_end": times})
    model = TemporalEnsemble(Ridge(), windows=4, size=0.33)
    by_index = clone(model).fit(frame.iloc[order], Y[order])
    by_intervals = clone(model).fit(X[order], Y[order], intervals=intervals.iloc[order])
    assert by_index.windows_["rows"].tolist() == [64] * 4
    for fitted in (by_index, by_intervals):
        np.testing.assert_allclose(fitted.predict(X), model.fit(frame, Y).predict(X))


@pytest.mark.parametrize("weights", ["uniform", "performance"])
@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_classes_are_aligned_where_a_window_lacks_some(estimator, weights):
    labels = np.where(np.arange(200) < 70, "m", np.where(X[:, 0] > 0, "z", "a"))
    model = TemporalEnsemble(estimator, size=0.3, weights=weights).fit(X, labels)
    assert is_classifier(model)
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert model.score(X[100:], labels[100:]) > 0.8
    assert hasattr(model, "predict_proba") == hasattr(estimator, "predict_proba")
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_it_can_be_searched_over():
    search = GridSearchCV(
        TemporalEnsemble(Ridge()), {"weights": ["uniform", "recency"]}, cv=TimeSeriesSplit(3)
    )
    assert search.fit(X, Y).best_params_ == {"weights": "recency"}


def test_a_perfect_window_takes_all_the_weight():
    model = TemporalEnsemble(DummyRegressor(), windows=2, weights="performance").fit(X, np.arange(200) >= 80)
    assert model.weights_.tolist() == [0, 1]


@pytest.mark.parametrize("estimator", ["Ridge", "LogisticRegression"])
def test_it_is_a_model_of_a_study(estimator):
    frame = pd.DataFrame({"t": range(200), "x": X[:, 1], "y": X[:, 1] + X[:, 0]})
    step = {
        "class": "backfold.TemporalEnsemble",
        "params": {"estimator": {"class": f"sklearn.linear_model.{estimator}"}},
    }
    study = {
        "data": {"time": "t", "target": "y", "horizon": 2, "weight": "uniqueness"},
        "models": {"blend": {"steps": [step], "grid": {"weights": ["recency", "performance"]}}},
        "split": {"scheme": "purged_kfold", "splits": 3},
        "checks": [],
        "store": None,
    }
    result = backfold.Study(study, frame if estimator == "Ridge" else frame.assign(y=frame["y"] > 0)).run(
        workers=0
    )
    assert (result.verdict, result.summary["fits"]["failed"]) == ("skill", 0)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"weights": "recent"}, "Did you mean 'recency'"),
        ({"windows": 0}, "`windows`"),
        ({"size": 30}, "`size`"),
        ({"weights": "performance", "horizon": 190}, "no room"),
    ],
)
def test_bad_parameters_are_refused(params, words):
    with pytest.raises(InputError, match=words):
        TemporalEnsemble(Ridge(), **params).fit(X, Y)


def test_a_study_refuses_bad_parameters_before_any_fit():
    frame, model = pd.DataFrame({"t": range(200), "x": X[:, 0], "y": Y}), TemporalEnsemble(Ridge(), windows=0)
    with pytest.raises(InputError, match="`windows`"):
        backfold.backtest(frame, model, time="t", target="y", horizon=0, workers=0)
