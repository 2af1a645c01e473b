import pickle
import warnings
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import backfold
from backfold.data.intervals import timeline_of
from backfold.errors import InputError
from backfold.fitting.predicting import forecast_with
from backfold.fitting.sample import Sample
from backfold.fitting.training import clone_and_fit, fit_model, fit_transformer
from backfold.fitting.traits import needs_guard, takes_weights, unguarded
from backfold.study.scheme import Scheme

HORIZON, PURGE, EMBARGO, PER_DATE = 4, 1, 2, 3


def panel(dates=100, labels=None, weighted=False):
    """Three rows a date. The first feature is the date."""
    random = np.random.default_rng(0)
    time = np.repeat(np.arange(dates), PER_DATE)
    features = np.c_[time, random.normal(size=(len(time), 2))]
    target = features[:, 1] + random.normal(size=len(time))
    if labels is not None:
        target = np.array(labels)[np.argsort(np.argsort(target)) * len(labels) // len(target)]
    timeline, _ = timeline_of(features, None, time, HORIZON, None, np.tile(list("abc"), dates))
    weight = random.uniform(0.5, 2, len(time)) if weighted else None
    return Sample(features, target, weight, timeline, Scheme(purge=PURGE, embargo=EMBARGO))


def same_params(one, other):
    return repr(one) == repr(other)


class Recorder(RegressorMixin, BaseEstimator):
    """Notes the dates that it trains on, and those that it is then asked about."""

    seen: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        self.dates_, self.coef_, self.weight_ = X[:, 0], np.ones(X.shape[1]), sample_weight
        return self

    def predict(self, X):
        Recorder.seen.append((self.dates_, X[:, 0]))
        return X[:, -1]


class Timed(RegressorMixin, BaseEstimator):
    seen: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None, *, intervals=None):
        Timed.seen.append((X[:, 0], intervals))
        self.intervals_ = intervals
        return self

    def predict(self, X):
        return X[:, -1]


class SelfChecking(Recorder):
    def __init__(self, cv=3):
        self.cv = cv

    def fit(self, X, y):
        cross_val_score(Recorder(), X, y, cv=self.cv)
        return super().fit(X, y)


def assert_purged(train, test):
    near = (train + HORIZON >= test.min() - PURGE) & (train <= test.max() + HORIZON + PURGE + EMBARGO)
    assert not near.any()
    for dates in (train, test):
        assert set(np.unique(dates, return_counts=True)[1]) == {PER_DATE}


def search(estimator, **keys):
    return GridSearchCV(estimator, {}, **keys)


@pytest.mark.parametrize(
    "estimator",
    [
        search(Recorder()),
        search(Recorder(), cv=backfold.CPCV(groups=4, test_groups=1)),
        SelfChecking(),
        ensemble.StackingRegressor([("a", Recorder())]),
        ensemble.StackingRegressor([("a", search(Recorder(), cv=2))], cv=4),
        ensemble.VotingRegressor([("a", make_pipeline("passthrough", search(Recorder())))]),
        TransformedTargetRegressor(search(Recorder()), func=np.negative, inverse_func=np.negative),
        search(search(search(Recorder(), cv=2), cv=2), cv=4),
        make_pipeline(RFECV(Recorder(), min_features_to_select=3), Ridge()),
    ],
)
def test_inner_folds_keep_dates_whole_and_are_purged(estimator):
    Recorder.seen.clear()
    fit_model(clone(estimator), panel())
    assert len(Recorder.seen) >= 3
    for train, test in Recorder.seen:
        assert not set(train) & set(test)
        # Inside an inner training set, a test fold can lie on both sides of a gap.
        for run in np.split(test, np.flatnonzero(np.diff(test) > 1) + 1):
            assert_purged(train, run)


