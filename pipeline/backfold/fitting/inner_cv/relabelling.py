"""XGBoost's classifiers take only the labels 0, 1, 2 and so on. This lets them take any."""

from functools import cache
from typing import Any

import numpy as np

from backfold.fitting.inner_cv.overriding import subclass


def accept_labels(classifier: Any, labels: np.ndarray) -> None:
    classes = np.unique(labels)
    ready = classes.dtype.kind in "iu" and np.array_equal(classes, np.arange(len(classes)))
    if not ready and not hasattr(classifier, "takes_any_labels"):
        classifier.__class__ = _relabelling(classifier.__class__)


@cache
def _relabelling(kind: Any) -> type:
    def fit(self: Any, X: Any, y: Any, *, sample_weight: Any = None, **params: Any) -> Any:
        labels, codes = np.unique(y, return_inverse=True)
        if pairs := params.get("eval_set"):
            params["eval_set"] = [(rows, np.searchsorted(labels, outcomes)) for rows, outcomes in pairs]
        # XGBoost checks the codes against `classes_`.
        self.labels_ = np.arange(len(labels))
        kind.fit(self, X, codes, sample_weight=sample_weight, **params)
        self.labels_ = labels
        return self

    def predict(self: Any, X: Any, **params: Any) -> np.ndarray:
        predicted = kind.predict(self, X, **params)
        return predicted if params.get("output_margin") else self.labels_[predicted.astype(int)]

    return subclass(
        kind,
        takes_any_labels=True,
        fit=fit,
        predict=predict,
        classes_=property(lambda self: self.labels_),
        __reduce_ex__=lambda self, protocol: (_blank, (kind,), vars(self)),
    )


def _blank(kind: type) -> Any:
    return object.__new__(_relabelling(kind))
