"""How closely forecasts move with the outcomes, whatever their level and scale."""

from dataclasses import replace

import numpy as np

from backfold.metrics.metric import CLASSIFICATION, REGRESSION, WHOLE, Metric, Summed, Sums
from backfold.metrics.outcomes import PROBABILITIES, Outcomes
from backfold.trading.ranks import rank


def _sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    """For classes, over each one's probability (else 0 or 1) and its indicator together."""
    predicted, true = forecasts[:, :1], outcomes.target[None]
    if forecasts.shape[1] > 1:
        classes = np.arange(forecasts.shape[1] - 2)[:, None]
        chances = forecasts[:, PROBABILITIES]
        predicted, true = np.where(np.isnan(chances), predicted == classes, chances), true == classes
    predicted, centred = (
        _centred(predicted, outcomes),
        outcomes.keep("centred", lambda: _centred(true, outcomes)),
    )
    products = (predicted * centred, np.square(predicted, out=predicted), centred**2)
    return [outcomes.sums(terms, starts).sum(axis=-2) for terms in products]


def _centred(values: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    # From one of its own values first, so that a constant is exactly 0.
    offsets = np.subtract(values, values[..., :1], dtype=float)
    offsets -= outcomes.sums(offsets, WHOLE) / outcomes.sums(None, WHOLE)
    return offsets


def _target_ranks(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """With each step's sum of their squares."""
    ranks = rank(outcomes.directed_target[None], outcomes.step_starts)
    return ranks.centred[0], ranks.power_sums(2)


def _rank_ic_sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    ranks = outcomes.ranks(forecasts)
    outcome, spread = outcomes.keep("target ranks", lambda: _target_ranks(outcomes))
    return _step_correlations(outcomes, ranks.centred * outcome, ranks.power_sums(2) * spread, starts)


def _centred_by_step(values: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With each step's sum of their squares."""
    sizes = np.diff(steps, append=values.shape[1])
    # From one of its own values first, so that a constant is exactly 0.
    offsets = np.subtract(values, values[:, steps].repeat(sizes, axis=1), dtype=float)
    offsets -= (np.add.reduceat(offsets, steps, axis=1) / sizes).repeat(sizes, axis=1)
    return offsets, np.add.reduceat(offsets**2, steps, axis=1)


def _pearson_ic_sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    steps = outcomes.step_starts
    signal, own = _centred_by_step(outcomes.signal(forecasts), steps)
    outcome, spread = outcomes.keep(
        "target by step", lambda: _centred_by_step(outcomes.directed_target[None], steps)
    )
    return _step_correlations(outcomes, signal * outcome, own * spread, starts)


def _step_correlations(
    outcomes: Outcomes, products: np.ndarray, spreads: np.ndarray, starts: np.ndarray
) -> Sums:
    """From the products of the two centred sides: by row, and of each step's sums of squares."""
    steps = outcomes.step_starts
    size = np.broadcast_to(np.sqrt(spreads), (len(products), len(steps)))
    # A step counts by its rows' mean weight, so that a wider cross-section does not count for more.
    weight = (size > 0) * outcomes.sums(None, steps) / np.diff(steps, append=len(outcomes))
    correlation = np.add.reduceat(products, steps, axis=1) / np.where(size > 0, size, 1)
    periods = np.searchsorted(steps, starts)
    return [np.add.reduceat(terms, periods, axis=1) for terms in (correlation * weight, weight)]


CORRELATION = Summed(_sums, lambda both, predicted, true: both / np.sqrt(predicted * true))
RANK_IC = Metric(
    "rank_ic",
    Summed(_rank_ic_sums, np.divide),
    REGRESSION + CLASSIFICATION,
    "rank IC",
    bounds=(-np.inf, 1),
    baseline="zero",
    needs_entities=True,
    uses_signal=True,
)
METRICS = [
    RANK_IC,
    replace(RANK_IC, name="pearson_ic", formula=Summed(_pearson_ic_sums, np.divide), label="Pearson IC"),
]