def reference_folds(sample):
    time = sample.timeline.time
    return [
        (
            np.flatnonzero(
                (time + HORIZON < part[0] - PURGE) | (time > part[-1] + HORIZON + PURGE + EMBARGO)
            ),
            np.flatnonzero(np.isin(time, part)),
        )
        for part in np.array_split(np.unique(time), 5)
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda **cv: linear_model.LassoCV(**cv),
        lambda **cv: linear_model.RidgeCV(np.logspace(-1, 3, 5), **cv),
        lambda **cv: CalibratedClassifierCV(LogisticRegression(), **cv),
        lambda **cv: CalibratedClassifierCV(LogisticRegression(), ensemble=False, **cv),
        lambda **cv: TunedThresholdClassifierCV(LogisticRegression(), thresholds=9, **cv),
        lambda **cv: ensemble.StackingClassifier([("a", LogisticRegression())], **cv),
        lambda **cv: make_pipeline(SelectFromModel(linear_model.LassoCV(**cv)), Ridge()),
        lambda **cv: make_pipeline(SequentialFeatureSelector(Ridge(), n_features_to_select=1, **cv), Ridge()),
        lambda **cv: make_pipeline(TargetEncoder(**cv), Ridge()),
        lambda **cv: make_pipeline(
            ColumnTransformer([("t", make_pipeline(TargetEncoder(**cv), StandardScaler()), [1])]), Ridge()
        ),
        lambda **cv: make_pipeline(FeatureUnion([("t", TargetEncoder(**cv))]), Ridge()),
    ],
)
def test_a_step_with_its_own_cv_equals_one_given_purged_folds(make):
    sample = panel(labels=["down", "up"] if is_classifier(make()) else None)
    sample = replace(sample, features=sample.features.round())
    model = fit_model(make(), sample)
    expected = make(cv=reference_folds(sample)).fit(sample.features, sample.target)
    method = "predict_proba" if is_classifier(model) else "predict"
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(*(getattr(one, method)(sample.features) for one in (restored, expected)))
    assert getattr(model, "best_threshold_", 0) == getattr(expected, "best_threshold_", 0)
    assert same_params(clone(model), make())
    assert b"backfold" not in pickle.dumps(model)


def test_target_encoding_cannot_see_a_label_through_its_own_date():
    sample = panel()
    by_date = replace(sample, features=sample.features[:, :1], target=np.sin(sample.features[:, 0] * 9.0))
    encoded = fit_transformer(TargetEncoder(), by_date)
    shuffled = TargetEncoder().fit_transform(by_date.features, by_date.target)
    assert np.corrcoef(shuffled[:, 0], by_date.target)[0, 1] > 0.9
    assert abs(np.corrcoef(encoded[:, 0], by_date.target)[0, 1]) < 0.1


def test_default_histogram_boosting_stops_on_a_purged_tail():
    random, rows = np.random.default_rng(0), 10_500
    features = pd.DataFrame(random.normal(size=(rows + 50, 4))).rolling(50).mean().to_numpy()[50:]
    target = np.convolve(random.normal(size=rows + 49), np.ones(50), "valid")
    timeline, _ = timeline_of(features, None, None, 50, None, None)
    booster = ensemble.HistGradientBoostingRegressor(max_iter=40, random_state=0)
    model = fit_model(clone(booster), Sample(features, target, None, timeline, Scheme()))
    expected = clone(booster).set_params(early_stopping=True)
    expected.fit(features[:9400], target[:9400], X_val=features[9450:], y_val=target[9450:])
    np.testing.assert_array_equal(model.validation_score_, expected.validation_score_)
    assert model.n_iter_ < 25
    assert clone(booster).fit(features, target).n_iter_ == 40
    assert model.early_stopping == "auto"
    assert (needs_guard(booster, 10_000), needs_guard(booster, 10_001)) == (False, True)


