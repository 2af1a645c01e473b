"""The constant forecasts that a model is held against: the training rows' average, and the best one."""

from collections.abc import Callable
from functools import partial

import numpy as np

from backfold.data.table import Table
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import Outcomes, constant_forecast
from backfold.stats.paths import Paths

_QUANTILES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)
_CHANCES = (0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99, 0.999, 1)
_REFINEMENTS = 16


def constant_forecasts(paths: Paths, metric: Metric) -> dict[str, np.ndarray]:
    """(fields, splits) by saved name: the training rows' `constant`, and the test rows' `best_constant`."""
    forecasts = {"constant": _training_levels(paths)} if metric.baseline == "training_level" else {}
    if metric.searches_constant:
        first = paths.outcomes(0)
        search = partial(
            _searched_constant, metric, first, _level(paths.scorer.table, first.target, first.weight)
        )
        fields = search() if metric.scaled else first.keep(("best constant", metric.name), search)
        forecasts["best_constant"] = np.repeat(fields[:, None], len(paths.folds), axis=1)
    elif metric.baseline != "zero":
        guesses = _constants(paths.scorer.table, first := paths.outcomes(0))
        best = np.argmax(np.nan_to_num(metric.score(first, guesses), nan=-np.inf))
        forecasts["best_constant"] = np.repeat(guesses[best, :, :1], len(paths.folds), axis=1)
    return forecasts


def _searched_constant(metric: Metric, outcomes: Outcomes, level: np.ndarray) -> np.ndarray:
    """For a metric whose best no formula gives. `level` forecasts the rows' mean or class shares."""
    tried: dict[tuple[float, ...], float] = {}

    def score(fields: np.ndarray) -> float:
        if (key := tuple(fields)) not in tried:
            guess = np.repeat(fields[None, :, None], len(outcomes), axis=2)
            tried[key] = np.nan_to_num(metric.score(outcomes, guess)[0], nan=-np.inf)
        return tried[key]

    score(level)
    target, classes = outcomes.target, len(level) - 2
    if metric.quantile is not None:
        score(constant_forecast(_quantile(target, outcomes.weight, metric.quantile)))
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


def _quantile(values: np.ndarray, weight: np.ndarray | None, share: float) -> float:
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


def _level(table: Table, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    if weight is not None and not weight.any():
        weight = None
    if table.classes is None:
        return constant_forecast(np.average(target, weights=weight))
    counts = np.bincount(target, weight, len(table.classes))
    return constant_forecast(counts / counts.sum())


def _training_levels(paths: Paths) -> np.ndarray:
    """(fields, splits): what a model that ignores the features would learn."""
    table, levels = paths.scorer.table, []
    for fold in paths.folds.folds:
        train = fold.train.selector(table.timeline)
        levels.append(_level(table, table.target[train], table.training_weights(train)))
    return np.array(levels).T


def _constants(table: Table, outcomes: Outcomes) -> np.ndarray:
    """The constant forecasts among which each usual metric finds its best."""
    level = _level(table, outcomes.target, outcomes.weight)
    if table.classes is None:
        others = np.array(_best_values(outcomes.target, outcomes.weight))[:, None]
    else:
        others = np.array([[label, *level[1:]] for label in (len(table.classes) - 1, 0)])
    fields = np.vstack([level, others])
    return np.broadcast_to(fields[:, :, None], (*fields.shape, len(outcomes)))


def _best_values(target: np.ndarray, weight: np.ndarray | None) -> list[float]:
    """For the absolute, percentage, greatest, median and logarithmic errors."""
    if weight is None or not weight.any():
        target, weight = np.sort(target), np.broadcast_to(1.0, len(target))
    else:
        order = np.argsort(target)
        target, weight = target[order], weight[order]

    def median(weights: np.ndarray) -> float:
        running = np.cumsum(weights)
        return target[np.searchsorted(running, running[-1] / 2)]

    values = [
        median(weight),
        median(weight / np.maximum(np.abs(target), np.finfo(float).eps)),
        (target[0] + target[-1]) / 2,
        _middle_of_tightest_half(target, weight),
    ]
    return [*values, np.expm1(np.average(np.log1p(target), weights=weight))] if target[0] > -1 else values


def _middle_of_tightest_half(ordered: np.ndarray, weight: np.ndarray) -> float:
    running = np.cumsum(weight)
    # A half can only begin in the lower half.
    lower = slice(np.searchsorted(running, running[-1] / 2, "right") + 1)
    past_half = np.searchsorted(running, running[lower] - weight[lower] + running[-1] / 2, "right")
    low, high = ordered[lower][past_half < len(ordered)], ordered[past_half[past_half < len(ordered)]]
    tightest = np.argmin(high - low)
    return (low[tightest] + high[tightest]) / 2
