"""One model on several overlapping time windows, blended."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from backfold.data.arrays import run_starts
from backfold.data.intervals import timeline_of
from backfold.errors import InputError, suggest
from backfold.fitting.inner_cv.folds import purged_tail
from backfold.fitting.row_times import times_given
from backfold.fitting.sample import Sample
from backfold.fitting.training import clone_and_fit
from backfold.study.catboost_params import with_catboost_set_up
from backfold.study.scheme import Scheme

_WEIGHTINGS = ("uniform", "recency", "performance")


class TemporalEnsemble(MetaEstimatorMixin, BaseEstimator):
    """Fits an estimator on overlapping windows of time, and blends the predictions.

    It is a classifier if `estimator` is one, and otherwise a regressor.

    Parameters
    ----------
    estimator : estimator
        The model, which is cloned for each window.
    windows : int, default=5
        The number of windows. They are evenly spaced, and the last one ends at the newest row.
    size : float, default=0.5
        Each window's share of the training time steps.
    weights : {"uniform", "recency", "performance"}, default="uniform"
        With "recency", a window weighs `decay` times the next newer one. With "performance", it weighs
        the inverse of its squared error on the last training rows, which are held out and purged.
    decay : float, default=0.5
        The factor for "recency".
    validation_fraction : float, default=0.2
        The share of the rows that "performance" holds out.
    horizon : int or str, default=0
        How far the labels look ahead. backfold's own runs do not need it, as they pass the label ends.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted models, oldest first.
    weights_ : ndarray of shape (windows,)
        Their weights, which sum to 1.
    windows_ : DataFrame of shape (windows, 4)
        Each window's `start`, `end`, `rows` and `weight`.
    classes_ : ndarray of shape (n_classes,)
        The classes, for a classifier.

    Examples
    --------
    >>> import backfold as bf
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> X = np.arange(40.0)[:, None]
    >>> bf.TemporalEnsemble(Ridge(), windows=3, weights="recency").fit(X, X[:, 0]).windows_.round(2)
       start  end  rows  weight
    0      0   19    20    0.14
    1     10   29    20    0.29
    2     20   39    20    0.57
    """

    def __init__(
        self,
        estimator: Any,
        *,
        windows: int = 5,
        size: float = 0.5,
        weights: str = "uniform",
        decay: float = 0.5,
        validation_fraction: float = 0.2,
        horizon: Any = 0,
    ) -> None:
        self.estimator, self.windows, self.size, self.weights = estimator, windows, size, weights
        self.decay, self.validation_fraction, self.horizon = decay, validation_fraction, horizon

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, intervals: Any = None) -> Self:
        """Fits a clone of the estimator on each window.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The features.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        intervals : DataFrame of shape (n_rows, 2), optional
            Each row's `time` and `label_end`. Without it, times come from X's DatetimeIndex or the row order.

        Returns
        -------
        TemporalEnsemble
            The fitted ensemble itself.
        """
        X, y, sample_weight = indexable(X, column_or_1d(y, warn=True), sample_weight)
        if intervals is None:
            timeline, order = timeline_of(X, y, None, self.horizon, None, None)
        else:
            indexable(X, intervals)
            timeline, order = timeline_of(intervals, y, "time", None, "label_end", None)
        weight = None if sample_weight is None else np.asarray(sample_weight)[order]
        sample = Sample(_safe_indexing(X, order), y[order], weight, timeline, Scheme.checked({}))
        return self.fit_sample(sample)

    def fit_sample(self, sample: Sample) -> Self:
        """How `fit_model` fits it."""
        self.check_parameters()
        if not len(sample):
            raise InputError("TemporalEnsemble was given no labelled rows.")
        validate_data(self, sample.features, skip_check_array=True)
        if is_classifier(self):
            self.classes_ = np.unique(sample.target)
        weights = self._weights(sample)
        self.weights_, self.estimators_ = weights / weights.sum(), self._fit_windows(sample)
        (start, stop), line = self._bounds(sample).T, sample.timeline
        first, last = line.clock.times(line.time[start]), line.clock.times(line.time[stop - 1])
        self.windows_ = pd.DataFrame(
            {"start": first, "end": last, "rows": stop - start, "weight": self.weights_}
        )
        return self

    def check_parameters(self) -> None:
        """A study calls this before any fit."""
        if self.weights not in _WEIGHTINGS:
            raise InputError(
                f"TemporalEnsemble has no `weights` {self.weights!r}. {suggest(self.weights, _WEIGHTINGS)}"
            )
        if not isinstance(self.windows, Integral) or not 1 <= int(self.windows) <= 1000:
            raise InputError(f"TemporalEnsemble's `windows` must be from 1 to 1000, not {self.windows!r}.")
        for name in ("size", "decay", "validation_fraction"):
            share = getattr(self, name)
            if not isinstance(share, int | float) or not 0 < share <= 1:
                raise InputError(f"TemporalEnsemble's `{name}` must be above 0 and at most 1, not {share!r}.")

    def predict(self, X: Any) -> np.ndarray:
        """Blends the windows' predictions.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_rows,)
            The weighted mean, or for a classifier the class with the most weight.
        """
        blend = self._blend(X)
        return self.classes_[blend.argmax(axis=1)] if is_classifier(self) else blend

    @available_if(lambda self: is_classifier(self) and hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Blends the windows' probabilities, for a classifier that gives them.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The weighted mean of each class's probability, in the order of `classes_`.
        """
        return self._blend(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Scores the blended predictions.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The features.
        y : array-like of shape (n_rows,)
            The labels.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.

        Returns
        -------
        float
            The accuracy of a classifier, or the R² of a regressor.
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def _bounds(self, sample: Sample) -> np.ndarray:
        """(windows, 2): each one's first row, and the row after its last."""
        edges = np.r_[run_starts(sample.timeline.time), len(sample)]
        length = max(1, round(self.size * (len(edges) - 1)))
        stops = np.linspace(len(edges) - 1, length, self.windows).round().astype(int)[::-1]
        return edges[np.column_stack([stops - length, stops])]

    def _fit_windows(self, sample: Sample) -> list[Any]:
        windows = (sample.take(np.arange(start, stop)) for start, stop in self._bounds(sample))
        estimator = with_catboost_set_up(self.estimator)
        return [clone_and_fit(estimator, window) for window in windows]

    def _weights(self, sample: Sample) -> np.ndarray:
        if self.weights != "performance":
            return float(self.decay if self.weights == "recency" else 1) ** np.arange(self.windows)[::-1]
        try:
            head, tail = map(sample.take, purged_tail(sample, float(self.validation_fraction)))
        except InputError as error:
            raise InputError(
                f"TemporalEnsemble has no room for its validation tail. Lower `validation_fraction`. {error}"
            ) from None
        outcomes = tail.target[:, None] == self.classes_ if is_classifier(self) else tail.target
        outputs = []
        for model in self._fit_windows(head):
            with times_given(model, tail.timeline):
                outputs.append(self._output(model, tail.features))
        errors = np.array([np.average((output - outcomes) ** 2, 0, tail.weight).sum() for output in outputs])
        return errors.min() / errors if errors.min() else (errors == 0).astype(float)

    def _blend(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        pairs = zip(self.weights_, self.estimators_, strict=True)
        return np.asarray(sum(weight * self._output(model, X) for weight, model in pairs))

    def _output(self, model: Any, X: Any) -> np.ndarray:
        """Values; or the probabilities of all classes, which a model without them gives as a vote."""
        if not is_classifier(self):
            return np.ravel(model.predict(X))
        if not hasattr(model, "predict_proba"):
            return (np.ravel(model.predict(X))[:, None] == self.classes_).astype(float)
        return model.predict_proba(X) @ (np.asarray(model.classes_)[:, None] == self.classes_)
