"""A split's fitted model must not depend on that split's test rows."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn import ensemble, linear_model
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from xgboost import XGBClassifier

import backfold
from backfold.fitting.fast_paths import clone_and_fit as module

STOPPING = {"early_stopping": True, "n_iter_no_change": 2, "max_iter": 6}
MODELS = {
    "scaler": make_pipeline(StandardScaler(), Ridge()),
    "histogram": ensemble.HistGradientBoostingRegressor(**STOPPING),
    "gradient": ensemble.GradientBoostingRegressor(n_estimators=6, n_iter_no_change=2),
    "network": MLPRegressor(hidden_layer_sizes=(3,), **STOPPING),
    "descent": linear_model.SGDRegressor(**STOPPING),
    "lightgbm": LGBMRegressor(n_estimators=6, early_stopping_rounds=2, verbose=-1),
    "xgboost": XGBClassifier(n_estimators=6, early_stopping_rounds=2),
    "encoder": make_pipeline(
        make_column_transformer((TargetEncoder(), ["kind"]), remainder="passthrough"), Ridge()
    ),
    "calibration": CalibratedClassifierCV(LogisticRegression(), cv=2),
    "stacking": ensemble.StackingRegressor([("a", Ridge())], Ridge(), cv=2),
    "path": linear_model.LassoCV(cv=2, alphas=5),
    "search": GridSearchCV(Ridge(), {"alpha": [1, 30]}, cv=2),
    "windows": backfold.TemporalEnsemble(Ridge(), windows=2, weights="performance"),
}


def rows(seed, classes):
    random = np.random.default_rng(seed)
    x, kind, time = random.normal(size=360), random.integers(0, 3, 360), np.arange(360) // 2
    y = x + kind - 1 + random.normal(size=360)
    y = np.where(y > 0, "up", "down") if classes else y
    return pd.DataFrame({"t": time, "end": time + random.integers(0, 4, 360), "x": x, "kind": kind, "y": y})


@pytest.mark.parametrize("name", MODELS)
def test_changing_a_splits_test_rows_leaves_its_model_unchanged(name, monkeypatch):
    model, fit, said = MODELS[name], module.clone_and_fit, []
    frame, other = (rows(seed, is_classifier(model)) for seed in (0, 1))
    tested = frame["t"].between(60, 119)

    def noting(estimator, sample, **keys):
        fitted, probe = fit(estimator, sample, **keys), frame[["x", "kind"]]
        predict = getattr(fitted, "predict_proba", fitted.predict)
        trained_on_them = bool(np.isin(sample.timeline.time, frame["t"][tested]).any())
        said[-1][trained_on_them] = predict(
            probe if isinstance(sample.features, pd.DataFrame) else probe.to_numpy()
        )
        return fitted

    monkeypatch.setattr(module, "clone_and_fit", noting)
    changed = frame.assign(
        **{column: frame[column].mask(tested, other[column]) for column in ("x", "kind", "y")}
    )
    keys = {
        "time": "t",
        "target": "y",
        "label_end": "end",
        "weight": "uniqueness",
        "checks": [],
        "sharing": False,
    }
    for table in (frame, changed):
        said.append({})
        result = backfold.backtest(table, model, backfold.PurgedKFold(3), workers=0, **keys)
        assert result.summary["fits"]["failed"] == 0
    np.testing.assert_array_equal(said[0][False], said[1][False])
    assert not np.array_equal(said[0][True], said[1][True])
