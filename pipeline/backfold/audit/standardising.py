"""Columns scaled so that their products are correlations."""

import numpy as np


def standardised(columns: np.ndarray) -> np.ndarray:
    """Columns of mean 0 and length 1, with outliers pulled in and missing values at 0."""
    known = ~np.isnan(columns)
    count, values = known.sum(axis=0).clip(1), np.where(known, columns, 0)
    values = values / np.abs(values).max(axis=0, initial=1e-300)
    values = (values - values.sum(axis=0) / count) * known
    limit = 5 * np.abs(values).sum(axis=0) / count
    values = values.clip(-limit, limit)
    values = (values - values.sum(axis=0) / count) * known
    return values / np.linalg.norm(values, axis=0).clip(1e-300)
