"""imbalanced-learn's pipelines, against that library's own fits."""

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("imblearn", reason="imbalanced-learn does not install beside scikit-learn 1.10")

from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from sklearn import pipeline
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import backfold as bf

FEATURES = ["a", "b"]
KEYS = {"time": "time", "target": "y", "horizon": 5, "features": FEATURES, "workers": 0, "checks": []}


def table(rows=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=FEATURES).assign(time=np.arange(rows))
    weight = random.uniform(0.5, 1.5, rows)
    return frame.assign(y=1 * (frame["a"] + random.normal(size=rows) > 1.5), w=weight / weight.mean())


def forest():
    return RandomForestClassifier(3, max_depth=3, random_state=0)


@pytest.mark.parametrize("sharing", [True, False])
@pytest.mark.parametrize("sampler", [SMOTE(random_state=0), RandomUnderSampler(random_state=0)])
def test_predictions_are_the_librarys_own(sampler, sharing):
    frame, model = table(), make_pipeline(StandardScaler(), sampler, StandardScaler(), forest())
    result = bf.backtest(frame, model, bf.Holdout(), sharing=sharing, **KEYS)
    tested = result.predictions["row"]
    for made, train in (result.predictions, frame[: tested.min() - 5]), (result.predict(frame), frame):
        expected = model.fit(train[FEATURES], train["y"]).predict_proba(frame[FEATURES])[made["row"], 1]
        np.testing.assert_allclose(made["prediction"], expected, atol=1e-6)


def test_steps_may_hold_a_sampler_which_is_part_of_the_key(tmp_path):
    steps = [{"class": "imblearn.over_sampling.SMOTE"}, {"class": "sklearn.linear_model.LogisticRegression"}]
    frame = table().assign(shop=["x", "y"] * 300)

    def run(shares):
        models = {"model": {"steps": steps, "grid": {"smote__sampling_strategy": shares}}}
        keys = KEYS | {"features": [*FEATURES, "shop"], "metrics": ["neg_log_loss"]}
        return bf.backtest(frame, models, bf.Expanding(2), store=tmp_path, **keys)

    run([0.5])
    second = run([0.5, 1.0])
    assert second.summary["fits"]["reused"] == 2
    assert second.candidates["mean"].nunique() == 2
    assert len(second.predict(frame)) == len(frame)


def test_selected_rows_keep_their_weights():
    frame, sampler = table(), RandomOverSampler(random_state=0)
    result = bf.backtest(
        frame, make_pipeline(sampler, LogisticRegression()), bf.Holdout(), weight="w", **KEYS
    )
    X, y = sampler.fit_resample(frame[FEATURES], frame["y"])
    expected = LogisticRegression().fit(X, y, frame["w"].to_numpy()[sampler.sample_indices_])
    np.testing.assert_allclose(result.model().estimator[-1].coef_, expected.coef_, rtol=1e-6)


def test_early_stopping_validates_on_real_rows_that_the_sampler_never_saw(monkeypatch):
    frame, seen, fit = table(), [], LGBMClassifier.fit

    def spy(self, X, y, **params):
        seen.append((X, *params["eval_set"][0]))
        return fit(self, X, y, **params)

    monkeypatch.setattr(LGBMClassifier, "fit", spy)
    model = make_pipeline(SMOTE(random_state=0), LGBMClassifier(early_stopping_rounds=2, verbose=-1))
    bf.backtest(frame, model, bf.Holdout(), **KEYS).model()
    train, tail, labels = seen[-1]
    np.testing.assert_allclose(train, model[0].fit_resample(frame[FEATURES][:535], frame["y"][:535])[0])
    np.testing.assert_array_equal(tail, frame[FEATURES][540:])
    np.testing.assert_array_equal(labels, frame["y"][540:])


def test_rows_that_a_sampler_adds_do_not_bring_a_shuffled_validation(monkeypatch):
    seen, fit = [], HistGradientBoostingClassifier.fit

    def spy(self, X, y, **params):
        seen.append(len(params["X_val"]))
        return fit(self, X, y, **params)

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", spy)
    model = make_pipeline(RandomOverSampler(), HistGradientBoostingClassifier(max_iter=2))
    bf.backtest(table(9000), model, bf.Holdout(), **KEYS).model()
    assert seen[-1] == 900


@pytest.mark.parametrize(
    ("model", "purged"),
    [
        (make_pipeline(SMOTE(), CalibratedClassifierCV(LogisticRegression(), cv=2)), False),
        (make_pipeline(RandomOverSampler(), CalibratedClassifierCV(LogisticRegression(), cv=2)), True),
        (CalibratedClassifierCV(make_pipeline(SMOTE(), LogisticRegression()), cv=2), True),
    ],
)
def test_inner_folds_are_purged_or_warned_of(model, purged):
    summary = bf.backtest(table(), model, bf.Holdout(), **KEYS).summary
    assert summary["fits"]["failed"] == 0
    assert ("not purged" in str(summary["audit"])) == ("not purged" in str(summary["notes"])) != purged


@pytest.mark.parametrize(
    ("model", "keys", "cause"),
    [
        (make_pipeline(SMOTE(), LogisticRegression()), {"weight": "w"}, "have no weights"),
        (make_pipeline(SMOTE(), bf.TemporalEnsemble(LogisticRegression())), {}, "have no times"),
        (pipeline.make_pipeline(SMOTE(), LogisticRegression()), {}, "imblearn.pipeline"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, keys, cause):
    with pytest.raises(bf.InputError, match=cause):
        bf.backtest(table(), model, **keys, **KEYS)
