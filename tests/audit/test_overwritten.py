import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import backfold

RANDOM = np.random.default_rng(0)
DEMAND = RANDOM.normal(500, 100, 900)
FORECAST = DEMAND + RANDOM.normal(0, 60, 900)
SOME = RANDOM.random(900) < 0.3
STICKY = np.repeat(RANDOM.normal(size=301).cumsum(), 3)
CASES = {
    "overwritten": (DEMAND, np.where(SOME, DEMAND, FORECAST), True),
    "overwritten, whole numbers": (DEMAND.round(), np.where(SOME, DEMAND, FORECAST).round(), True),
    "a close forecast of whole numbers": (DEMAND.round(), (DEMAND + RANDOM.normal(0, 1, 900)).round(), False),
    "sales capped by stock": (np.minimum(DEMAND, FORECAST), FORECAST, False),
    "a price that seldom changes": (STICKY[1:901], STICKY[:900], False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_column_that_was_overwritten_with_the_outcome_is_a_leak(case):
    target, column, leaks = CASES[case]
    study = {
        "data": {"time": "t", "target": "y", "horizon": 1},
        "models": {"m": {"estimator": DummyRegressor()}},
    }
    table = pd.DataFrame({"t": range(900), "planned": column, "y": target})
    findings = backfold.Study(study | {"store": None}, table).plan().findings
    assert [one.features for one in findings if one.kind == "overwritten"] == [("planned",)] * leaks
