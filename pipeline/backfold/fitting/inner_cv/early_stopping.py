"""Early stopping on a purged tail of the training rows, for each library that stops early."""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight

from backfold.errors import InputError
from backfold.fitting.inner_cv.folds import purged_tail
from backfold.fitting.inner_cv.overriding import overridden
from backfold.fitting.rankers import fit_keywords, with_relevance
from backfold.fitting.sample import Sample
from backfold.fitting.traits import LIGHTGBM_PATIENCE
from backfold.study.estimators import is_a

_DEFAULT_TAIL = 0.1


def fit_stopping_early(
    estimator: Any,
    kind: str,
    sample: Sample,
    prepare: Callable[..., tuple[Sample, ...]] = lambda *parts: parts,
) -> None:
    """`kind` is what `traits.stopper` says. `prepare` gets the rows to train on, and any to validate on."""
    if parts := head_and_tail(estimator, sample):
        _FITTERS[kind](estimator, *with_relevance(estimator, *prepare(*parts)))
        return
    warnings.warn(
        f"{type(estimator).__name__} was fitted without early stopping, as a purged validation tail would "
        "have left it too few rows or classes to train on.",
        stacklevel=1,
    )
    with overridden(estimator, **_switches_off(estimator, kind)):
        _fit(estimator, *with_relevance(estimator, *prepare(sample)))


def head_and_tail(estimator: Any, sample: Sample) -> tuple[Sample, Sample] | None:
    """The rows to train on and those to validate on. None if either would be too few."""
    size = getattr(estimator, "validation_fraction", _DEFAULT_TAIL)
    if is_a(estimator, "CatBoost"):
        size = estimator.get_params().get("eval_fraction") or size
    try:
        head, tail = map(sample.take, purged_tail(sample, size))
    except InputError:
        return None
    if any(len(part) < 2 or (part.weight is not None and not part.weight.any()) for part in (head, tail)):
        return None
    if is_classifier(estimator) and len(np.unique(head.target)) < len(np.unique(sample.target)):
        return None
    return head, tail


def _switches_off(estimator: Any, kind: str) -> dict[str, Any]:
    if kind == "lightgbm":
        return {name: 0 for name in LIGHTGBM_PATIENCE if hasattr(estimator, name)}
    if kind == "xgboost":
        others = [call for call in estimator.callbacks or () if not is_a(call, "EarlyStopping")]
        return {"early_stopping_rounds": None, "callbacks": others}
    if kind == "catboost":
        return _catboost_off(estimator, "use_best_model", "eval_fraction")
    return {"n_iter_no_change": None} if kind == "stages" else {"early_stopping": False}


def _fit(estimator: Any, sample: Sample, **params: Any) -> None:
    estimator.fit(sample.features, sample.target, **fit_keywords(estimator, sample), **params)


def _histogram(estimator: Any, head: Sample, tail: Sample) -> None:
    # "auto" would count the rows again, and the head alone may be too few.
    with overridden(estimator, early_stopping=True):
        _fit(estimator, head, X_val=tail.features, y_val=tail.target, sample_weight_val=tail.weight)


def _lightgbm(estimator: Any, head: Sample, tail: Sample) -> None:
    params = _for_validation(estimator, tail, sample_weight="eval_sample_weight", group="eval_group")
    with warnings.catch_warnings():
        # Its successor `eval_y` is not encoded like `y` in LightGBM 4.7, and 4.6 lacks it.
        warnings.filterwarnings("ignore", ".*eval_set.*deprecated")
        _fit(estimator, head, eval_set=[(tail.features, tail.target)], **params)


def _xgboost(estimator: Any, head: Sample, tail: Sample) -> None:
    params = _for_validation(estimator, tail, sample_weight="sample_weight_eval_set", qid="eval_qid")
    _fit(estimator, head, eval_set=[(tail.features, tail.target)], verbose=False, **params)


def _for_validation(estimator: Any, tail: Sample, **names: str) -> dict[str, Any]:
    """The tail's weights and groups, under the names that they have for validation sets."""
    return {names[key]: [value] for key, value in fit_keywords(estimator, tail).items() if value is not None}


