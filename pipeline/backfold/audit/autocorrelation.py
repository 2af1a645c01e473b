"""The sample autocorrelation."""

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft


def autocorrelation(centred: list[np.ndarray], lags: int) -> np.ndarray:
    """At lags 0 to `lags`, pooled over series of mean 0."""
    products, scale = np.zeros(lags + 1), max(np.abs(series).max() for series in centred)
    for series in centred:
        # Padded so that no lag wraps round. scipy.signal does the same, but takes half a second to import.
        reach = min(len(series), lags + 1)
        size = next_fast_len(len(series) + reach, real=True)
        products[:reach] += irfft(np.abs(rfft(series / scale, size)) ** 2, size)[:reach]
    return products / products[0]
