"""Whether scikit-learn's solver would stop near the optimum of a logistic regression."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from backfold.fitting.fast_paths.log_loss import NOTHING, LogLoss, probabilities

# A gradient within `tol` leaves margins off by about tol / sqrt(least curvature). Past this, scikit-learn's
# answer depends on where its solver happens to stop.
_MOST_SLACK = 5e-3
# Its L-BFGS takes about so many steps, times the root of the condition number, for each digit.
_STEPS_A_DIGIT = 0.6
# The most that a probability may be expected to move, and the rows that this is measured on.
_MOST_UNCERTAINTY = 3e-3
_FEWEST_ROWS, _ROWS_A_COEFFICIENT = 500, 10
_CROWDING = 5

_Slab = tuple[np.ndarray, np.ndarray, np.ndarray]


class Convergence:
    def __init__(self, loss: LogLoss) -> None:
        self._loss, self._count = loss, len(loss.design.columns.target)
        self._size = min(
            self._count, max(_FEWEST_ROWS, _ROWS_A_COEFFICIENT * len(loss.curvature), self._count // 20)
        )
        self._variances, self._penalised = self._as_given(loss.variances)

    def _as_given(self, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues that scikit-learn's solver faces, which does not centre the columns.

        With them comes the share of the penalty that each eigenvector bears.
        """
        if not self._loss.design.intercept:
            return variances, np.ones(len(variances))
        means = np.r_[self._loss.design.column_means @ self._loss.axes, 1]
        values, vectors = np.linalg.eigh(np.diag(np.r_[variances, 0]) + np.outer(means, means))
        return np.maximum(values, NOTHING * values[-1]), 1 - vectors[-1] ** 2

    def is_settled(self, model: Any, penalty: float, flattening: float) -> bool:
        """Whether scikit-learn's solver would get near the optimum too, and in time."""
        curvature = flattening * np.outer(self._loss.spread, self._variances)
        hessian = curvature + penalty * self._penalised
        slack = model.tol * (np.sqrt(curvature) / hessian).max()
        condition = hessian.max() / hessian.min()
        digits = -np.log10(max(model.tol, NOTHING))
        return slack <= _MOST_SLACK and _STEPS_A_DIGIT * np.sqrt(condition) * digits <= model.max_iter

    def are_certain(
        self, points: np.ndarray, penalties: np.ndarray, tolerances: Sequence[float]
    ) -> list[bool]:
        """For each optimum, whether a gradient within its tolerance leaves all probabilities near it.

        One bound for all often settles it. That bound is never below a member's own figure, so no answer
        depends on the other members.
        """
        bound = self._uncertainty(points, penalties.min()) if len(points) > 1 else np.inf
        return [
            tol * bound <= _MOST_UNCERTAINTY
            or tol * self._uncertainty(point[None], penalty) <= _MOST_UNCERTAINTY
            for point, penalty, tol in zip(points, penalties, tolerances, strict=True)
        ]

    def _uncertainty(self, points: np.ndarray, penalty: float) -> float:
        """How far a probability can move from an optimum, for each unit of gradient that a solver leaves.

        A search meets only a few directions. Where the rows are few or the classes are nearly separable,
        others are far flatter, so this takes the whole Hessian, from a sample of the training rows.
        For several points it is an upper bound, from a Hessian that is below each of theirs.
        """
        loss = self._loss
        coefficients, intercepts = loss.models(points)
        hessian, slopes = np.diag(penalty * loss.penalised + NOTHING), []
        for columns, rows, shares in self._sample:
            margins = coefficients @ columns.T + intercepts[:, None]
            proba = probabilities(margins.reshape(len(points), -1, len(rows)))
            hessian += self._least_hessian(proba, rows, shares)
            slopes.append((proba * (1 - proba)).max(axis=0))
        inverse, width = np.linalg.inv(hessian), len(hessian) // loss.contrasts.shape[1]
        # With H below a point's own Hessian K, |K⁻¹ row|² is at most (row H⁻¹ row) / (least eigenvalue of H).
        least = np.linalg.eigvalsh(hessian)[0] if len(points) > 1 else None
        if least is not None and not least > 0:
            return np.inf
        worst = loss.stand_in / (4 * max(penalty, NOTHING))
        for (_, rows, _), slab_slopes in zip(self._sample, slopes, strict=True):
            for contrast, own in zip(loss.contrasts, slab_slopes, strict=True):
                moves = rows @ np.tensordot(contrast, inverse.reshape(-1, width, len(hessian)), 1)
                variance = np.einsum("iaj,ij->ia", moves.reshape(len(rows), -1, width), rows) @ contrast
                variance = np.maximum(variance, 0)
                # A new row was not fitted, so its margin may be two standard errors nearer 0.
                error = np.sqrt(variance / self._count)
                slope = np.minimum(np.maximum(own, NOTHING) * np.exp(np.minimum(2 * error, 30)), 0.25)
                squares = np.einsum("ij,ij->i", moves, moves) if least is None else variance / least
                worst = max(worst, (slope * np.sqrt(squares)).max())
        # With few rows for each coefficient, the gradient that is left gathers in the flattest directions.
        return worst * (1 + _CROWDING * min(1, len(hessian) / self._count))

    def _least_hessian(self, proba: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Of the loss on these rows, with each class's least probability in (points, outputs, rows)."""
        if proba.shape[1] == 1:
            weighted = rows * np.sqrt((proba * (1 - proba)).min(axis=0)[0] * shares)[:, None]
            return weighted.T @ weighted
        contrasts, least = self._loss.contrasts, proba.min(axis=0)
        mean = contrasts.T @ least
        spread = np.einsum("ka,kb,ki->abi", contrasts, contrasts, least)
        spread -= mean[:, None] * mean / np.maximum(least.sum(axis=0), NOTHING)
        return np.block([[(rows.T * (one * shares)) @ rows for one in line] for line in spread])

    @cached_property
    def _sample(self) -> list[_Slab]:
        """Slabs of training rows: their columns, the same uncentred and on the axes, and their weights."""
        design, axes, count = self._loss.design, self._loss.axes, self._count
        chosen = np.sort(np.random.default_rng(0).choice(count, self._size, replace=False))
        weight = np.ones(len(chosen)) if design.weight is None else design.weight[chosen]
        shares, train = weight * count / (len(chosen) * design.total_weight), design.columns.train
        sample = []
        for span, values in replace(train, index=train.index[chosen]).slabs(design.centre):
            columns = values / design.scale
            rows = columns @ axes
            if design.intercept:
                rows = np.column_stack([rows + design.column_means @ axes, np.ones(len(rows))])
            sample.append((columns, rows, shares[span]))
        return sample
