"""The sample autocorrelation."""

import numpy as np
from scipy.signal import correlate


def autocorrelation(centred: list[np.ndarray], lags: int) -> np.ndarray:
    """At lags 0 to `lags`, pooled over series of mean 0."""
    products, scale = np.zeros(lags + 1), max(np.abs(series).max() for series in centred)
    for series in centred:
        own = correlate(series / scale, series / scale, method="fft")[len(series) - 1 :][: lags + 1]
        products[: len(own)] += own
    return products / products[0]
