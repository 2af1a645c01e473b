"""Ridge, RidgeClassifier and LinearRegression: every strength from one decomposition of the moments."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier

from backfold.data.table import Table
from backfold.fitting.fast_paths.interface import Declined, check_params, is_exactly
from backfold.fitting.fast_paths.linear import Design, linear_family
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import margin_forecast

_UNDERSTOOD = ("alpha", "fit_intercept", "copy_X", "solver", "tol", "max_iter", "random_state", "n_jobs")
_DIRECT_SOLVERS = ("auto", "cholesky", "svd")
# Past these condition numbers, rounding shows in the answer: in ours, or for float32 in scikit-learn's.
_WORST_CONDITION, _WORST_SINGLE_CONDITION = 1e9, 1e3
# An eigenvalue this small beside the greatest is rounding.
_NOTHING = 1e-14
_ILL_CONDITIONED = "the columns are so nearly collinear that rounding would show in the answer"


class RidgePath:
    name = "moments"
    reason = "rows are summed once, and one decomposition for each split solves every alpha"
    exact = False

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        model = spec.model
        if not is_exactly(model, *(Ridge, LinearRegression) if table.classes is None else (RidgeClassifier,)):
            return None
        check_params(model, _UNDERSTOOD)
        if getattr(model, "solver", "auto") not in _DIRECT_SOLVERS:
            raise Declined(f"the solver {model.solver} stops short of the exact answer")
        if np.ndim(getattr(model, "alpha", 0)):
            raise Declined("`alpha` is an array")
        return linear_family(spec, table)

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray | str]:
        design, classes = Design(specs[0], fold_data), fold_data.table.classes
        targets = [0] if classes is None else design.seen[1:] if len(design.seen) == 2 else design.seen
        equations = _Equations(design, design.cross[:, targets])
        solutions = [equations.solve(spec.model) for spec in specs]
        if not (solved := [solution for solution in solutions if solution is not None]):
            raise Declined(_ILL_CONDITIONED)
        coefficients = np.zeros((len(solved) * len(targets), len(design.gram)))
        coefficients[:, equations.varying] = np.concatenate(solved, axis=1).T
        predicted = design.predict(coefficients, np.tile(design.level[targets], len(solved)))
        made = iter(predicted.reshape(len(solved), len(targets), -1))
        if classes is not None:
            made = (margin_forecast(len(classes), design.seen, margins, None) for margins in made)
        return [_ILL_CONDITIONED if solution is None else next(made) for solution in solutions]


class _Equations:
    """The normal equations of the columns that vary. A constant one has the coefficient 0."""

    def __init__(self, design: Design, cross: np.ndarray) -> None:
        self.varying = design.gram.diagonal() > 0
        self._gram, self._cross = design.gram[self.varying][:, self.varying], cross[self.varying]
        self._single = design.single
        self._worst = _WORST_SINGLE_CONDITION if design.single else _WORST_CONDITION
        self._values, self._vectors = np.linalg.eigh(self._gram)
        self._turned = self._vectors.T @ self._cross

    def solve(self, model: Any) -> np.ndarray | None:
        """(varying features, targets), or None if the answer would hang on rounding."""
        if isinstance(model, LinearRegression):
            return self._least_squares(model.tol)
        if model.alpha == 0 and not self.varying.all():
            return None
        values = self._values + model.alpha
        if values[0] * self._worst > values[-1]:
            return self._vectors @ (self._turned / values[:, None])
        return None if model.solver == "svd" else self._balanced(model.alpha)

    def _balanced(self, alpha: float) -> np.ndarray | None:
        """Columns of very different sizes spoil an eigendecomposition, but not Ridge's own factorisation."""
        if self._balanced_condition > self._worst:
            return None
        sizes = np.sqrt(self._gram.diagonal() + alpha)[:, None]
        system = (self._gram + alpha * np.eye(len(sizes))) / (sizes * sizes.T)
        return np.linalg.solve(system, self._cross / sizes) / sizes

    @cached_property
    def _balanced_condition(self) -> float:
        sizes = np.sqrt(self._gram.diagonal())
        values = np.linalg.eigvalsh(self._gram / np.outer(sizes, sizes))
        return values[-1] / values[0] if values[0] > 0 else np.inf

    def _least_squares(self, tol: float) -> np.ndarray | None:
        """LinearRegression drops the directions whose singular value is under `tol` of the greatest."""
        shares, cutoff = self._values / self._values[-1], tol**2
        kept = shares > max(1 / self._worst, 2 * cutoff)
        dropped = (shares < _NOTHING) & (cutoff > 10 * _NOTHING) & (not self._single)
        if not (kept | dropped).all() or (cutoff < 10 * _NOTHING and not self.varying.all()):
            return None
        return self._vectors[:, kept] @ (self._turned[kept] / self._values[kept, None])
