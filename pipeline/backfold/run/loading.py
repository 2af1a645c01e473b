"""From a study to its candidates and its table."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from backfold.data.build import build_table, prepare_input, read_input
from backfold.data.input_sample import sample_input
from backfold.data.preparing.prepare import time_names
from backfold.data.segments import Segments
from backfold.data.table import Table
from backfold.data.views import viewed
from backfold.errors import InputError
from backfold.fitting.categories import ENCODER_STEP, with_encoder
from backfold.fitting.traits import classifies, takes_weights
from backfold.io.memory import release_freed_memory
from backfold.io.settling import for_later_files
from backfold.metrics.registry import metrics_named
from backfold.run.candidate_views import FeatureSets, with_views
from backfold.run.model_checks import check_parts, with_ranking_metric
from backfold.study.candidates import Candidate, build_candidates, final_step
from backfold.study.estimators import is_a, parts
from backfold.study.secrets import remember_secrets
from backfold.study.spec import StudySpec
from backfold.sweep.plan import Inputs
from backfold.usercode.modules import forget_user_modules


def load_inputs(study: StudySpec, data: Any = None) -> Inputs:
    """`data` stands in for the study's file."""
    inputs = _load(study, data)
    release_freed_memory()
    return inputs


def _load(study: StudySpec, data: Any) -> Inputs:
    remember_secrets(study)
    forget_user_modules()
    candidates = build_candidates(study)
    study = with_ranking_metric(study, candidates)
    fitted = tuple(one for one in candidates if not one.unfitted)
    classify = _are_classifiers(fitted) if fitted else _asks_for_classes(study)
    sets = FeatureSets(study, fitted)
    found: dict[str, Any] = {}
    source = read_input(sets.for_reading(), data, found)
    rows = prepare_input(study, source)
    decisions = build_table(sets.for_building(rows), rows, classify)
    table = decisions.without_unlabelled()
    candidates, seen = with_views(study, candidates, sets, table), cache(partial(viewed, table))
    for candidate in candidates:
        if not candidate.unfitted:
            _check(candidate, seen(candidate.view))
    candidates = tuple(
        one if one.unfitted else replace(one, estimator=with_encoder(one.estimator, seen(one.view).features))
        for one in candidates
    )
    if fitted:
        _check_missing(tuple(one for one in candidates if not one.unfitted), table)
    reruns = study.data.prepare or (study.deploy and study.has_functions)
    prepared = rows if len(fitted) < len(candidates) else None
    return Inputs(
        study,
        candidates,
        table,
        source if reruns else None,
        sample_input(source, rows, study.data),
        prepared,
        None if decisions is table else decisions,
        segments=Segments.of(study.segments, rows) if study.segments else None,
        read=found
        | for_later_files(source, [time_names(study.data)[0], study.data.label_end], study.data.read),
    )


def _asks_for_classes(study: StudySpec) -> bool | None:
    """What the metrics, the trading rules or the label say, for a study that has no estimator to say it."""
    for entry in study.metrics or ():
        if not isinstance(entry, str) and entry.response_method in ("predict_proba", "decision_function"):
            return True
        tasks = {
            task for one in (metrics_named(entry) if isinstance(entry, str) else ()) for task in one.tasks
        }
        if len(kinds := {task != "regression" for task in tasks}) == 1:
            return kinds.pop()
    if study.trading and (study.trading.long_class, study.trading.short_class) != (None, None):
        return True
    label = study.data.label
    return None if label is None or label.kind == "forward_value" else label.kind != "forward_return"


def _are_classifiers(candidates: tuple[Candidate, ...]) -> bool:
    by_type = {type(last): (one.model, last) for one in candidates for last in [final_step(one.estimator)]}
    kinds = {classifies(last): model for model, last in by_type.values()}
    if len(kinds) > 1:
        raise InputError(
            f"The model {kinds[True]} is a classifier and {kinds[False]} is not. "
            "Put them in separate studies."
        )
    return next(iter(kinds))


def _check_missing(candidates: tuple[Candidate, ...], table: Table) -> None:
    """Refuses missing feature values where no candidate could be fitted on them."""
    features = table.features
    incomplete = np.flatnonzero(np.isnan(features.numbers.sum(axis=0)))
    names = {features.numeric_names[column] for column in incomplete}
    if names and all(
        names.intersection(one.view.features or names) and _refuses_missing(one.estimator)
        for one in candidates
    ):
        rows = np.flatnonzero(np.isnan(features.numbers[:, incomplete[0]]))
        raise InputError(
            f"The feature {features.numeric_names[incomplete[0]]!r} is missing or infinite in {len(rows):,} "
            f"labelled rows, first at {table.timeline.describe(table.timeline.time[rows[0]])}, "
            "and no model takes that. "
            "Put sklearn.impute.SimpleImputer first in the steps, or drop those rows in `prepare`."
        )


def _refuses_missing(estimator: Any) -> bool:
    """True only where scikit-learn's own tags say so."""
    for name, step in getattr(estimator, "steps", [("", estimator)]):
        module = type(step).__module__
        if name == ENCODER_STEP:
            continue
        nested = len(list(parts(step))) > 1
        if nested or not module.startswith("sklearn.") or module.startswith("sklearn.impute"):
            return False
        if not get_tags(step).input_tags.allow_nan:
            return get_tags(step).requires_fit
        if not type(step).__name__.endswith("Scaler"):
            return False
    return False


def _check(candidate: Candidate, table: Table) -> None:
    last = final_step(candidate.estimator)
    name = f"models.{candidate.model}: {type(last).__name__}"
    if not (hasattr(last, "fit") and hasattr(last, "predict")):
        raise InputError(f"{name} cannot fit and predict. End the steps with a regressor or a classifier.")
    if is_a(last, "TemporalEnsemble") and hasattr(last, "check_parameters"):
        last.check_parameters()
    if table.weighted and not takes_weights(candidate.estimator):
        raise InputError(f"{name} takes no sample weights. Remove the weights from `data`, or this model.")
    check_parts(candidate.model, candidate.estimator, table)
