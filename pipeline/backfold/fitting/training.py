"""Fits one estimator on one sample, and makes in time any split that it would make inside."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline

from backfold.errors import InputError
from backfold.fitting import traits
from backfold.fitting.inner_cv.early_stopping import fit_stopping_early
from backfold.fitting.inner_cv.folds import Pair, inner_folds
from backfold.fitting.inner_cv.meta_estimators import intercepted
from backfold.fitting.inner_cv.overriding import overridden
from backfold.fitting.inner_cv.relabelling import accept_labels
from backfold.fitting.predicting import transform_with
from backfold.fitting.rankers import fit_keywords, with_relevance
from backfold.fitting.row_times import row_times, times_given
from backfold.fitting.sample import Sample
from backfold.fitting.samplers import fit_resampled
from backfold.fitting.traits import needs_guard, own_cv
from backfold.private_apis import metadata_requests
from backfold.study.estimators import children, is_a, is_library_pipeline, is_ranker, is_sampler, parts


def clone_and_fit(estimator: Any, sample: Sample, *, cloner: Callable[[Any], Any] = clone) -> Any:
    """A fitted clone. Rows of one class, which many classifiers refuse, give a model that predicts it."""
    if len(sample) and (sample.target == sample.target[0]).all() and traits.classifies(estimator):
        return DummyClassifier().fit(sample.features, sample.target)
    return fit_model(cloner(estimator), sample)


def fit_model(estimator: Any, sample: Sample) -> Any:
    """Fits an unfitted estimator in place, and returns it. Weights go to the last step."""
    _fit(estimator, "fit", sample)
    return estimator


def fit_transformer(step: Any, sample: Sample) -> Any:
    """Fits an unfitted step in place, as a pipeline would: without weights. Returns its output."""
    if step is None or isinstance(step, str):
        return sample.features
    unweighted = sample if sample.weight is None else replace(sample, weight=None)
    return _fit(step, "fit_transform", unweighted)


def _fit(estimator: Any, method: str, sample: Sample) -> Any:
    if method == "fit_transform" and not hasattr(estimator, method):
        return transform_with(fit_model(estimator, sample), sample.features, sample.timeline)
    if not sample.timed:
        return _fit_untimed(estimator, method, sample.features, sample.target, sample.weight)
    weighted = sample.weight is not None
    # Routing could give a pipeline's weights to its earlier steps too, which a shared step never gets.
    routed_pipeline = weighted and isinstance(estimator, Pipeline) and _routing_is_on()
    if not (routed_pipeline or _needs_help(estimator, len(sample), weighted)):
        return _call(estimator, method, sample.features, sample.target, sample.weight)
    if type(estimator).fit is Pipeline.fit or is_library_pipeline(estimator):
        return _fit_steps(estimator, method, sample)
    if traits.takes_sample(estimator):
        return estimator.fit_sample(sample)
    if is_a(estimator, "XGBClassifier"):
        accept_labels(estimator, sample.target)
    if kind := traits.stopper(estimator, len(sample)):
        fit_stopping_early(estimator, kind, sample)
        return estimator if method == "fit" else estimator.transform(sample.features)
    if is_ranker(estimator):
        (sample,) = with_relevance(estimator, sample)
        return estimator.fit(sample.features, sample.target, **fit_keywords(estimator, sample))
    try:
        return _fit_with_folds(estimator, method, sample)
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError) or not _may_take_only_a_count(estimator):
            raise
    fitted = _call(estimator, method, sample.features, sample.target, sample.weight)
    warnings.warn(
        f"{type(estimator).__name__} takes no splitter as its `cv`, so its inner folds are not purged.",
        stacklevel=1,
    )
    return fitted


def _may_take_only_a_count(estimator: Any) -> bool:
    return own_cv(estimator) == "open" and not type(estimator).__module__.startswith("sklearn.")


def _needs_help(estimator: Any, rows: int, weighted: bool) -> bool:
    return needs_guard(estimator, rows) or _needs_translation(estimator, weighted)


def _needs_translation(estimator: Any, weighted: bool) -> bool:
    """XGBoost needs its labels encoded, and a pipeline inside a meta-estimator needs its weights renamed.

    After a sampler, the number of rows is not known beforehand.
    """
    return is_a(estimator, "XGBClassifier") or any(
        (weighted and isinstance(child, Pipeline))
        or (isinstance(estimator, Pipeline) and is_sampler(child))
        or _needs_translation(child, weighted)
        for child in children(estimator)
    )


def _call(estimator: Any, method: str, X: Any, y: Any, weight: Any, **params: Any) -> Any:
    fit = getattr(estimator, method)
    if weight is None:
        return fit(X, y, **params)
    if not _routing_is_on():
        return fit(X, y, **params, **{_weight_parameter(estimator): weight})
    if _routes_for_itself(estimator):
        return fit(X, y, **params, sample_weight=weight)
    # Routing refuses weights that nothing has requested, and it was the study that asked for these.
    with config_context(enable_metadata_routing=False):
        return _call(estimator, method, X, y, weight, **params)


def _routing_is_on() -> bool:
    return get_config()["enable_metadata_routing"]


def _routes_for_itself(estimator: Any) -> bool:
    """Whether the user has set requests in it, or wrote its `fit`, which may rely on routing."""
    written = not (type(estimator).fit.__module__.startswith("sklearn.") or children(estimator))
    return written or any(metadata_requests(part) is not None for part in parts(estimator))


def _weight_parameter(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_weight_parameter(estimator.steps[-1][1])}"
    return "sample_weight"


def _fit_steps(pipeline: Pipeline, method: str, sample: Sample) -> Any:
    *early, last = (step for _, step in pipeline.steps)
    for position, step in enumerate(early):
        if is_sampler(step):
            if method == "fit_transform":
                raise InputError("A pipeline with a sampler cannot be a transformer. End it with the model.")
            rest = [one for one in early[position:] if one not in (None, "passthrough")]
            fit_resampled([*rest, last], sample, fit_transformer, fit_model)
            return pipeline
        sample = replace(sample, features=fit_transformer(step, sample))
    if method == "fit_transform":
        return fit_transformer(last, sample)
    if last not in (None, "passthrough"):
        fit_model(last, sample)
    return pipeline


def _fit_with_folds(estimator: Any, method: str, sample: Sample) -> Any:
    """Gives it its inner folds and intervals, and guards the estimators inside it."""
    params = {"intervals": sample.intervals()} if traits.takes_intervals(estimator) else {}
    with ExitStack() as changes:
        if method == "fit_transform":
            changes.enter_context(times_given(estimator, sample.timeline, nested=False))
        if own_cv(estimator) == "open":
            changes.enter_context(overridden(estimator, cv=inner_folds(estimator, sample)))
        if is_a(estimator, "StackingRegressor") and estimator.final_estimator is None:
            from sklearn.linear_model import RidgeCV

            # Its default, named so that it is guarded too.
            changes.enter_context(overridden(estimator, final_estimator=RidgeCV()))
        if helped := _parts_to_help(estimator, sample):
            pairs = _inner_pairs(estimator, sample)
            subsets = [train for train, _ in pairs]
            timed = traits.asks_for_times(estimator)
            fitter = partial(_fit_before_validating, changes, sample, pairs) if timed else _fit
            changes.enter_context(intercepted(estimator, helped, sample, subsets, fitter, _fit_untimed))
        return _call(estimator, method, sample.features, sample.target, sample.weight, **params)


def _parts_to_help(parent: Any, sample: Sample) -> list[Any]:
    weighted = sample.weight is not None
    return [
        part
        for part in children(parent)
        # A search may set parameters that need a guard.
        if traits.is_search(parent)
        or (weighted and isinstance(part, Pipeline) and not isinstance(parent, Pipeline))
        or _needs_help(part, len(sample), weighted)
    ]


def _inner_pairs(parent: Any, sample: Sample) -> list[Pair]:
    if traits.resamples(parent) or not own_cv(parent) or parent.cv is None:
        return []
    folds = check_cv(parent.cv, sample.target, classifier=is_classifier(parent))
    return [(np.sort(train), test) for train, test in folds.split(sample.features, sample.target)]


def _fit_before_validating(
    changes: ExitStack, whole: Sample, pairs: list[Pair], part: Any, method: str, sample: Sample
) -> Any:
    """A part that was fitted on an inner fold gets its test rows' times, until its parent's fit ends."""
    fitted, timeline, own = _fit(part, method, sample), whole.timeline, row_times(sample.timeline, None)
    tests = [test for train, test in pairs if row_times(timeline.take(train), None).equals(own)]
    if len(tests) == 1:
        changes.enter_context(times_given(part, timeline.take(tests[0])))
    return fitted


def _fit_untimed(part: Any, method: str, X: Any, y: Any, weight: Any, **params: Any) -> Any:
    if needs_guard(part, X.shape[0] if hasattr(X, "shape") else len(X)):
        warnings.warn(
            f"{type(part).__name__} was handed rows whose times are unknown, so the splits inside it are "
            "not purged.",
            stacklevel=1,
        )
    if is_a(part, "XGBClassifier"):
        accept_labels(part, y)
    return _call(part, method, X, y, weight, **params)
