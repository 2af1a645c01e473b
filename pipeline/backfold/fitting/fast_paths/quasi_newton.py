"""Minimises convex functions side by side, so that one call can find all their gradients.

SciPy's L-BFGS runs one search at a time, and takes no preconditioner.
"""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

Found = TypeVar("Found")


class Minimum(NamedTuple):
    point: np.ndarray
    flattening: float
    """The least share of the curvature at 0 that any step met."""


Search = Generator[np.ndarray, np.ndarray, Minimum | None]
"""Yields points and is sent their gradients. Returns the minimum, or None if it gives up."""

# A search that needs more has met directions far flatter than its start foretold, where solvers disagree.
_GRADIENTS_A_DIGIT = 5
# A step stands unless the slope at its end is uphill by this share of the slope at its start.
_OVERSHOOT = 0.5


def search(
    gradient: np.ndarray, curvature: np.ndarray, ridge: np.ndarray, tolerance: float, step: np.ndarray
) -> Search:
    """L-BFGS from 0, where the function has this gradient and the diagonal Hessian `curvature + ridge`.

    `ridge` is the part of the Hessian that never changes, and `step` the first to try. It ends once the
    gradient's norm is in tolerance.
    """
    point, flattest = np.zeros(len(gradient)), 1.0
    history: list[tuple[np.ndarray, np.ndarray, float]] = []
    for _ in range(round(-_GRADIENTS_A_DIGIT * np.log10(max(tolerance, 1e-16)))):
        if gradient @ gradient <= tolerance**2:
            return Minimum(point + step, flattest)
        reached = yield point + step
        before, after = gradient @ step, reached @ step
        if not after > before:
            return None
        if after > -_OVERSHOOT * before:
            step = step * max(0.1, before / (before - after))
            continue
        change = reached - gradient
        history.append((step, change, after - before))
        flattening = max(1e-6, (after - before - ridge @ step**2) / (curvature @ step**2))
        point, gradient, flattest = point + step, reached, min(flattest, flattening)
        step = -_solve(history, flattening * curvature + ridge, gradient)
    return None


def _solve(
    history: list[tuple[np.ndarray, np.ndarray, float]], diagonal: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    """The two-loop recursion."""
    shares = []
    for step, change, product in reversed(history):
        shares.append(step @ vector / product)
        vector = vector - shares[-1] * change
    vector = vector / diagonal
    for (step, change, product), share in zip(history, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / product) * step
    return vector


def run_together(
    searches: Sequence[Generator[np.ndarray, np.ndarray, Found | None]],
    gradients: Callable[[list[int], np.ndarray], np.ndarray],
) -> list[Found | None]:
    """`gradients` gets the numbers of the searches that are still going, and their points."""
    results: list[Found | None] = [None] * len(searches)
    replies: dict[int, np.ndarray | None] = dict.fromkeys(range(len(searches)))
    while True:
        points = {}
        for number, reply in replies.items():
            try:
                points[number] = next(searches[number]) if reply is None else searches[number].send(reply)
            except StopIteration as end:
                results[number] = end.value
        if not points:
            return results
        replies = dict(zip(points, gradients(list(points), np.array(list(points.values()))), strict=True))
