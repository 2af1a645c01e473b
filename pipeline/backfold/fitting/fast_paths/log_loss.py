"""The loss of logistic regression on one training set, for many models at once."""

from typing import Any

import numpy as np
from scipy.special import expit, roots_hermitenorm

from backfold.fitting.fast_paths.interface import Declined
from backfold.fitting.fast_paths.linear import Design

NOTHING, _ROUNDING = 1e-12, 1e-6
# For means over a normal distribution.
_NODES, _SHARES = roots_hermitenorm(12)
_SHARES /= _SHARES.sum()
_ROUNDS, _FLATTEST = 5, 0.3


class LogLoss:
    """The mean log loss of the training rows, in coordinates in which its Hessian at 0 is diagonal.

    0 is the model that knows only how common each class is. A point has a row for each contrast of the
    classes: coefficients on the eigenvectors of the columns, and then the intercept.
    """

    def __init__(self, design: Design) -> None:
        self.design, seen = design, design.seen
        total = design.total_weight
        shares = np.bincount(design.columns.target, design.weight)[seen] / total
        start = shares if design.intercept else np.full(len(seen), 1 / len(seen))
        # The design codes a class as twice its indicator, less 1. Where the columns are not centred, the
        # constant adds the same to every class's gradient, which no contrast sees.
        self._gradient_at_zero = -design.cross[:, seen].T / (2 * total)
        if len(seen) == 2:
            spread, self.contrasts = start[:1] * start[1], np.ones((1, 1))
            self._base, self._gradient_at_zero = np.log(start[1:] / start[0]), self._gradient_at_zero[1:]
        else:
            spread, contrasts = np.linalg.eigh(np.diag(start) - np.outer(start, start))
            spread, self.contrasts, self._base = spread[1:], contrasts[:, 1:], np.log(start)
        self._start = start[-len(self._base) :]
        variances, self.axes = np.linalg.eigh(design.gram / total)
        # No gradient ever points along a constant or a repeated column, so no solver moves there.
        live = variances > NOTHING * variances[-1]
        if (variances[~live] > NOTHING).any():
            raise Declined("the columns are of very different sizes")
        # But one that is not 0 can stand in for the intercept. Only the penalty then says how far it does,
        # and that shows in any new row where it has another value.
        size = float(np.linalg.norm(design.column_means @ self.axes[:, ~live]))
        self.stand_in = max(size, 1) if design.intercept and size > _ROUNDING else 0
        variances, self.axes = variances[live], self.axes[:, live]
        self._shape = len(spread), len(variances) + design.intercept
        self.curvature = np.outer(spread, np.r_[variances, [1.0] * design.intercept]).ravel()
        self.penalised = np.tile(np.arange(self._shape[1]) < len(variances), len(spread))
        self.spread, self.variances = spread, variances
        self.first_gradient = self._turn(self._gradient_at_zero[None], np.zeros((1, len(self._base))))[0]

    def first_steps(self, ridges: np.ndarray) -> np.ndarray:
        """Newton's step for each penalty. For two classes, it goes on towards the optimum of normal columns.

        For those, Stein's lemma gives the gradient from the margins' mean and variance, with no pass.
        """
        steps = -self.first_gradient / (self.curvature + ridges)
        if len(self._base) > 1 or not self.design.intercept:
            return steps
        for _ in range(_ROUNDS):
            spread = np.sqrt(steps[:, :-1] ** 2 @ self.variances)
            proba = expit(self._base + steps[:, -1:] + spread[:, None] * _NODES)
            slope = np.maximum((proba * (1 - proba)) @ _SHARES, _FLATTEST * self.spread)[:, None]
            steps[:, -1] += (self._start - proba @ _SHARES) / slope[:, 0]
            steps[:, :-1] = -self.first_gradient[:-1] / (slope * self.variances + ridges[:, :-1])
        return steps

    def gradients(self, points: np.ndarray) -> np.ndarray:
        design, outputs = self.design, len(self._base)
        products = np.zeros((len(points) * outputs, len(design.gram)))
        sums = np.zeros(len(products))
        for span, values, margins in design.margins(*self.models(points)):
            errors = probabilities(margins.reshape(len(points), outputs, -1))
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
        turned = coefficients @ self.axes
        if self.design.intercept:
            turned = np.concatenate([turned, intercepts[..., None]], axis=2)
        return (self.contrasts.T @ turned).reshape(len(turned), -1)

    def models(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and intercepts, a row for each output of each point."""
        rows = self.contrasts @ points.reshape(len(points), *self._shape)
        intercepts = self._base + (rows[..., -1] if self.design.intercept else np.zeros(rows.shape[:2]))
        coefficients = rows[..., : self.axes.shape[1]] @ self.axes.T
        return coefficients.reshape(intercepts.size, -1), intercepts.ravel()


def penalty_of(model: Any, total_weight: float) -> float:
    """The factor of half the squared coefficients, beside the mean loss."""
    # From scikit-learn 1.10, `alpha` is what 1 / `C` was.
    if model.C == "deprecated":
        return model.alpha / total_weight
    if getattr(model, "alpha", 1) != 1:
        raise Declined("both `C` and `alpha` are set")
    return 1 / (model.C * total_weight)


def probabilities(margins: np.ndarray) -> np.ndarray:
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
