"""Boosters split on text features as categories."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import backfold as bf
from backfold.fitting.categories import CategoryEncoder
from tables import run, scores

TEXT, NUMBER = "merchant [id]", "amount: <net>"


def payments(rows=9000):
    random = np.random.default_rng(0)
    merchant, x = random.integers(300, size=rows), random.normal(size=rows)
    odds = 2 * random.normal(size=300)[merchant] + x / 4
    names = pd.Series([f"m{one}" for one in merchant]).mask(random.random(rows) < 0.01)
    y = (odds + random.logistic(size=rows) > 0).astype(int)
    return pd.DataFrame({"t": np.arange(rows), NUMBER: np.where(x > 2, np.nan, x), TEXT: names, "y": y})


def run_payments(table, model, **keys):
    usual = {"entity": None, "features": [NUMBER, TEXT], "metrics": ["roc_auc"]}
    return run(table, model, bf.Holdout(), **(usual | keys))


def lightgbm(**params):
    return LGBMClassifier(n_estimators=30, verbose=-1, **params)


MODELS = {
    "lightgbm": lightgbm,
    "xgboost": lambda: XGBClassifier(n_estimators=30),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=30),
    "catboost": lambda: CatBoostClassifier(iterations=30),
    "after steps": lambda: make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), lightgbm()),
    "calibrated": lambda: CalibratedClassifierCV(XGBClassifier(n_estimators=20), cv=3),
    "lightgbm stopping": lambda: lightgbm(early_stopping_rounds=3),
    "xgboost stopping": lambda: XGBClassifier(n_estimators=30, early_stopping_rounds=3),
    "histogram stopping": lambda: HistGradientBoostingClassifier(max_iter=30, early_stopping=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_boosters_learn_hundreds_of_categories(tmp_path, name):
    table = payments()
    result = run_payments(table, MODELS[name](), out=tmp_path)
    assert scores(result).item() > 0.8
    whole = result.predict(table)["prediction"].to_numpy()
    few = table[:20].copy()
    few.loc[:1, [TEXT, NUMBER]] = [["a new one", 0.0], [None, 0.0]]
    scored = result.predict(few)["prediction"].to_numpy()
    assert scored[2:] == pytest.approx(whole[2:20])
    assert scored[0] == scored[1]


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram", "catboost"])
def test_a_feature_may_be_empty_in_all_training_rows(name):
    table = payments(500)
    table.loc[:420, TEXT] = None
    assert run_payments(table, MODELS[name]()).summary["fits"]["failed"] == 0


def test_lightgbm_gives_what_it_gives_by_hand():
    table = payments()
    found = run_payments(table, lightgbm(), horizon=0).predictions["prediction"]
    X = pd.DataFrame({"a": table[NUMBER], "b": table[TEXT].astype("category")})
    expected = lightgbm(n_jobs=1).fit(X[:7200], table["y"][:7200]).predict_proba(X[7200:])[:, 1]
    assert found.to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram"])
def test_sizes_are_still_shared(name):
    grid = {"max_iter" if name == "histogram" else "n_estimators": [3, 8]}
    shared, alone = (
        run_payments(payments(2000), MODELS[name](), grid=grid, sharing=on) for on in (True, False)
    )
    assert ("sizes" if name == "histogram" else "bins") in str(shared.summary["ways"])
    assert (scores(shared) == scores(alone)).all()


def test_a_step_that_mixes_columns_gets_them_one_hot():
    model = make_pipeline(SimpleImputer(), PCA(5), lightgbm())
    assert run_payments(payments(500), model).summary["fits"]["failed"] == 0


def test_only_the_training_rows_decide_the_categories():
    table = pd.DataFrame({"x": pd.Categorical([*"bbbccde", *"aaaaa"])})
    encoder = CategoryEncoder(["x"], max_categories=3).fit(table[:7])
    assert list(encoder.transform(table)["x"].cat.codes) == [0, 0, 0, 1, 1, 2, 2, *[-1] * 5]
