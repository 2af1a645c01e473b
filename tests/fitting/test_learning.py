"""Which estimators learn nothing from their training rows."""

import functools

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import check_X_y, validate_data

from backfold.fitting.learning import learns


class Fixed(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        """Nothing to learn."""
        self.fitted_ = True
        return self


class Validating(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        X, y = validate_data(self, X, y, ensure_all_finite=False)
        self.n_features_in_ = X.shape[1]
        self.classes_ = np.unique(y)
        return self


class Stateless(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


class LearnsInFitTransform(Stateless):
    def fit_transform(self, X, y=None):
        self.mean_ = X.mean()
        return X


class Mean(Fixed):
    def fit(self, X, y):
        self.mean_ = y.mean()
        return self


class Renamed(Fixed):
    def fit(self, X, y):
        rows, labels = check_X_y(X, y)
        self.kept_ = rows, labels
        return self


class KeepsValidated(Fixed):
    def fit(self, X, y):
        self.rows_, self.labels_ = check_X_y(X, y)
        return self


class KeepsValues(Fixed):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self


class CountsClasses(Validating):
    def fit(self, X, y):
        self.classes_ = np.unique(y, return_counts=True)
        return self


class CountsRows(Fixed):
    def fit(self, X, y):
        self.n_features_in_ = X.shape[0]
        return self


class Closure(Fixed):
    def fit(self, X, y):
        self.mean_ = lambda: y.mean()
        return self


class Introspecting(Fixed):
    def fit(self, X, y):
        self.given_ = locals()
        return self


class PassesOn(Mean):
    def fit(self, *args):
        return super().fit(*args)


def remembering(fit):
    @functools.wraps(fit)
    def wrapped(self, X, y):
        self.labels_ = y
        return fit(self, X, y)

    return wrapped


class Decorated(Fixed):
    @remembering
    def fit(self, X, y):
        return self


@pytest.mark.parametrize(
    "estimator", [Fixed(), Validating(), make_pipeline(FunctionTransformer(), Stateless(), Fixed())], ids=repr
)
def test_a_fit_that_only_validates_learns_nothing(estimator):
    assert not learns(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        *(Ridge(), Mean(), Renamed(), KeepsValidated(), KeepsValues(), CountsClasses(), CountsRows()),
        *(Closure(), Introspecting(), PassesOn(), Decorated()),
        *(make_pipeline(step, Fixed()) for step in (StandardScaler(), LearnsInFitTransform())),
    ],
    ids=repr,
)
def test_any_other_use_of_the_rows_counts_as_learning(estimator):
    assert learns(estimator)
