"""Finds the few columns whose linear combination reproduces a target, or separates its two classes."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

_SPARE_ROWS = 20
_MOST_COLUMNS = 1000
_MOST_PICKED = 6
_RIDGE = 1e-11
_NEWTON_STEPS = 30


class LeastSquares:
    """Least squares on the usable part of (rows, columns) `values`. Columns keep their numbers throughout."""

    def __init__(self, values: np.ndarray, target: np.ndarray, allowed: np.ndarray) -> None:
        missing = np.isnan(values)
        by_gaps = np.flatnonzero(allowed)[np.argsort(missing.sum(axis=0)[allowed], kind="stable")]
        # The most complete columns, for as long as half of the rows have them all.
        lost = np.logical_or.accumulate(missing[:, by_gaps], axis=1).mean(axis=0)
        columns = np.sort(by_gaps[lost <= 0.5])
        self.rows = np.flatnonzero(~missing[:, columns].any(axis=1))
        self._target = target[self.rows]
        self._y = standardised(self._target[:, None].astype(float))[:, 0]
        x = standardised(values[np.ix_(self.rows, columns)])
        if len(columns) > min(_MOST_COLUMNS, len(x) - _SPARE_ROWS):
            picked = _pick_greedily(x, self._y)
            x, columns = x[:, picked], columns[picked]
        self._x, self._columns = x, columns
        self._gram, self._moments = x.T @ x, x.T @ self._y
        self.usable = len(columns) > 1 and len(x) - len(columns) >= _SPARE_ROWS and self._y.any()

    def exact_terms(self) -> np.ndarray:
        """Every column that takes part in an exact fit, redundant ones too; none if no fit is exact."""
        slopes = np.linalg.lstsq(self._x, self._y)[0]
        exact = np.linalg.norm(self._y - self._x @ slopes) <= 1e-8
        return self._columns[exact & (np.abs(slopes) > 1e-6)]

    def smallest_combination(self, most_unexplained: float) -> tuple[np.ndarray, np.ndarray] | None:
        """The columns that a near-exact fit cannot do without, and its errors in the target's units."""
        kept = np.arange(len(self._columns))
        errors, importance = self._fit(kept)
        unexplained = errors @ errors * len(errors) / (len(errors) - len(kept) - 1)
        if unexplained > most_unexplained:
            return None
        count = len(kept) // 2
        while count:
            fewer = np.sort(kept[np.argsort(importance)[count:]])
            left, their_importance = self._fit(fewer)
            if left @ left <= max(2 * unexplained, 1e-9):
                kept, errors, importance = fewer, left, their_importance
                count = len(kept) // 2
            else:
                count //= 2
        return self._columns[kept], errors * self._target.std() * np.sqrt(len(errors))

    def separations(self) -> Iterator[tuple[np.ndarray, int]]:
        """Ever more columns, and the rows that a plane through them puts in the wrong class."""
        errors, importance = self._fit(np.arange(len(self._columns)))
        positive = self._y > 0
        rarer = min(positive.sum(), (~positive).sum())
        predicted = np.argsort(errors - self._y)[: positive.sum()]
        # Least squares comes near any plane that separates, so most tables end here.
        if 2 * (~positive[predicted]).sum() > 0.5 * rarer:
            return
        for count in range(2, min(_MOST_PICKED, len(importance)) + 1):
            kept = np.sort(np.argsort(importance)[-count:])
            yield self._columns[kept], _fewest_mistakes(self._x[:, kept], positive)

    def _fit(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors, and how much their sum of squares would grow without each column."""
        gram = self._gram[np.ix_(kept, kept)] + _RIDGE * np.eye(len(kept))
        slopes = np.linalg.solve(gram, self._moments[kept])
        return self._y - self._x[:, kept] @ slopes, slopes**2 / np.abs(np.diag(np.linalg.inv(gram)))


def standardised(values: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1; a constant one is all 0."""
    moved = values - values[:1]
    moved /= np.abs(moved).max(axis=0, initial=1e-300)
    moved -= moved.mean(axis=0)
    return moved / np.maximum(np.linalg.norm(moved, axis=0), 1e-300)


def _pick_greedily(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """With too many columns for one fit: a few, each the best at what the earlier ones left."""
    picked: list[int] = []
    left = y
    for _ in range(min(_MOST_PICKED, len(y) // 10, x.shape[1])):
        picked.append(int(np.abs(left @ x).argmax()))
        left = y - x[:, picked] @ np.linalg.lstsq(x[:, picked], y)[0]
    return np.unique(np.array(picked, int))


def _fewest_mistakes(x: np.ndarray, positive: np.ndarray) -> int:
    """Along the Newton steps of an unpenalised logistic regression, which has no optimum if it separates."""
    basis = np.linalg.qr(np.column_stack([x, np.ones(len(x))]))[0]
    margin, fewest = np.zeros(len(x)), len(x)
    for _ in range(_NEWTON_STEPS):
        chance = expit(margin)
        curvature = basis.T * (chance * (1 - chance)) @ basis
        margin += basis @ np.linalg.lstsq(curvature, basis.T @ (positive - chance))[0]
        fewest = min(fewest, int(((margin > 0) != positive).sum()))
        if not fewest:
            break
    return fewest