STOPPERS = [
    ensemble.HistGradientBoostingClassifier(early_stopping=True, max_iter=20, n_iter_no_change=2),
    ensemble.GradientBoostingRegressor(n_iter_no_change=2, random_state=0),
    ensemble.GradientBoostingClassifier(n_iter_no_change=2, random_state=0),
    MLPRegressor(
        hidden_layer_sizes=(4,), early_stopping=True, n_iter_no_change=2, max_iter=9, random_state=0
    ),
    MLPClassifier(hidden_layer_sizes=(4,), early_stopping=True, n_iter_no_change=2, random_state=0),
    linear_model.SGDRegressor(early_stopping=True, random_state=0),
    linear_model.SGDClassifier(early_stopping=True, class_weight="balanced", random_state=0),
    LGBMRegressor(early_stopping_rounds=2, verbose=-1),
    LGBMClassifier(early_stopping_round=2, verbose=-1),
    XGBRegressor(early_stopping_rounds=2),
    XGBClassifier(early_stopping_rounds=2),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("estimator", STOPPERS, ids=lambda one: type(one).__name__)
def test_early_stopping_trains_before_the_gap_and_validates_after_it(estimator, weighted, monkeypatch):
    sample = panel(labels=["a", "b", "c"] if is_classifier(estimator) else None, weighted=weighted)
    time = sample.timeline.time
    sample = replace(sample, features=sample.features / [100, 1, 1])
    trained, kind = [], type(estimator)
    name = "partial_fit" if hasattr(kind, "partial_fit") else "fit"
    method = getattr(kind, name)

    def noting(self, X, *args, **params):
        trained.append(np.round(X[:, 0] * 100))
        return method(self, X, *args, **params)

    monkeypatch.setattr(kind, name, noting)
    model = fit_model(clone(estimator), sample)
    last = 90 - EMBARGO - PURGE - HORIZON - 1
    assert trained
    assert all(np.array_equal(dates, time[time <= last]) for dates in trained)

    in_gap = (time > last) & (time < 90)
    spoilt = replace(sample, target=np.where(in_gap, sample.target[::-1], sample.target))
    again = pickle.loads(pickle.dumps(fit_model(clone(estimator), spoilt)))
    np.testing.assert_array_equal(model.predict(sample.features), again.predict(sample.features))
    assert clone(model).get_params(deep=False).keys() == estimator.get_params(deep=False).keys()
    if not isinstance(estimator, XGBClassifier):
        assert same_params(clone(model), estimator)


@pytest.mark.parametrize(
    ("estimator", "rounds"),
    [
        (STOPPERS[1], "n_estimators_"),
        (STOPPERS[5], "n_iter_"),
        (STOPPERS[7], "best_iteration_"),
        (STOPPERS[9], "best_iteration"),
    ],
)
def test_the_tail_decides_when_to_stop(estimator, rounds):
    sample = panel()
    sample = replace(sample, features=sample.features[:, 1:], target=sample.features[:, 1])
    turned = replace(sample, target=np.where(sample.timeline.time < 90, 1, -1) * sample.target)
    steady, cut_short = (getattr(fit_model(clone(estimator), one), rounds) for one in (sample, turned))
    assert cut_short < steady


@pytest.mark.parametrize("estimator", [one for one in STOPPERS if is_classifier(one)][::2] + STOPPERS[8:9])
def test_a_class_that_only_the_tail_holds_turns_early_stopping_off(estimator):
    sample = panel(labels=[-1, 1])
    sample.target[-5:] = 7
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit_model(clone(estimator), sample)
    assert any("without early stopping" in str(note.message) for note in caught)
    assert model.classes_.tolist() == [-1, 1, 7]


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 1], [0, 2, 5], [False, True], [0, 1]])
@pytest.mark.parametrize(
    "wrap", [lambda one: one, make_pipeline, search, lambda one: CalibratedClassifierCV(one, cv=2)]
)
def test_xgboost_takes_labels_as_the_user_gave_them(labels, wrap):
    sample = panel(40, labels)
    model = pickle.loads(pickle.dumps(fit_model(wrap(XGBClassifier(n_estimators=3, max_depth=2)), sample)))
    assert model.classes_.tolist() == labels
    assert (model.predict(sample.features) == sample.target).mean() > 1 / len(labels)
    assert fit_model(clone(model), sample).classes_.tolist() == labels


@pytest.mark.parametrize(
    "estimator",
    [
        Timed(),
        search(make_pipeline("passthrough", Timed())),
        GridSearchCV(make_pipeline(Ridge()), {"ridge": [Timed()]}),
        ensemble.BaggingRegressor(Timed(), n_estimators=2),
    ],
)
def test_an_estimator_can_ask_for_its_rows_intervals(estimator):
    Timed.seen.clear()
    sample = panel()
    # Labels that repeat make several inner training sets look alike.
    fit_model(clone(estimator), replace(sample, target=np.arange(300.0) % 3))
    assert Timed.seen
    for dates, intervals in Timed.seen:
        assert intervals["time"].tolist() == dates.tolist()
        assert intervals["label_end"].tolist() == np.minimum(dates + HORIZON, 99).tolist()
        assert intervals["entity"].tolist() == list("abc") * (len(dates) // 3)


def test_guards_reach_fits_in_other_processes():
    sample, inner = panel(), linear_model.LassoCV()
    (fitted,) = fit_model(ensemble.VotingRegressor([("a", inner)], n_jobs=2), sample).estimators_
    assert type(fitted) is linear_model.LassoCV
    np.testing.assert_allclose(fitted.mse_path_, fit_model(clone(inner), sample).mse_path_)


def test_a_classifier_inside_one_vs_rest_is_guarded():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = fit_model(OneVsRestClassifier(clone(STOPPERS[-1])), panel(labels=list("abc")))
    assert all(one.best_iteration < 99 for one in model.estimators_)


def test_folds_that_lack_a_class_do_not_calibrate():
    sample = panel(labels=[0, 1])
    sample.target[:60] = 0
    model = fit_model(CalibratedClassifierCV(LogisticRegression()), sample)
    assert len(model.calibrated_classifiers_) == 4


def test_inner_folds_that_cannot_be_cut_name_the_step():
    with pytest.raises(InputError, match="inner folds of LassoCV"):
        fit_model(linear_model.LassoCV(), panel(8))


def test_with_nothing_to_guard_it_is_an_ordinary_fit():
    sample, pipeline = panel(weighted=True), make_pipeline(StandardScaler(), Ridge())
    expected = clone(pipeline).fit(sample.features, sample.target, ridge__sample_weight=sample.weight)
    assert not needs_guard(pipeline, 10**6)
    assert fit_model(pipeline, sample) is pipeline
    np.testing.assert_array_equal(pipeline.predict(sample.features), expected.predict(sample.features))


def test_clone_and_fit_leaves_the_estimator_unfitted():
    sample, ridge = panel(), Ridge()
    expected = Ridge().fit(sample.features, sample.target)
    np.testing.assert_array_equal(clone_and_fit(ridge, sample).coef_, expected.coef_)
    assert not hasattr(ridge, "coef_")


class Untagged:
    def predict_proba(self, X):
        raise NotImplementedError


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), make_pipeline(StandardScaler(), SVC()), Untagged()]
)
def test_rows_of_one_class_give_a_model_that_predicts_it(estimator):
    sample = panel(labels=["up"], weighted=True)
    forecast = forecast_with(
        clone_and_fit(estimator, sample),
        sample.features[:1],
        np.array(["down", "up"]),
        sample.timeline.take(slice(1)),
    )
    assert forecast.ravel().tolist() == [1, 1, 0, 1]


