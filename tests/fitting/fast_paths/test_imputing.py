import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from backfold.fitting.fast_paths import preprocessing
from backfold.fitting.fold_data import FoldData
from differential import answered, assert_agrees, data, logistic, planned, swept

STRATEGIES = ["mean", "median", "most_frequent", "constant"]


def with_gaps(frame, seed=0):
    """Gaps at random, at the start, in one row, and in a column of few values. x4 is complete."""
    random, time = np.random.default_rng(seed), frame["t"] / len(frame)
    return frame.assign(
        x0=frame["x0"].mask(random.random(len(frame)) < 0.3),
        x1=frame["x1"].mask(time < 0.3),
        x2=frame["x2"].mask(frame["t"] == len(frame) // 2),
        x3=frame["x3"].round().mask(random.random(len(frame)) < 0.1),
    )


@pytest.fixture
def no_copies(monkeypatch):
    """Clone-and-fit, and any step that is really fitted, fail."""
    monkeypatch.delattr(FoldData, "transformed")


@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    order=st.sampled_from(["i", "is", "si"]),
    flaw=st.sampled_from(["none", "float32", "constant", "scaled", "far"]),
    roles=st.sampled_from([{}, {"weight": "w"}, {"weight": "uniqueness"}, {"half_life": 100}]),
    flags=st.tuples(*[st.booleans()] * 5),
    seed=st.integers(0, 999),
)
def test_imputed_models_agree(strategy, order, flaw, roles, flags, seed):
    indicate, keep, intercept, empty, classify = flags
    frame = with_gaps(data(flaw, 3 * classify, seed=seed), seed)
    if empty:
        frame["x1"] = frame["x1"].mask(frame["t"] >= 40).fillna(frame["x4"].mask(frame["t"] >= 40))
    steps = {
        "i": SimpleImputer(
            strategy=strategy,
            fill_value=[None, 2.5][seed % 2],
            add_indicator=indicate,
            keep_empty_features=keep,
        ),
        "s": StandardScaler(),
    }
    models = [RidgeClassifier(3)] if classify else [Ridge(0.1), Ridge(300), Lasso(0.01, tol=1e-8)]
    models = [
        make_pipeline(*map(steps.get, order), one.set_params(fit_intercept=intercept)) for one in models
    ]
    assert_agrees(planned(frame, models, **roles), 2e-5 if flaw == "float32" else 1e-6, seed % 10)


@pytest.mark.usefixtures("no_copies")
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("most_indicated", [500, 0])
def test_no_training_set_is_copied(strategy, most_indicated, monkeypatch):
    monkeypatch.setattr(preprocessing, "_MOST_INDICATED", most_indicated)
    frame = with_gaps(data(rows=6000)).assign(x5=np.nan, x2=lambda frame: frame["x2"].fillna(0))
    steps = SimpleImputer(strategy=strategy, add_indicator=True), StandardScaler()
    plan = planned(frame, [make_pipeline(*steps, Ridge(100))], weight="w")
    assert_agrees(plan, 1e-9, 3)
    frame["y"] = frame["y"] > 0
    assert_agrees(planned(frame, [make_pipeline(*steps, logistic(10))]), 5e-3)


@pytest.mark.usefixtures("no_copies")
@pytest.mark.parametrize("strategy", ["mean", "median", "constant"])
def test_the_scaler_may_come_first(strategy):
    imputer = SimpleImputer(strategy=strategy, fill_value=-2, add_indicator=True)
    plan = planned(
        with_gaps(data("scaled", rows=6000)), [make_pipeline(StandardScaler(), imputer, Ridge(99))]
    )
    assert_agrees(plan, 1e-9)


@pytest.mark.usefixtures("no_copies")
def test_a_mean_in_single_precision_is_rounded_as_scikit_learn_rounds_it():
    frame = with_gaps(data("float32", rows=60_000))
    frame["x0"] = frame["x0"].round() / np.float32(10) + np.float32(5)
    assert_agrees(planned(frame, [make_pipeline(SimpleImputer(), StandardScaler(), Ridge())]), 2e-5)


def test_an_empty_feature_is_warned_of():
    plan = planned(data().assign(x2=np.nan), [make_pipeline(SimpleImputer(), Ridge())])
    (family,) = plan.context.families
    fold_data = FoldData(plan.table, plan.context.scheme, plan.folds.folds[0].train, np.arange(9), {})
    with pytest.warns(UserWarning, match=r"without any observed values: \[2\]"):
        family.fast_path.forecasts(list(family.specs.values()), fold_data)


@pytest.mark.parametrize(
    "imputer",
    [
        SimpleImputer(strategy=np.max),
        SimpleImputer(missing_values=0),
        SimpleImputer().set_output(transform="pandas"),
    ],
)
def test_other_imputers_are_fitted_as_any_other_step(imputer):
    plan = planned(data().round(), [make_pipeline(imputer, Ridge())])
    assert answered(plan) == 1
    assert_agrees(plan, 1e-6)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_test_row_reaches_an_imputer(strategy):
    frame = with_gaps(data(rows=7000))
    models = [make_pipeline(SimpleImputer(strategy=strategy, add_indicator=True), StandardScaler(), Ridge())]
    plan = planned(frame, models)
    test = plan.folds.test_rows(5).index(plan.table.timeline)[:-50]
    frame.loc[test, ["x0", "x3"]] = 1e6
    frame.loc[test, ["x1", "x4"]] = np.nan
    other = planned(frame, models)
    swept(other, 0)
    np.testing.assert_array_equal(swept(other)[0][:, -50:], swept(plan)[0][:, -50:])


def test_a_fit_takes_far_less_memory_than_its_rows():
    values = np.random.default_rng(0).normal(size=(40_000, 40))
    values[values > 2] = np.nan
    frame = (
        pd.DataFrame(values)
        .add_prefix("x")
        .assign(t=np.arange(len(values)), y=np.sin(np.arange(len(values))))
    )
    plan = planned(frame, [make_pipeline(SimpleImputer(), StandardScaler(), Ridge())])
    swept(plan, 0)
    tracemalloc.start()
    try:
        swept(plan)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 3
    finally:
        tracemalloc.stop()
