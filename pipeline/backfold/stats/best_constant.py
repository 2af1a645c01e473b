"""Searches for a metric's best constant forecast, where no formula gives it."""

from collections.abc import Callable

import numpy as np

from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes, constant_forecast

_QUANTILES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)
_CHANCES = (0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99, 0.999, 1)
_REFINEMENTS = 16


def searched_constant(metric: Metric, outcomes: Outcomes, level: np.ndarray) -> np.ndarray:
    """A forecast's fields. `level` is the forecast of the rows' mean, or of their class shares."""
    tried: dict[tuple[float, ...], float] = {}

    def score(fields: np.ndarray) -> float:
        if (key := tuple(fields)) not in tried:
            guess = np.repeat(fields[None, :, None], len(outcomes), axis=2)
            tried[key] = np.nan_to_num(metric.score(outcomes, guess)[0], nan=-np.inf)
        return tried[key]

    score(level)
    target, classes = outcomes.target, len(level) - 2
    if metric.quantile is not None:
        score(constant_forecast(quantile(target, outcomes.weight, metric.quantile)))
    elif len(level) == 1:
        grid = np.r_[np.quantile(target, _QUANTILES, method="inverted_cdf"), level, 0]
        best = _refined(lambda value: score(constant_forecast(value)), grid)
        # A loss of absolute errors is least at one of the outcomes.
        for side in (
            target[target <= best].max(initial=grid.min()),
            target[target >= best].min(initial=grid.max()),
        ):
            score(constant_forecast(side))
    elif not metric.needs_probabilities:
        for label in range(classes):
            score(np.r_[label, level[1:]])
    elif classes == 2:
        _refined(
            lambda chance: score(constant_forecast(np.r_[1 - chance, chance])), np.r_[_CHANCES, level[-1]]
        )
    else:
        for sure in np.eye(classes):
            for share in (0.25, 0.5, 0.75, 1):
                score(constant_forecast(share * sure + (1 - share) * level[2:]))
    return np.array(max(tried, key=tried.__getitem__))


def quantile(values: np.ndarray, weight: np.ndarray | None, share: float) -> float:
    weight = weight if weight is not None and weight.any() else None
    return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))


def _refined(score: Callable[[float], float], grid: np.ndarray) -> float:
    """The best point of the grid, or one between its neighbours."""
    # Imported here, since commands that only read a run load this module too.
    from scipy.optimize import minimize_scalar

    grid = np.unique(grid)
    best = int(np.argmax([score(point) for point in grid]))
    low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    options = {"maxiter": _REFINEMENTS, "xatol": 1e-6 * (high - low)}
    with np.errstate(all="ignore"):
        found = minimize_scalar(
            lambda point: -score(point), bounds=(low, high), method="bounded", options=options
        )
    return max(grid[best], found.x, key=score)
