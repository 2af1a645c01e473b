"""Fits the steps of an imbalanced-learn pipeline from its first sampler on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from backfold.fitting import traits
from backfold.fitting.inner_cv.early_stopping import fit_stopping_early
from backfold.fitting.inner_cv.relabelling import accept_labels
from backfold.fitting.predicting import transform_with
from backfold.fitting.sample import Sample
from backfold.study.estimators import is_a, is_sampler

Fitter = Callable[[Any, Sample], Any]


def fit_resampled(steps: Sequence[Any], sample: Sample, fit_transformer: Fitter, fit_model: Fitter) -> None:
    """A model that stops early validates on real rows: its tail is cut off before the sampler."""
    *early, model = steps
    through = partial(_through, early, model, fit_transformer)
    if not (kind := traits.stopper(model, rows=0)):
        (resampled,) = through(sample)
        # Histogram boosting decides by the number of rows that it gets.
        if not (kind := traits.stopper(model, len(resampled))):
            fit_model(model, resampled)
            return
    if is_a(model, "XGBClassifier"):
        accept_labels(model, sample.target)
    fit_stopping_early(model, kind, sample, through)


def _through(
    early: list[Any], model: Any, fit_transformer: Fitter, train: Sample, *others: Sample
) -> tuple[Sample, ...]:
    """Fits the steps on `train`. The `others` are transformed, but never resampled."""
    for position, step in enumerate(early):
        if is_sampler(step):
            later = [*early[position + 1 :], model]
            train = _resampled(step, train, any(traits.needs_guard(one, 0) for one in later))
        else:
            train = replace(train, features=fit_transformer(step, train))
            others = tuple(
                replace(one, features=transform_with(step, one.features, one.timeline)) for one in others
            )
    return train, *others


def _resampled(sampler: Any, sample: Sample, needs_times: bool) -> Sample:
    """The rows stay in the sampler's order, unless a later step needs them in time order."""
    features, target = sampler.fit_resample(sample.features, sample.target)
    made = replace(sample, features=features, target=np.asarray(target))
    if not traits.selects_rows(sampler):
        unknown = sample.timeline.take(np.zeros(len(target), int))
        if sample.weight is not None:
            raise ValueError(f"{type(sampler).__name__} makes new rows, which have no weights")
        return replace(made, timeline=unknown, timed=False)
    index = np.asarray(sampler.sample_indices_)
    weight = None if sample.weight is None else sample.weight[index]
    made = replace(made, weight=weight, timeline=sample.timeline.take(index))
    return made.take(np.argsort(index, kind="stable")) if needs_times else made