def _catboost(estimator: Any, head: Sample, tail: Sample) -> None:
    fit_catboost(estimator, catboost_pool(estimator, head), catboost_pool(estimator, tail))


def catboost_pool(estimator: Any, sample: Sample) -> Any:
    """What `fit` would make of the rows. Validation rows can have weights only in this form."""
    from catboost import Pool

    params = estimator.get_params()
    columns = {name: params.get(name) for name in ("cat_features", "text_features", "embedding_features")}
    rows = fit_keywords(estimator, sample)
    weight = rows.pop("sample_weight", None)
    return Pool(sample.features, sample.target, weight=weight, thread_count=1, **rows, **columns)


def fit_catboost(estimator: Any, train: Any, validation: Any) -> Any:
    # With `eval_fraction`, CatBoost would draw its own validation rows.
    with overridden(estimator, **_catboost_off(estimator, "eval_fraction")):
        return estimator.fit(train, eval_set=validation)


def _catboost_off(estimator: Any, *names: str) -> dict[str, Any]:
    """False or 0 for those of these parameters that are set."""
    return {name: type(value)() for name, value in estimator.get_params().items() if name in names}


class _Patience:
    """Says when the loss has not fallen by `tol` for `n_iter_no_change` rounds."""

    def __init__(self, estimator: Any) -> None:
        self._rounds, self._tolerance = estimator.n_iter_no_change, estimator.tol
        self.best, self._idle = np.inf, 0

    def is_spent(self, loss: float) -> bool:
        gained = self._tolerance is None or loss < self.best - self._tolerance
        self._idle, self.best = 0 if gained else self._idle + 1, min(self.best, loss)
        return self._idle >= self._rounds


def _stages(estimator: Any, head: Sample, tail: Sample) -> None:
    patience, losses = _Patience(estimator), _stage_losses(estimator, tail)
    with overridden(estimator, n_iter_no_change=None):
        _fit(estimator, head, monitor=lambda *_: patience.is_spent(next(losses)))


def _stage_losses(booster: Any, tail: Sample) -> Iterator[float]:
    """Lazy, so that each stage is read just after it is built."""
    if is_classifier(booster):
        stages, loss = booster.staged_predict_proba, partial(metrics.log_loss, labels=booster.classes_)
    else:
        by_name = {
            "squared_error": metrics.mean_squared_error,
            "quantile": partial(metrics.mean_pinball_loss, alpha=booster.alpha),
        }
        stages, loss = booster.staged_predict, by_name.get(booster.loss, metrics.mean_absolute_error)
    for predicted in stages(tail.features):
        yield loss(tail.target, predicted, sample_weight=tail.weight)


def _epochs(estimator: Any, head: Sample, tail: Sample) -> None:
    """These take no validation rows, so they are trained an epoch at a time, and the best epoch is kept."""
    # One generator for all epochs: an integer seed would shuffle each of them alike.
    changes = {"early_stopping": False, "random_state": check_random_state(estimator.random_state)}
    params: dict[str, Any] = head.weighting()
    if is_classifier(estimator):
        classes = params["classes"] = np.unique(head.target)
        if getattr(estimator, "class_weight", None) == "balanced":
            balance = compute_class_weight("balanced", classes=classes, y=head.target)
            changes["class_weight"] = dict(zip(classes, balance, strict=True))
    patience, scores, best = _Patience(estimator), [], {}
    with overridden(estimator, **changes):
        for _ in range(estimator.max_iter):
            estimator.partial_fit(head.features, head.target, **params)
            scores.append(estimator.score(tail.features, tail.target, sample_weight=tail.weight))
            if -scores[-1] <= patience.best:
                best = deepcopy(vars(estimator))
            if patience.is_spent(-scores[-1]):
                break
        else:
            message = f"{type(estimator).__name__} was still improving at `max_iter`."
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
        vars(estimator).update(best)
    estimator.n_iter_, estimator.validation_scores_ = len(scores), scores
    estimator.best_validation_score_ = max(scores)


_FITTERS: dict[str, Callable[[Any, Sample, Sample], None]] = {
    "histogram": _histogram,
    "stages": _stages,
    "epochs": _epochs,
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
    "catboost": _catboost,
}
