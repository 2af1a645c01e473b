import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import backfold

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(900, 4)), columns=["steady", "early", "idle", "y"]).assign(
    t=pd.date_range("2020", periods=900, tz="Europe/Paris")
)
FRAME["y"] = FRAME["steady"] + FRAME["early"] * (FRAME.index < 450) + 0.3 * FRAME["y"]


def importance(model, cv=None, frame=FRAME, workers=0, **keys):
    keys = {"time": "t", "target": "y", "horizon": 0, "checks": ["importance"]} | keys
    return backfold.backtest(frame, model, cv, workers=workers, **keys).importance


def test_importance_is_the_fall_of_the_metric_in_each_block():
    table = importance(Ridge(), metrics=["neg_mean_squared_error"])
    falls = table.pivot(index="start", columns="feature", values="importance")
    assert falls.index.tolist() == FRAME["t"][::150].tolist()
    # Permuting a feature of variance 1 and slope 1 adds 2 to the squared error.
    assert falls["steady"].mean() == pytest.approx(2, abs=0.3)
    assert falls["idle"].abs().max() < 0.05
    assert falls["early"][:3].min() > 0.3 > falls["early"][3:].max()


def test_it_is_measured_out_of_sample_and_is_the_same_on_workers():
    frame = FRAME.assign(y=RANDOM.normal(size=900))
    here, there = (importance(DecisionTreeRegressor(), frame=frame, workers=count) for count in (0, 2))
    assert abs(here["importance"].mean()) < 0.2
    pd.testing.assert_frame_equal(here, there)


def test_text_features_and_a_training_set_of_one_class():
    frame = FRAME.assign(kind=np.where(FRAME["idle"] > 0.3 * FRAME["early"], "a", "b"))
    frame["y"] = (frame["idle"] > 0) & (frame.index > 160)
    keys = {"features": ["steady", "kind"], "metrics": ["accuracy"]}
    falls = importance(LogisticRegression(), backfold.Expanding(5), frame, **keys).groupby("feature")[
        "importance"
    ]
    assert falls.first().tolist() == [0, 0]
    assert falls.last()["kind"] > 0.2 > falls.last()["steady"]


def test_a_block_of_one_row_still_shows_what_matters():
    table = importance(Ridge(), backfold.Expanding(8, test=1), metrics=["neg_mean_squared_error"])
    assert table.groupby("feature")["importance"].mean().idxmax() == "steady"
