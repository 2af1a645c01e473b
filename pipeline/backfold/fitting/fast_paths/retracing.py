"""Where the loss is flat, scikit-learn's answer is where its L-BFGS stops. This takes the same steps.

Several strengths share each pass over the rows. Beside each search runs a second, with an error far above
rounding in its gradient. If the two part, the steps hang on rounding, and there is no answer.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from backfold.fitting.fast_paths.linear import Design
from backfold.fitting.fast_paths.log_loss import penalty_of, probabilities
from backfold.fitting.fast_paths.quasi_newton import run_together

# Both in margins, for columns of any size.
_ADDED_ERROR, _MOST_APART = 1e-13, 1e-4
_AT_ONCE = 16

_Value = tuple[float, np.ndarray]
"""A loss and its gradient."""


def retrace(design: Design, models: Sequence[Any]) -> list[tuple[np.ndarray, np.ndarray] | None]:
    """For each model, its coefficients and intercepts for `Design.predict`, or None."""
    # From scikit-learn 1.10 the default is `auto`, which for an L2 penalty is `lbfgs`.
    chosen = [number for number, model in enumerate(models) if model.solver in ("auto", "lbfgs")]
    # Otherwise scikit-learn's rounding is not far below the added error.
    if design.single or design.far or not chosen or not _is_scikit_learns_search():
        return [None] * len(models)
    loss = _Loss(design)
    found: list[np.ndarray | None] = [None] * len(models)
    for first in range(0, len(chosen), _AT_ONCE):
        some = chosen[first : first + _AT_ONCE]
        with ExitStack() as stack:
            searches = [stack.enter_context(closing(loss.search(models[number]))) for number in some]
            for number, point in zip(some, run_together(searches, loss.values), strict=True):
                found[number] = point
    return [None if point is None else loss.models(point) for point in found]


class _Loss:
    """In scikit-learn's coordinates: for each output, the coefficients and then the intercept."""

    def __init__(self, design: Design) -> None:
        self._design, classes = design, len(design.seen)
        self._outputs, self._width = 1 if classes == 2 else classes, len(design.gram)
        self._target = design.seen.searchsorted(design.columns.target)
        # The design centres the columns only if there is an intercept.
        self._means = design.column_means * design.intercept
        means = np.r_[self._means, [1.0] * design.intercept]
        self._products = np.outer(means, means)
        self._products[: self._width, : self._width] += design.gram / design.total_weight
        self._sizes = np.tile(np.sqrt(self._products.diagonal()), self._outputs)
        self._penalised = np.tile(np.arange(self._width + design.intercept) < self._width, self._outputs)

    def models(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = points.reshape(-1, self._width + self._design.intercept)
        coefficients = rows[:, : self._width]
        return coefficients, coefficients @ self._means + rows[:, self._width :].sum(axis=1)

    def search(self, model: Any) -> Generator[np.ndarray, np.ndarray, np.ndarray | None]:
        """Yields points, and is sent what `values` gives for them."""
        size, ridge = len(self._sizes), penalty_of(model, self._design.total_weight) * self._penalised
        error = np.random.default_rng(0).normal(size=size) * self._sizes * _ADDED_ERROR / np.sqrt(size)
        last, curvature = None, 0.0
        with closing(_Solver(size, model)) as plain, closing(_Solver(size, model)) as disturbed:
            while True:
                one, other = plain.requests.get(), disturbed.requests.get()
                if not (isinstance(one, np.ndarray) and isinstance(other, np.ndarray)):
                    ended = all(isinstance(end, OptimizeResult) and end.success for end in (one, other))
                    return one.x if ended and self._are_close(one.x, other.x) else None
                if not self._are_close(one, other):
                    return None
                value = yield one
                if not np.isfinite(value).all():
                    return None
                loss, gradient, apart = value[0], value[1:], other - one
                if last and (size_of_step := (step := one - last[0]) @ self._times_products(step)) > 0:
                    curvature = step @ (gradient - last[1]) / size_of_step
                last = one, gradient
                plain.replies.put((loss + ridge @ one**2 / 2, gradient + ridge * one))
                # The second search needs no pass of its own: it lies so near that a rough Hessian serves.
                loss += gradient @ apart + error @ other + ridge @ other**2 / 2
                change = curvature * self._times_products(apart) + error
                disturbed.replies.put((loss, gradient + change + ridge * other))

    def _times_products(self, step: np.ndarray) -> np.ndarray:
        return (step.reshape(self._outputs, -1) @ self._products).ravel()

    def _are_close(self, one: np.ndarray, other: np.ndarray) -> bool:
        return bool(np.linalg.norm((one - other) * self._sizes) <= _MOST_APART)

    def values(self, _: list[int], points: np.ndarray) -> np.ndarray:
        """(points, 1 + coordinates): the mean loss and its gradient, without the penalty."""
        design, count = self._design, len(points)
        losses, sums = np.zeros(count), np.zeros(count * self._outputs)
        products = np.zeros((len(sums), self._width))
        for span, values, margins in design.margins(*self.models(points)):
            weight = np.ones(len(values)) if design.weight is None else design.weight[span]
            logs, errors = _logs_and_errors(
                margins.reshape(count, self._outputs, -1), self._target[span], weight
            )
            errors = errors.reshape(len(sums), -1)
            losses -= logs @ weight
            products += errors @ values
            sums += errors.sum(axis=1)
        gradients = design.rescaled(products, sums) + np.outer(sums, self._means)
        if design.intercept:
            gradients = np.column_stack([gradients, sums])
        return np.column_stack([losses, gradients.reshape(count, -1)]) / design.total_weight


def _logs_and_errors(
    margins: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log of each row's own class's probability, and the weighted loss's slopes in the margins."""
    with np.errstate(divide="ignore"):
        if margins.shape[1] == 1:
            signs = 2.0 * target - 1
            margins *= signs
            own = probabilities(margins)[:, 0]
            logs = np.log(own)
            own -= 1
            own *= signs * weight
            return logs, own
        proba = probabilities(margins)
        logs = np.log(proba[:, target, np.arange(len(target))])
    proba -= target == np.arange(proba.shape[1])[:, None]
    proba *= weight
    return logs, proba


class _Solver:
    """SciPy's search, which calls its function, in a thread that waits for each value instead."""

    def __init__(self, size: int, model: Any) -> None:
        self.requests: SimpleQueue[Any] = SimpleQueue()
        """Points, and then the result, or None after an error."""
        self.replies: SimpleQueue[_Value | None] = SimpleQueue()
        self._thread = Thread(target=self._run, args=(size, model), daemon=True)
        self._thread.start()

    def _run(self, size: int, model: Any) -> None:
        result = None
        with suppress(Exception):
            result = _minimize(self._ask, size, model)
        self.requests.put(result)

    def _ask(self, point: np.ndarray) -> _Value:
        self.requests.put(point.copy())
        if (value := self.replies.get()) is None:
            raise InterruptedError
        return value

    def close(self) -> None:
        self.replies.put(None)
        self._thread.join()


def _minimize(function: Callable[[np.ndarray], _Value], size: int, model: Any) -> OptimizeResult:
    options = {"maxiter": model.max_iter, "maxls": 50, "gtol": model.tol, "ftol": 64 * np.finfo(float).eps}
    return minimize(function, np.zeros(size), method="L-BFGS-B", jac=True, options=options)


@cache
def _is_scikit_learns_search() -> bool:
    """Whether the installed version stops where this search does, on a problem with a flat loss."""
    random = np.random.default_rng(0)
    rows = np.c_[random.normal(size=(200, 6)) * [1, 2, 1, 0.3, 1, 1] + 1, np.ones(200)]
    target, model = rows[:, 0] + random.normal(size=200) > 1.5, LogisticRegression()
    ridge = penalty_of(model, len(rows)) * (np.arange(7) < 6)

    def function(point: np.ndarray) -> _Value:
        margins = rows @ point
        loss = np.mean(np.logaddexp(0, margins) - target * margins) + ridge @ point**2 / 2
        return loss, (expit(margins) - target) @ rows / len(rows) + ridge * point

    ours = _minimize(function, 7, model).x[:6]
    return np.allclose(ours, model.fit(rows[:, :6], target).coef_[0], rtol=0, atol=1e-9)
