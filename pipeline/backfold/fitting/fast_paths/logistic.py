"""L2 logistic regression: all strengths of a split go over the rows together."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight

from backfold.data.table import Table
from backfold.fitting.fast_paths.interface import Declined, check_params, is_exactly
from backfold.fitting.fast_paths.linear import Design, linear_family
from backfold.fitting.fast_paths.quasi_newton import run_together, search
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import margin_forecast
from backfold.metrics.outcomes import forecast_fields

_OF_THE_LOSS = ("C", "alpha", "penalty", "l1_ratio", "fit_intercept", "class_weight")
_OF_THE_SOLVER = ("solver", "tol", "max_iter")
_WITHOUT_EFFECT = ("random_state", "warm_start", "n_jobs")
_SOLVERS = ("auto", "lbfgs", "newton-cg", "newton-cholesky")
_LOOSEST_TOL = 1e-3
# A gradient within `tol` leaves margins off by about tol / sqrt(least curvature). Past this, scikit-learn's
# answer depends on where its solver happens to stop.
_MOST_SLACK = 5e-3
# Its L-BFGS takes about so many steps, times the root of the condition number, for each digit.
_STEPS_A_DIGIT = 0.6
_FEWEST_STEPS = 25
_NOTHING, _ROUNDING = 1e-12, 1e-6
# The most that `_Loss.uncertainty` may be, and the rows that it is measured on.
_MOST_UNCERTAINTY = 3e-3
_FEWEST_ROWS, _ROWS_A_COEFFICIENT = 500, 10
_CROWDING = 5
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
        _penalty(model, 1.0)
        return linear_family(spec, table), repr(model.class_weight)

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray | str]:
        models = [spec.model for spec in specs]
        loss = _Loss(Design(specs[0], fold_data, _class_weights(models[0].class_weight, fold_data)))
        penalties = np.array([_penalty(model, loss.design.total_weight) for model in models])
        ridges = penalties[:, None] * loss.penalised
        # Flatter curvature is all that the search can add, so what fails here would fail at its end too.
        tried = [n for n, model in enumerate(models) if loss.is_settled(model, penalties[n], 1)]

        def gradients(going: list[int], points: np.ndarray) -> np.ndarray:
            return loss.gradients(points) + ridges[tried][going] * points

        searches = [search(loss.first_gradient, loss.curvature, ridges[n], models[n].tol) for n in tried]
        solved = {
            n: found.point
            for n, found in zip(tried, run_together(searches, gradients), strict=True)
            if found
            and loss.is_settled(models[n], penalties[n], found.flattening)
            and models[n].tol * loss.uncertainty(found.point, penalties[n]) <= _MOST_UNCERTAINTY
        }
        classes = forecast_fields(fold_data.table) - 2
        made = dict(zip(solved, loss.forecasts(list(solved.values()), classes), strict=True))
        return [made.get(n, _TOO_FLAT) for n in range(len(models))]


def _penalty(model: Any, total_weight: float) -> float:
    """The factor of half the squared coefficients, beside the mean loss."""
    # From scikit-learn 1.10, `alpha` is what 1 / `C` was.
    if model.C == "deprecated":
        return model.alpha / total_weight
    if getattr(model, "alpha", 1) != 1:
        raise Declined("both `C` and `alpha` are set")
    return 1 / (model.C * total_weight)


def _class_weights(class_weight: Any, fold_data: FoldData) -> np.ndarray | None:
    if class_weight is None:
        return None
    labels = fold_data.table.labels(fold_data.train_index)
    seen, position = np.unique(labels, return_inverse=True)
    weight = fold_data.table.training_weights(fold_data.train_index)
    return compute_class_weight(class_weight, classes=seen, y=labels, sample_weight=weight)[position]


class _Loss:
    """The mean log loss of the training rows, in coordinates in which its Hessian at 0 is diagonal.

    0 is the model that knows only how common each class is. A point has a row for each contrast of the
    classes: coefficients on the eigenvectors of the columns, and then the intercept.
    """

    def __init__(self, design: Design) -> None:
        self.design, seen = design, design.seen
        total = design.total_weight
        shares = np.bincount(design.target, design.weight)[seen] / total
        if not shares.all():
            raise Declined("a class has no weight")
        start = shares if design.intercept else np.full(len(seen), 1 / len(seen))
        # The design codes a class as twice its indicator, less 1. Where the columns are not centred, the
        # constant adds the same to every class's gradient, which no contrast sees.
        self._gradient_at_zero = -design.cross[:, seen].T / (2 * total)
        if len(seen) == 2:
            spread, self._contrasts = start[:1] * start[1], np.ones((1, 1))
            self._base, self._gradient_at_zero = np.log(start[1:] / start[0]), self._gradient_at_zero[1:]
        else:
            spread, contrasts = np.linalg.eigh(np.diag(start) - np.outer(start, start))
            spread, self._contrasts, self._base = spread[1:], contrasts[:, 1:], np.log(start)
        self._start = start[-len(self._base) :]
        variances, self._axes = np.linalg.eigh(design.gram / total)
        # No gradient ever points along a constant or a repeated column, so no solver moves there.
        live = variances > _NOTHING * variances[-1]
        if (variances[~live] > _NOTHING).any():
            raise Declined("the columns are of very different sizes")
        # But one that is not 0 can stand in for the intercept. Only the penalty then says how far it does,
        # and that shows in any new row where it has another value.
        size = float(np.linalg.norm(design.column_means @ self._axes[:, ~live]))
        self._stand_in = max(size, 1) if design.intercept and size > _ROUNDING else 0
        variances, self._axes = variances[live], self._axes[:, live]
        self._shape = len(spread), len(variances) + design.intercept
        self.curvature = np.outer(spread, np.r_[variances, [1.0] * design.intercept]).ravel()
        self.penalised = np.tile(np.arange(self._shape[1]) < len(variances), len(spread))
        self._spread = spread
        self._variances_as_given, self._penalised_as_given = self._as_given(variances)
        self.first_gradient = self._turn(self._gradient_at_zero[None], np.zeros((1, len(self._base))))[0]

    def _as_given(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues that scikit-learn's solver faces, which does not centre the columns.

        With them comes the share of the penalty that each eigenvector bears.
        """
        if not self.design.intercept:
            return variances, np.ones(len(variances))
        means = np.r_[self.design.column_means @ self._axes, 1]
        values, vectors = np.linalg.eigh(np.diag(np.r_[variances, 0]) + np.outer(means, means))
        return np.maximum(values, _NOTHING * values[-1]), 1 - vectors[-1] ** 2

    def gradients(self, points: np.ndarray) -> np.ndarray:
        design, outputs = self.design, len(self._base)
        products = np.zeros((len(points) * outputs, len(design.gram)))
        sums = np.zeros(len(products))
        for span, values, margins in design.margins(*self._models(points)):
            errors = _probabilities(margins.reshape(len(points), outputs, -1))
            errors -= self._start[:, None]
            errors = errors.reshape(len(products), -1)
            if design.weight is not None:
                errors *= design.weight[span]
            products += errors @ values
            sums += errors.sum(axis=1)
        products = design.rescaled(products, sums).reshape(len(points), outputs, -1) / design.total_weight
        return self._turn(
            products + self._gradient_at_zero, sums.reshape(len(points), outputs) / design.total_weight
        )

    def _turn(self, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """From (points, outputs, columns) and (points, outputs) to (points, coordinates)."""
        turned = coefficients @ self._axes
        if self.design.intercept:
            turned = np.concatenate([turned, intercepts[..., None]], axis=2)
        return (self._contrasts.T @ turned).reshape(len(turned), -1)

    def _models(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and intercepts, a row for each output of each point."""
        rows = self._contrasts @ points.reshape(len(points), *self._shape)
        intercepts = self._base + (rows[..., -1] if self.design.intercept else np.zeros(rows.shape[:2]))
        coefficients = rows[..., : self._axes.shape[1]] @ self._axes.T
        return coefficients.reshape(intercepts.size, -1), intercepts.ravel()

    def is_settled(self, model: Any, penalty: float, flattening: float) -> bool:
        """Whether scikit-learn's solver would get near the optimum too, and in time."""
        curvature = flattening * np.outer(self._spread, self._variances_as_given)
        hessian = curvature + penalty * self._penalised_as_given
        slack = model.tol * (np.sqrt(curvature) / hessian).max()
        condition = hessian.max() / hessian.min()
        digits = -np.log10(max(model.tol, _NOTHING))
        return slack <= _MOST_SLACK and _STEPS_A_DIGIT * np.sqrt(condition) * digits <= model.max_iter

    def uncertainty(self, point: np.ndarray, penalty: float) -> float:
        """How far a probability can move from this optimum, for each unit of gradient that a solver leaves.

        A search meets only a few directions. Where the rows are few or the classes are nearly separable,
        others are far flatter, so this takes the whole Hessian, from a sample of the training rows.
        """
        columns, rows, shares = self._sample
        coefficients, intercepts = self._models(point[None])
        proba = _probabilities((coefficients @ columns.T + intercepts[:, None])[None])[0]
        contrasts, width = self._contrasts, rows.shape[1]
        mean = contrasts.T @ proba
        spread = np.einsum("ka,kb,ki->abi", contrasts, contrasts, proba) - mean[:, None] * mean
        hessian = np.block([[(rows.T * (one * shares)) @ rows for one in line] for line in spread])
        hessian[np.diag_indices_from(hessian)] += penalty * self.penalised + _NOTHING
        inverse = np.linalg.inv(hessian).reshape(-1, width, len(hessian))
        worst = self._stand_in / (4 * max(penalty, _NOTHING))
        for contrast, own in zip(contrasts, proba, strict=True):
            moves = rows @ np.tensordot(contrast, inverse, 1)
            variance = np.einsum("a,iaj,ij->i", contrast, moves.reshape(len(rows), -1, width), rows)
            # A new row is not fitted as a training row is: its margin may be two standard errors nearer 0.
            error = np.sqrt(np.maximum(variance, 0) / len(self.design.target))
            slope = np.minimum(
                np.maximum(own * (1 - own), _NOTHING) * np.exp(np.minimum(2 * error, 30)), 0.25
            )
            worst = max(worst, (slope * np.sqrt(np.einsum("ij,ij->i", moves, moves))).max())
        # With few rows for each coefficient, the gradient that is left gathers in the flattest directions.
        return worst * (1 + _CROWDING * min(1, len(hessian) / len(self.design.target)))

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some training rows: their columns, the same uncentred and on the axes, and their weights."""
        design, count = self.design, len(self.design.target)
        size = max(_FEWEST_ROWS, _ROWS_A_COEFFICIENT * len(self.curvature), count // 20)
        chosen = np.random.default_rng(0).choice(count, min(size, count), replace=False)
        columns = (design.train.values[design.train.index[chosen]] - design.centre) / design.scale
        rows = columns @ self._axes
        if design.intercept:
            rows = np.c_[rows + design.column_means @ self._axes, np.ones(len(rows))]
        weight = np.ones(len(chosen)) if design.weight is None else design.weight[chosen]
        return columns, rows, weight * count / (len(chosen) * design.total_weight)

    def forecasts(self, points: list[np.ndarray], classes: int) -> list[np.ndarray]:
        if not points:
            return []
        margins = self.design.predict(*self._models(np.array(points)))
        margins = margins.reshape(len(points), len(self._base), -1)
        proba = _probabilities(margins.copy())
        if len(self._base) == 1:
            proba = np.concatenate([1 - proba, proba], axis=1)
        return [margin_forecast(classes, self.design.seen, *one) for one in zip(margins, proba, strict=True)]


def _probabilities(margins: np.ndarray) -> np.ndarray:
    """In place, on (models, outputs, rows). One output is the greater of two classes."""
    # SciPy's `expit` and `softmax` take three and nine times as long, and this is the solver's inner loop.
    if margins.shape[1] == 1:
        with np.errstate(over="ignore"):
            np.exp(np.negative(margins, out=margins), out=margins)
        margins += 1
        return np.reciprocal(margins, out=margins)
    margins -= margins.max(axis=1, keepdims=True)
    np.exp(margins, out=margins)
    margins /= margins.sum(axis=1, keepdims=True)
    return margins
