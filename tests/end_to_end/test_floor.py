"""`data.floor` raises an estimator's forecasts, in the backtest and in the saved model alike."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRanker
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from backfold.errors import InputError

X = np.random.default_rng(0).normal(size=200)
TABLE = pd.DataFrame({"t": range(200), "x": X, "y": (3 * X).clip(0).round()})
KEYS = {"time": "t", "target": "y", "horizon": 0, "checks": [], "metrics": "mae", "workers": 0}


@pytest.mark.parametrize("sharing", [True, False])
def test_forecasts_and_scores_stop_at_the_floor_though_the_store_holds_lower_ones(tmp_path, sharing):
    keys = KEYS | {"sharing": sharing, "store": tmp_path}
    free, raised = (bf.backtest(TABLE, Ridge(), bf.Holdout(), floor=one, **keys) for one in (None, 0))
    assert free.predictions["prediction"].min() < 0
    expected = free.predictions["prediction"].clip(lower=0)
    np.testing.assert_array_equal(raised.predictions["prediction"], expected)
    errors = expected - TABLE["y"].to_numpy()[raised.predictions["row"]]
    assert -raised.candidates["mean"].iloc[0] == pytest.approx(errors.abs().mean())
    saved = Ridge().fit(TABLE[["x"]], TABLE["y"]).predict(TABLE[["x"]])
    np.testing.assert_allclose(raised.predict(TABLE)["prediction"], saved.clip(0))


def test_classes_have_no_floor():
    with pytest.raises(InputError, match="floor` is for forecasts of values"):
        bf.backtest(TABLE.assign(y=X > 0), LogisticRegression(), floor=0, **KEYS | {"metrics": "accuracy"})


def test_a_floor_that_the_target_goes_below_is_refused():
    with pytest.raises(InputError, match="is 0, but the target goes down to -1"):
        bf.backtest(TABLE.assign(y=TABLE["y"] - 1), Ridge(), floor=0, **KEYS)


def test_a_floor_would_tie_a_rankers_scores():
    table = TABLE.assign(t=TABLE["t"] // 5, e=TABLE["t"] % 5)
    with pytest.raises(InputError, match="is a ranker"):
        bf.backtest(table, LGBMRanker(), floor=0, entity="e", **KEYS | {"metrics": "rank_ic"})
