"""Expands a study's models into candidates."""

import json
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, field
from inspect import signature
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.pipeline import Pipeline, make_pipeline

from backfold.errors import InputError, suggest
from backfold.private_apis import tuple_parameters
from backfold.study.axes import split_point
from backfold.study.catboost_params import clonable, complete_catboost
from backfold.study.estimators import is_a, is_sampler, parts
from backfold.study.models import Distribution, Model, Step
from backfold.study.secrets import public_point
from backfold.study.spec import StudySpec
from backfold.study.trading_axes import TRADING_AXES, fit_identity, rules_as_written
from backfold.study.training_axes import WHOLE, View, as_written
from backfold.study.unfitted import UnfittedModel
from backfold.usercode.modules import import_function, import_object, public_name

MAX_CANDIDATES = 100_000


@dataclass(frozen=True)
class Candidate:
    """One model with one point of its grid."""

    model: str
    params: str
    """The grid point, as JSON text."""
    estimator: Any
    """Unfitted, with the grid point and the seed set. An `UnfittedModel` for a column or a function."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The study keys that its grid point sets, such as `trading.hold`."""
    view: View = WHOLE
    """Set once the table is built."""
    shares_fit: int | None = None
    """The first candidate that differs from it in trading rules alone, if that is another."""

    @property
    def rules(self) -> dict[str, Any]:
        """Those of its settings that are trading rules."""
        return {key: self.settings[key] for key in TRADING_AXES if key in self.settings}

    @property
    def unfitted(self) -> bool:
        """Whether it is a `column` or `function` model."""
        return isinstance(self.estimator, UnfittedModel)


def _check_count(study: StudySpec) -> None:
    total = 0
    for name, model in study.models.items():
        points = sum(prod(map(len, grid.values())) for grid in _grids(name, model))
        total += points * (model.random.samples if model.random else 1)
    if total > MAX_CANDIDATES:
        raise InputError(
            f"The study has {total:,} candidates; the limit is {MAX_CANDIDATES:,}. "
            "Shrink the grids, or sample them with `random`."
        )


def build_candidates(study: StudySpec) -> tuple[Candidate, ...]:
    _check_count(study)
    candidates: list[Candidate] = []
    varied_rules = study.varied_rules
    for name, model in study.models.items():
        template = _template(name, model, study.folder)
        firsts: dict[Hashable, int] = {}
        for point in _points(name, model, study.seed):
            params, settings = split_point(study, name, point)
            first = None
            if varied_rules:
                first = firsts.get(identity := fit_identity(point))
                firsts.setdefault(identity, len(candidates))
            if first is not None:
                estimator = candidates[first].estimator
            elif model.unfitted:
                estimator = copy(template)
                estimator.params = _build(params, study.folder)
            else:
                estimator = clone(template)
                values = {key: clonable(value) for key, value in _build(params, study.folder).items()}
                _set_params(name, estimator, clone(values, safe=False))
                estimator = clonable(estimator)
                _complete(estimator, study.seed)
            shown = public_point(
                json.dumps(point | as_written(settings) | rules_as_written(settings), default=_jsonable)
            )
            candidates.append(Candidate(name, shown, estimator, settings, shares_fit=first))
    return tuple(candidates)


def set_up(estimator: Any, seed: int) -> Any:
    """A clone that is set up as a study's candidates are."""
    estimator = clone(clonable(estimator))
    _complete(estimator, seed)
    return estimator


def final_step(estimator: Any) -> Any:
    return final_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def _template(name: str, model: Model, folder: Path) -> Any:
    if model.unfitted:
        function = None if model.function is None else import_function(model.function, folder)
        anonymous = "<" in getattr(function, "__qualname__", "")
        return UnfittedModel(model.column, function, name=name if anonymous else None)
    template = model.estimator
    if model.steps:
        steps = [_build_step(step, folder) for step in model.steps]
        for step, built in zip(model.steps, steps, strict=True):
            if not hasattr(built, "get_params"):
                raise InputError(
                    f"models.{name}: {step.path} has no `get_params`, so it cannot be cloned for each fit. "
                    "Let it inherit from sklearn.base.BaseEstimator."
                )
        template = _pipeline(name, steps)
    template = clonable(template)
    try:
        return clone(template)
    except Exception as error:
        raise InputError(
            f"models.{name} is not a scikit-learn estimator that can be cloned: {error}"
        ) from error


