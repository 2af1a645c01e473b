"""How closely forecasts move with the outcomes, whatever their level and scale."""

import numpy as np

from backfold.metrics.metric import WHOLE, Summed, Sums
from backfold.metrics.outcomes import PROBABILITIES, Outcomes


def _sums(outcomes: Outcomes, forecasts: np.ndarray, starts: np.ndarray) -> Sums:
    """For classes, over each one's probability (else 0 or 1) and its indicator together."""
    said, seen = forecasts[:, :1], outcomes.target[None]
    if forecasts.shape[1] > 1:
        classes = np.arange(forecasts.shape[1] - 2)[:, None]
        chances = forecasts[:, PROBABILITIES]
        said, seen = np.where(np.isnan(chances), said == classes, chances), seen == classes
    said, seen = _centred(said, outcomes), _centred(seen, outcomes)
    return [outcomes.sums(terms.sum(axis=-2), starts) for terms in (said * seen, said**2, seen**2)]


def _centred(values: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    # From one of its own values first, so that a constant is exactly 0.
    offsets = np.subtract(values, values[..., :1], dtype=float)
    return offsets - outcomes.sums(offsets, WHOLE) / outcomes.sums(None, WHOLE)


CORRELATION = Summed(_sums, lambda both, said, seen: both / np.sqrt(said * seen))
