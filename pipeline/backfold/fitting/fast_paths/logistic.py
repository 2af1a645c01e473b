"""L2 logistic regression: all strengths of a split go over the rows together."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from backfold.data.table import Table
from backfold.fitting.fast_paths.convergence import Convergence
from backfold.fitting.fast_paths.interface import Declined, check_params, is_exactly
from backfold.fitting.fast_paths.linear import Design, linear_family
from backfold.fitting.fast_paths.log_loss import LogLoss, penalty_of, probabilities
from backfold.fitting.fast_paths.quasi_newton import run_together, search
from backfold.fitting.fast_paths.retracing import retrace
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import margin_forecast
from backfold.metrics.outcomes import forecast_fields

_OF_THE_LOSS = ("C", "alpha", "penalty", "l1_ratio", "fit_intercept", "class_weight")
_OF_THE_SOLVER = ("solver", "tol", "max_iter")
_WITHOUT_EFFECT = ("random_state", "warm_start", "n_jobs")
_SOLVERS = ("auto", "lbfgs", "newton-cg", "newton-cholesky")
_LOOSEST_TOL = 1e-3
_FEWEST_STEPS = 25
# With more, the Hessian that vouches for an optimum costs more than the solver's own steps.
_MOST_COEFFICIENTS = 500
_TOO_FLAT = "the loss is so flat that the answer depends on where the solver stops"


class LogisticPath:
    name = "logistic"
    reason = "all strengths of a split are solved together, each pass over the rows one matrix product"
    exact = False

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        model = spec.model
        if table.classes is None or not is_exactly(model, LogisticRegression):
            return None
        check_params(model, _OF_THE_LOSS + _OF_THE_SOLVER + _WITHOUT_EFFECT)
        if model.l1_ratio or getattr(model, "penalty", "l2") not in ("l2", "deprecated"):
            raise Declined("the penalty is not L2")
        if model.solver not in _SOLVERS:
            raise Declined(f"the solver {model.solver} has a loss or a stopping rule of its own")
        if model.tol > _LOOSEST_TOL or model.max_iter < _FEWEST_STEPS:
            raise Declined("`tol` or `max_iter` may stop the solver far from the optimum")
        penalty_of(model, 1.0)
        return linear_family(spec, table), repr(model.class_weight)

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray | str]:
        models = [spec.model for spec in specs]
        design = Design(specs[0], fold_data, _with_class_weights(models[0].class_weight, fold_data))
        if not np.bincount(design.columns.target, design.weight)[design.seen].all():
            raise Declined("a class has no weight")
        solved = (
            _optima(design, models) if len(design.gram) * (len(design.seen) - 1) <= _MOST_COEFFICIENTS else {}
        )
        rest = [n for n in range(len(models)) if n not in solved]
        retraced = zip(rest, retrace(design, [models[n] for n in rest]), strict=True)
        solved |= {n: found for n, found in retraced if found}
        classes = forecast_fields(fold_data.table) - 2
        made = dict(zip(solved, _forecasts(design, list(solved.values()), classes), strict=True))
        return [made.get(n, _TOO_FLAT) for n in range(len(models))]


def _optima(design: Design, models: list[Any]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """The coefficients and intercepts of the models whose solvers would stop near the optimum."""
    loss = LogLoss(design)
    convergence = Convergence(loss)
    penalties = np.array([penalty_of(model, design.total_weight) for model in models])
    ridges = penalties[:, None] * loss.penalised
    # Flatter curvature is all that the search can add, so what fails here would fail at its end too.
    tried = [n for n, model in enumerate(models) if convergence.is_settled(model, penalties[n], 1)]

    def gradients(going: list[int], points: np.ndarray) -> np.ndarray:
        return loss.gradients(points) + ridges[tried][going] * points

    steps = loss.first_steps(ridges)
    searches = [
        search(loss.first_gradient, loss.curvature, ridges[n], models[n].tol, steps[n]) for n in tried
    ]
    solved = {
        n: found.point
        for n, found in zip(tried, run_together(searches, gradients), strict=True)
        if found and convergence.is_settled(models[n], penalties[n], found.flattening)
    }
    certain = convergence.are_certain(
        np.array(list(solved.values())), penalties[list(solved)], [models[n].tol for n in solved]
    )
    return {n: loss.models(point[None]) for n, point in compress(solved.items(), certain)}


def _forecasts(design: Design, models: list[tuple[np.ndarray, np.ndarray]], classes: int) -> list[np.ndarray]:
    if not models:
        return []
    margins = design.predict(*map(np.concatenate, zip(*models, strict=True)))
    margins = margins.reshape(len(models), -1, margins.shape[1])
    proba = probabilities(margins.copy())
    if proba.shape[1] == 1:
        proba = np.concatenate([1 - proba, proba], axis=1)
    return [margin_forecast(classes, design.seen, *one) for one in zip(margins, proba, strict=True)]


def _with_class_weights(class_weight: Any, fold_data: FoldData) -> np.ndarray | None:
    """The training rows' weights, if the classes change them."""
    if class_weight is None:
        return None
    labels, weight = fold_data.table.labels(fold_data.train_index), fold_data.weight
    seen, position = np.unique(labels, return_inverse=True)
    factors = compute_class_weight(class_weight, classes=seen, y=labels, sample_weight=weight)[position]
    return factors if weight is None else weight * factors
