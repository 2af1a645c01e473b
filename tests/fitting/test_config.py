"""scikit-learn's configuration, which workers do not inherit."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import backfold as bf
from tables import panel, run, scores


def by_name():
    return make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["x1"])), Ridge())


def test_workers_fit_under_the_callers_configuration(tmp_path):
    with config_context(transform_output="pandas"):
        here, there = (run(panel(), by_name(), workers=n, out=tmp_path / str(n)) for n in (0, 1))
        np.testing.assert_array_equal(
            there.predict(panel())["prediction"], here.predict(panel())["prediction"]
        )
    np.testing.assert_array_equal(scores(there), scores(here))


def test_only_settings_that_can_change_a_fit_are_in_its_key(tmp_path):
    def reused(**config):
        with config_context(**config):
            return run(panel(), Ridge(), store=tmp_path).summary["fits"]["reused"]

    assert [reused(), reused(display="text")] == [0, 15]
    assert [reused(transform_output="pandas"), reused(transform_output="pandas")] == [0, 15]
    assert reused(enable_metadata_routing=True) == 0


WEIGHTED = {
    "pipeline": ("y", make_pipeline(StandardScaler(), Ridge(50))),
    "own folds": ("y", RidgeCV()),
    "search": ("y", GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 90]}, cv=2)),
    "bagging": ("y", BaggingRegressor(Ridge(), n_estimators=2)),
    "stack": ("y", StackingRegressor([("ridge", Ridge())], RidgeCV(), cv=2)),
    "calibration": ("two", CalibratedClassifierCV(LogisticRegression(), cv=2)),
}


def weighted(model, out, target="y", **keys):
    result = run(panel(), model, bf.Holdout(), target=target, weight="w", out=out, **keys)
    return np.r_[scores(result).ravel(), result.predict(panel())["prediction"]]


@pytest.mark.parametrize("name", WEIGHTED)
def test_metadata_routing_changes_no_weighted_fit(name, tmp_path):
    target, model = WEIGHTED[name]
    with config_context(enable_metadata_routing=True):
        routed = weighted(model, tmp_path / "on", target)
    np.testing.assert_array_equal(routed, weighted(model, tmp_path / "off", target))


@pytest.mark.parametrize("keys", [{"workers": 1}, {"sharing": False}])
def test_requested_weights_reach_a_pipelines_last_step_alone(keys, tmp_path):
    with config_context(enable_metadata_routing=True):
        steps = [step.set_fit_request(sample_weight=True) for step in (StandardScaler(), Ridge(50))]
        routed = weighted(make_pipeline(*steps), tmp_path / "on", **keys)
    np.testing.assert_allclose(routed, weighted(WEIGHTED["pipeline"][1], tmp_path / "off"))


def test_a_search_follows_the_users_requests(tmp_path):
    def search(scored_with_weights):
        ridge = Ridge().set_fit_request(sample_weight=True)
        model = GridSearchCV(ridge.set_score_request(sample_weight=scored_with_weights), {"alpha": [1]})
        out = tmp_path / str(scored_with_weights)
        return run(panel(), model, weight="w", out=out).model().estimator.best_score_

    with config_context(enable_metadata_routing=True):
        assert search(True) != pytest.approx(search(False))


def test_a_saved_model_predicts_under_any_configuration(tmp_path):
    with config_context(transform_output="pandas"):
        wanted = run(panel(), by_name(), out=tmp_path).predict(panel())["prediction"]
    for config in ({}, {"transform_output": "polars", "enable_metadata_routing": True}):
        with config_context(**config):
            np.testing.assert_array_equal(
                bf.Result.load(tmp_path).predict(panel(), trust=True)["prediction"], wanted
            )
