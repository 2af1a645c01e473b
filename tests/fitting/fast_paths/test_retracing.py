import threading

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from backfold.fitting.fast_paths import logistic as fast_path
from backfold.fitting.fast_paths import retracing
from differential import answered, assert_agrees, data, logistic, planned, swept
from hard_problems import HOLDOUT, hard_table


@pytest.fixture
def no_optima(monkeypatch):
    monkeypatch.setattr(fast_path, "_MOST_COEFFICIENTS", 0)


@pytest.mark.usefixtures("no_optima")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_it_stops_where_scikit_learn_does(classes, intercept):
    models = [logistic(20, fit_intercept=intercept), logistic(30, class_weight="balanced")]
    models += [make_pipeline(StandardScaler(), logistic(one, fit_intercept=intercept)) for one in (0.1, 10)]
    plan = planned(data("correlated", classes), models, weight="w")
    assert answered(plan) == 4
    assert_agrees(plan, 1e-9)


def test_collinear_columns_stay_on_the_fast_path_whatever_the_other_members():
    frame = hard_table("collinear", 1, 2, (2000, 20))
    plan = planned(
        frame, [make_pipeline(StandardScaler(), logistic(one)) for one in (0.001, 0.01, 0.1)], HOLDOUT
    )
    assert answered(plan, 0) == 3
    assert_agrees(plan, 1e-9, 0)
    np.testing.assert_allclose(swept(plan, 0, only=[1])[0], swept(plan, 0)[1], rtol=0, atol=1e-10)


@pytest.mark.usefixtures("no_optima")
@pytest.mark.parametrize(
    ("flaw", "model"),
    [
        ("scaled", logistic(1, max_iter=10_000)),
        ("correlated", logistic(0.01, max_iter=25, tol=1e-12)),
        ("float32", logistic(1)),
        ("none", logistic(1, solver="newton-cg")),
    ],
)
def test_steps_that_cannot_be_retraced_are_left_to_clone_and_fit(flaw, model):
    plan, threads = planned(data(flaw, 3), [model]), set(threading.enumerate())
    assert answered(plan) == 0
    assert set(threading.enumerate()) <= threads


def test_a_version_that_searches_in_another_way_is_noticed(monkeypatch):
    minimize = retracing.minimize
    monkeypatch.setattr(retracing, "minimize", lambda f, start, **rest: minimize(f, start + 1e-3, **rest))
    assert not retracing._is_scikit_learns_search.__wrapped__()
