"""What followed forecasts of each size: a row for each bin of them, however many rows there are."""

import numpy as np
import pandas as pd

from backfold.data.arrays import stable_order

_VALUE_BINS, _PROBABILITY_BINS, _FEWEST_ROWS = 20, 5, 20
_SPREAD = {"outcome_10": 0.1, "outcome_90": 0.9}


def forecast_bins(forecast: np.ndarray, outcome: np.ndarray, weight: np.ndarray | None) -> pd.DataFrame:
    """Bins with about as many rows each, and the range that holds 80% of a bin's outcomes."""
    count = int(np.clip(len(forecast) // _FEWEST_ROWS, 1, _VALUE_BINS))
    return _binned(forecast, outcome, weight, _quantiles(forecast, count), _SPREAD)


def reliability(probability: np.ndarray, happened: np.ndarray, weight: np.ndarray | None) -> pd.DataFrame:
    """Cut at the quintiles too, since nearly all probabilities of a rare class lie in the lowest tenth."""
    edges = np.union1d(_quantiles(probability, _PROBABILITY_BINS), np.arange(1, 10) / 10)
    return _binned(probability, happened, weight, edges, {})


def _quantiles(values: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.sort(values)[np.arange(1, count) * len(values) // count])


def _binned(
    forecast: np.ndarray,
    outcome: np.ndarray,
    weight: np.ndarray | None,
    edges: np.ndarray,
    quantiles: dict[str, float],
) -> pd.DataFrame:
    # With so few edges, this is several times quicker than a binary search.
    bins = np.zeros(len(forecast), np.uint8)
    for edge in edges:
        bins += forecast >= edge
    records = []
    for rows in filter(len, np.split(stable_order(bins), np.bincount(bins).cumsum()[:-1])):
        said, seen, weights = forecast[rows], outcome[rows], None if weight is None else weight[rows]
        record = {"rows": len(rows), "least": said.min(), "greatest": said.max()}
        record |= {
            "forecast": np.average(said, weights=weights),
            "outcome": np.average(seen, weights=weights),
        }
        if quantiles:
            spread = np.quantile(seen, list(quantiles.values()), weights=weights, method="inverted_cdf")
            record |= dict(zip(quantiles, spread, strict=True))
        records.append(record)
    return pd.DataFrame(records)
