"""Metrics of predicted values."""

import numpy as np

from backfold.metrics.metric import REGRESSION, Metric, Summed, Sums, loss, mean_of, sums_of
from backfold.metrics.outcomes import VALUE, Outcomes


def _squared_errors(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
    errors = forecasts[:, VALUE] - outcomes.target
    return np.square(errors, out=errors)


def _absolute_errors(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
    errors = forecasts[:, VALUE] - outcomes.target
    return np.abs(errors, out=errors)


def _r2_sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    errors = sums_of(_squared_errors, outcomes, forecasts, starts)
    return [errors, *outcomes.keep(("r2", starts.tobytes()), lambda: _target_sums(outcomes, starts))]


def _target_sums(outcomes: Outcomes, starts: np.ndarray) -> Sums:
    # Measured from its middle value, a constant target is exactly 0 and a large one loses no digits.
    weight = outcomes.weight
    counted = outcomes.target[weight > 0] if weight is not None and weight.any() else outcomes.target
    offsets = outcomes.target - np.partition(counted, len(counted) // 2)[len(counted) // 2]
    return [outcomes.sums(terms, starts) for terms in (offsets**2, offsets, None)]


def _r2(errors: np.ndarray, squares: np.ndarray, total: np.ndarray, weight: np.ndarray) -> np.ndarray:
    spread = squares - total**2 / weight
    return 1 - errors / np.where(spread > 1e-12 * squares, spread, np.nan)


def _wape_sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    return [
        sums_of(_absolute_errors, outcomes, forecasts, starts),
        outcomes.sums(np.abs(outcomes.target), starts),
    ]


def pinball(percent: str) -> Metric:
    """`percent` is the quantile as the metric's name gives it, such as 90 or 97_5."""
    quantile = float(percent.replace("_", ".") + "e-2")

    def terms(outcomes: Outcomes, forecasts: np.ndarray) -> np.ndarray:
        shortfall = outcomes.target - forecasts[:, VALUE]
        return np.maximum(quantile * shortfall, (quantile - 1) * shortfall)

    # A quantile may follow the outcomes' spread and not their level, so no correlation can test it.
    return loss(
        f"neg_pinball_{percent}",
        mean_of(terms),
        REGRESSION,
        f"negative pinball loss (quantile {quantile:g})",
        baseline="best_constant",
        searches_constant=True,
        quantile=quantile,
    )


METRICS = [
    Metric("r2", Summed(_r2_sums, _r2), REGRESSION, "R²", bounds=(-np.inf, 1), baseline="training_level"),
    loss("neg_mean_squared_error", mean_of(_squared_errors), REGRESSION, "negative MSE"),
    loss("neg_root_mean_squared_error", mean_of(_squared_errors, np.sqrt), REGRESSION, "negative RMSE"),
    loss("neg_mean_absolute_error", mean_of(_absolute_errors), REGRESSION, "negative MAE"),
    loss("neg_wape", Summed(_wape_sums, np.divide), REGRESSION, "negative WAPE"),
]