def test_a_regressor_is_fitted_on_a_constant_target():
    assert type(clone_and_fit(Ridge(), panel(labels=[1.5]))) is Ridge


class PassesOn(Ridge):
    def fit(self, X, y, **params):
        return super().fit(X, y, **params)


class PassesOnInVain(KNeighborsRegressor):
    def fit(self, X, y, **params):
        return super().fit(X, y, **params)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize(
    "estimator",
    [
        PassesOn(),
        scaled(scaled(Ridge())),
        search(scaled(Ridge())),
        RFE(Ridge()),
        TransformedTargetRegressor(),
        TransformedTargetRegressor(scaled(Ridge()), transformer=StandardScaler()),
        ensemble.VotingRegressor([("a", scaled(Ridge()))]),
        ensemble.StackingRegressor([("a", scaled(Ridge()))]),
        ensemble.BaggingRegressor(KNeighborsRegressor(), n_estimators=2, random_state=0),
        CalibratedClassifierCV(scaled(LogisticRegression())),
    ],
)
def test_weights_reach_the_models_inside(estimator):
    sample = panel(labels=[0, 1] if is_classifier(estimator) else None, weighted=True)
    method = "predict_proba" if is_classifier(estimator) else "predict"
    assert takes_weights(estimator)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        models = [fit_model(clone(estimator), one) for one in (sample, replace(sample, weight=None))]
    assert not np.allclose(*(getattr(model, method)(sample.features) for model in models))


@pytest.mark.parametrize(
    "estimator",
    [
        PassesOnInVain(),
        linear_model.LarsCV(),
        RFECV(Ridge()),
        search(scaled(KNeighborsRegressor())),
        OneVsRestClassifier(LogisticRegression()),
        TunedThresholdClassifierCV(LogisticRegression()),
        CalibratedClassifierCV(KNeighborsClassifier()),
        ensemble.StackingRegressor([("a", Ridge())], KNeighborsRegressor()),
    ],
)
def test_models_that_would_drop_or_refuse_weights_are_known(estimator):
    assert not takes_weights(estimator)


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (scaled(SVC(probability=True)), "SVC calibrates"),
        (search(Ridge(), cv=KFold(shuffle=True)), "shuffles the rows"),
        (scaled(linear_model.LassoCV(cv=KFold())), "knows nothing of the label intervals"),
        (linear_model.RidgeCV(store_cv_results=True), "one row at a time"),
        (linear_model.RANSACRegressor(linear_model.LassoCV()), "rows of its own choosing"),
        (GridSearchCV(scaled(SVC()), {"svc": [SVC(probability=True)]}), "SVC calibrates"),
    ],
)
def test_what_cannot_be_guarded_is_named(estimator, words):
    (sentence,) = unguarded(estimator)
    assert words in sentence


def test_an_estimator_whose_cv_is_only_a_count_is_fitted_and_warned_of():
    class Counting(SelfChecking):
        def fit(self, X, y):
            self.folds_ = KFold(self.cv).get_n_splits()
            return self

    with pytest.warns(UserWarning, match="takes no splitter"):
        assert fit_model(Counting(), panel()).folds_ == 3


def test_what_is_guarded_is_not_named():
    assert not any(map(unguarded, [*STOPPERS, SVC(), CalibratedClassifierCV(SVC()), scaled(search(Ridge()))]))


def test_a_users_splitter_is_left_alone_and_rows_of_unknown_time_warn():
    sample, cv = panel(), KFold(3, shuffle=True, random_state=0)
    model = fit_model(search(Ridge(), cv=cv), sample)
    assert model.best_score_ == cross_val_score(Ridge(), sample.features, sample.target, cv=cv).mean()
    with pytest.warns(UserWarning, match="times are unknown"):
        fit_model(ensemble.AdaBoostRegressor(Timed(), n_estimators=1, random_state=0), sample)
