from collections import Counter

import joblib
import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from threadpoolctl import threadpool_info

import backfold as bf
from differential import assert_agrees, data, fast_paths, planned, swept

CALLS = Counter()


class Shift(TransformerMixin, BaseEstimator):
    """Counts its calls, writes into its input, and treats training rows differently."""

    def __init__(self, by=1.0):
        self.by = by

    def fit_transform(self, X, y):
        CALLS["fit", self.by] += 1
        self.fitted_ = True
        X += self.by
        return X

    def fit(self, X, y):
        raise NotImplementedError

    def transform(self, X):
        CALLS["transform", self.by] += 1
        X += self.by / 2
        return X


class Overwriter(RegressorMixin, BaseEstimator):
    def __init__(self, power=1):
        self.power = power

    def fit(self, X, y):
        self.level_ = np.mean(np.asarray(X) ** self.power) + y.mean()
        X *= 0
        y *= 0
        return self

    def predict(self, X):
        predicted = np.asarray(X)[:, 0] + self.level_
        X *= 0
        return predicted


def branching():
    return [
        make_pipeline(Shift(first), "passthrough", Shift(second), Overwriter(power))
        for power in (1, 2)
        for second in (10, 20)
        for first in (1, 2)
    ]


def test_common_steps_are_fitted_and_applied_once_whatever_the_order_of_the_grid():
    plan = planned(data(), branching())
    CALLS.clear()
    swept(plan)
    assert {(call, by): 1 + (by > 2) for call in ("fit", "transform") for by in (1, 2, 10, 20)} == CALLS
    assert all("fitted once" in reason for _, reason in fast_paths(plan))
    assert_agrees(plan, 0)


def test_one_switch_turns_all_sharing_off():
    forests = [RandomForestRegressor(size) for size in (1, 2)]
    plan = planned(data(), [*branching(), Ridge(), *forests], sharing=False)
    CALLS.clear()
    swept(plan)
    assert set(CALLS.values()) == {4}
    assert set(fast_paths(plan)) == {("plain", "sharing is off")}


def test_steps_that_only_look_alike_are_kept_apart():
    steps = [FunctionTransformer(lambda X, power=power: X**power) for power in (1, 2)]
    assert_agrees(planned(data(), [make_pipeline(step, KNeighborsRegressor()) for step in steps]), 0)


def test_a_step_that_writes_into_an_array_spoils_no_other_candidate():
    scaled = make_pipeline(StandardScaler(copy=False), KNeighborsRegressor())
    assert_agrees(planned(data("scaled"), [KNeighborsRegressor(), scaled, KNeighborsRegressor(3)]), 0)


def test_a_shared_step_keeps_its_purged_folds():
    frame = data().assign(x0=lambda frame: frame["t"] // 4 % 20)
    models = [make_pipeline(TargetEncoder(), KNeighborsRegressor(count)) for count in (3, 5)]
    np.testing.assert_array_equal(swept(planned(frame, models)), swept(planned(frame, models, sharing=False)))


class Negated(Pipeline):
    def predict(self, X):
        return -super().predict(X)


def test_a_subclass_of_pipeline_stays_whole():
    assert_agrees(planned(data(), [Negated([("scale", StandardScaler()), ("ridge", Ridge())])]), 0)


class Threads(RegressorMixin, BaseEstimator):
    """Predicts the most threads that it could have used."""

    def __init__(self, n_jobs=None):
        self.n_jobs = n_jobs

    def fit(self, X, y):
        pools = [pool["num_threads"] for pool in threadpool_info()]
        self.most_ = max(self.n_jobs, joblib.effective_n_jobs(4), *pools)
        return self

    def predict(self, X):
        return np.full(len(X), self.most_)


@pytest.mark.parametrize("sharing", [True, False])
def test_a_fit_has_one_thread(sharing):
    plan = planned(data(), [make_pipeline(StandardScaler(), Threads(8)), LGBMRegressor()], sharing=sharing)
    assert (swept(plan, only=[0])[0] == 1).all()
    (booster,) = (family.specs[1].model for family in plan.context.families if 1 in family.members)
    assert booster.n_jobs == 1
    assert plan.candidates[0].estimator[-1].n_jobs == 8


class Counted(RegressorMixin, BaseEstimator):
    def __init__(self, level=0):
        self.level = level

    def fit(self, X, y):
        CALLS["fit", self.level] += 1
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return X["x0"] * self.level + self.mean_


def test_nested_cpcv_fits_equal_training_sets_once():
    keys = {"time": "t", "target": "y", "horizon": 2, "grid": {"level": [0, 1]}, "checks": ["nested"]}
    CALLS.clear()
    bf.backtest(data(), Counted(), bf.CPCV(10, 2), workers=0, **keys)
    # The last is the look-ahead audit's.
    assert CALLS["fit", 0] == 45 + 120 + 1


def test_a_family_too_large_for_memory_is_fitted_in_parts(monkeypatch):
    plan = planned(data(), [Ridge(alpha) for alpha in range(1, 40)])
    monkeypatch.setattr("backfold.fitting.batch._UNSCORED_BYTES", 5000)
    assert len(swept(plan)) == 39
    assert_agrees(plan, 1e-9)


def test_a_large_table_is_sliced_anew_for_each_fit(monkeypatch):
    monkeypatch.setattr("backfold.fitting.fold_data._SPARE_BYTES", 1)
    assert_agrees(planned(data(), [Overwriter(1), Overwriter(2), *branching()]), 0)