def _pipeline(name: str, steps: list[Any]) -> Pipeline:
    if not any(map(is_sampler, steps)):
        return make_pipeline(*steps)
    try:
        from imblearn.pipeline import make_pipeline as make_resampling_pipeline
    except ImportError:
        raise InputError(
            f"models.{name} has a sampler, which needs `pip install imbalanced-learn`."
        ) from None
    return make_resampling_pipeline(*steps)


def _build_step(step: Step, folder: Path) -> Any:
    maker = import_object(step.path, folder)
    params = _build(step.params, folder)
    try:
        return maker(**params)
    except Exception as error:
        is_estimator = isinstance(maker, type) and issubclass(maker, BaseEstimator)
        known = sorted(signature(maker).parameters if is_estimator else params)
        for key in params:
            if key not in known:
                raise InputError(f"{step.path} has no parameter {key!r}. {suggest(key, known)}") from None
        raise InputError(f"Cannot build {step.path}: {error}") from error


def _build(value: Any, folder: Path) -> Any:
    """Turns each {class: ...} and {function: ...} inside a value into the object that it names."""
    if isinstance(value, dict):
        if "class" in value:
            return _build_step(Step.checked(value), folder)
        if set(value) == {"function"}:
            return import_object(value["function"], folder)
        return {key: _build(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        items = [_build(item, folder) for item in value]
        # YAML has no tuples, and scikit-learn wants its (name, estimator, ...) entries as such.
        named = len(items) > 1 and isinstance(items[0], str) and hasattr(items[1], "fit")
        return tuple(items) if named else items
    return value


def _grids(name: str, model: Model) -> list[dict[str, Any]]:
    grids = model.grid if isinstance(model.grid, list) else [model.grid]
    for grid in grids:
        for key, values in grid.items():
            if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
                raise InputError(f"models.{name}.grid: {key} needs a list of values, such as [1, 10].")
    return grids or [{}]


def _points(name: str, model: Model, seed: int) -> list[dict[str, Any]]:
    points = list(ParameterGrid(_grids(name, model)))
    if not (search := model.random):
        return points
    if both := set(search.params) & {key for point in points for key in point}:
        raise InputError(f"models.{name}: {min(both)} is in both `grid` and `random`. Keep one.")
    spaces = {key: _space(f"models.{name}.random: {key}", space) for key, space in search.params.items()}
    seed = seed if search.seed is None else search.seed
    draws = list(ParameterSampler(spaces, search.samples, random_state=seed))
    return [point | draw for point in points for draw in draws]


def _space(where: str, given: Any) -> Any:
    if hasattr(given, "rvs") or (isinstance(given, list | tuple | np.ndarray) and len(given)):
        return given
    try:
        space = Distribution.checked(given)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if space.distribution == "randint":
        return stats.randint(int(space.low), int(space.high) + 1)
    if space.distribution == "uniform":
        return stats.uniform(space.low, space.high - space.low)
    return stats.loguniform(space.low, space.high)


def _set_params(name: str, estimator: Any, point: dict[str, Any]) -> None:
    # A lone step needs no prefix.
    if isinstance(estimator, Pipeline) and len(estimator.steps) == 1:
        step = estimator.steps[0][0]
        point = {
            key if "__" in key or key == step else f"{step}__{key}": value for key, value in point.items()
        }
    try:
        estimator.set_params(**point)
    except (ValueError, AttributeError) as error:
        known = estimator.get_params()
        for key in point:
            if key not in known:
                hint = suggest(key, [other for other in known if other.endswith(f"__{key}")] or known)
                raise InputError(f"models.{name} has no parameter {key!r}. {hint}") from None
        raise InputError(f"models.{name}: {error}") from error


def _complete(estimator: Any, seed: int) -> None:
    for part in parts(estimator):
        params = part.get_params(deep=False)
        if is_a(part, "CatBoost"):
            complete_catboost(part, seed)
        elif params.get("random_state", seed) is None:
            part.set_params(random_state=seed)
        # Lists from YAML stand for tuples wherever only a tuple is allowed.
        for key in tuple_parameters(part):
            if isinstance(params.get(key), list):
                part.set_params(**{key: tuple(params[key])})


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return getattr(value, "__qualname__", None) or public_name(repr(value))
