"""The probability of backtest overfitting, after Bailey, Borwein, López de Prado and Zhu (2014)."""

from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.trading.performance import sharpe_of_sums

MAX_BLOCKS = 16


def overfitting_probability(
    results: Any, *, blocks: int = 10, by: Literal["sharpe", "mean"] = "sharpe"
) -> float:
    """Estimates the probability of backtest overfitting.

    That is how often the winner of half the time blocks is in the worse half of the candidates on the
    other blocks. On noise it is about 0.5, give or take 0.25.

    Parameters
    ----------
    results : array-like of shape (n_periods, n_candidates)
        Each candidate's return or score in each period, in time order. They should come from walk-forward
        tests, because CPCV's results give too low a probability.
    blocks : int, default=10
        The number of blocks that the periods are cut into. It must be even, and at most 16.
    by : {"sharpe", "mean"}, default="sharpe"
        What the candidates are ranked by.

    Returns
    -------
    float
        A probability from 0 to 1.

    Examples
    --------
    The last of these candidates is truly the best, so choosing it is not overfitting.

    >>> import backfold as bf
    >>> import numpy as np
    >>> bf.overfitting_probability(np.random.default_rng(0).normal([0, 0, 0, 1], 1, (200, 4)))
    0.0
    """
    values = np.asarray(results, float)
    dated = isinstance(results, pd.DataFrame) and isinstance(results.index, pd.DatetimeIndex)
    if values.ndim != 2 or values.shape[1] < 2 or not np.isfinite(values).all():
        raise InputError(
            "Give a table of periods (rows) by two or more candidates (columns), with none missing."
        )
    if isinstance(getattr(results, "columns", None), pd.DatetimeIndex) or (
        values.shape[1] > len(values) and not dated
    ):
        raise InputError(
            f"The table has {len(values)} rows and {values.shape[1]} columns, and looks transposed. "
            "Periods go in the rows; if they do, pass a DataFrame with a DatetimeIndex."
        )
    if blocks % 2 or not 2 <= blocks <= min(MAX_BLOCKS, len(values)):
        raise InputError(f"`blocks` must be even, and from 2 to {min(MAX_BLOCKS, len(values))}.")
    if by not in ("sharpe", "mean"):
        raise InputError(f"`by` is sharpe or mean, not {by!r}.")
    return overfit_share(values, blocks, by)


def overfit_share(values: np.ndarray, blocks: int, by: str) -> float:
    parts = np.array_split(values, blocks)
    sums = np.array(
        [[part.sum(axis=0), (part**2).sum(axis=0), np.full(part.shape[1], len(part))] for part in parts]
    )

    def scores(chosen: list[int]) -> np.ndarray:
        total, squares, count = sums[chosen].sum(axis=0)
        with np.errstate(all="ignore"):
            return np.nan_to_num(sharpe_of_sums(total, squares, count) if by == "sharpe" else total / count)

    # Scores that differ by rounding alone are tied, as equal counts of right answers are.
    below, rounding = [], 1e-12 * (1 if by == "sharpe" else np.abs(values).max())
    for half in combinations(range(blocks), blocks // 2):
        rest = scores([block for block in range(blocks) if block not in half])
        first = scores(list(half))
        gaps = rest - rest[np.argmax(first >= first.max() - rounding)]
        below.append((1 + np.sign((gaps > rounding).sum() - (gaps < -rounding).sum())) / 2)
    return float(np.mean(below))
