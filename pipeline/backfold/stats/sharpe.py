"""Tests of a Sharpe ratio, after Bailey and López de Prado (2012, 2014).

Every ratio that goes in or comes out is annual, and says so in its name. The formulas' per-period
ratios stay inside.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads scipy.stats, which is slow to import, on first use.
from scipy.special import ndtr, ndtri

from backfold.errors import InputError
from backfold.trading import calendars, performance


@dataclass(frozen=True, kw_only=True)
class TrackRecord:
    """A summary of a series of returns, with tests of its Sharpe ratio.

    Build it from figures, or with `from_returns`. The tests are those of Bailey and López de Prado
    (2012, 2014), and assume independent returns.

    Parameters
    ----------
    annual_sharpe : float
        The Sharpe ratio, scaled to a year.
    periods_per_year : float
        The number of returns in a year.
    observations : int
        The number of returns.
    skew : float, default=0
        The skewness of the returns.
    kurtosis : float, default=3
        Their raw kurtosis, which is 3 for a normal distribution.

    Examples
    --------
    >>> import backfold as bf
    >>> record = bf.TrackRecord(annual_sharpe=2, periods_per_year=252, observations=500)
    >>> round(record.minimum_years(annual_benchmark=1), 2)
    2.73
    """

    annual_sharpe: float
    periods_per_year: float
    observations: int
    skew: float = 0
    kurtosis: float = 3

    def __post_init__(self) -> None:
        if self.observations < 2 or not self.periods_per_year > 0:
            raise InputError("A track record needs 2 or more `observations`, and `periods_per_year` above 0.")
        if self.kurtosis < 1 + self.skew**2 - 1e-6:
            raise InputError(
                f"No returns have skew {self.skew} and kurtosis {self.kurtosis}. "
                "Give the raw kurtosis, which is 3 for a normal: add 3 to an excess kurtosis."
            )

    @classmethod
    def from_returns(cls, returns: Any, *, periods_per_year: float | None = None) -> "TrackRecord":
        """Summarises a series of returns.

        Parameters
        ----------
        returns : array-like of shape (n_periods,)
            One simple return for each period. The periods must not overlap.
        periods_per_year : float, optional
            The number of returns in a year. By default it is taken from the series' DatetimeIndex.

        Returns
        -------
        TrackRecord
            The summary.
        """
        values = np.asarray(returns, float)
        if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all():
            raise InputError("Give one series of two or more returns, with none missing.")
        per_year = periods_per_year or calendars.periods_per_year(getattr(returns, "axes", [[]])[0])
        sharpe = performance.sharpe_ratio(values)
        return cls(
            annual_sharpe=sharpe * per_year**0.5,
            periods_per_year=per_year,
            observations=len(values),
            skew=float(scipy.stats.skew(values)) if np.isfinite(sharpe) else np.nan,
            kurtosis=float(scipy.stats.kurtosis(values, fisher=False)) if np.isfinite(sharpe) else np.nan,
        )

    def probabilistic_sharpe(self, *, annual_benchmark: float = 0) -> float:
        """Gives the confidence that the true Sharpe ratio is above a benchmark.

        Parameters
        ----------
        annual_benchmark : float, default=0
            The annual Sharpe ratio to beat.

        Returns
        -------
        float
            A probability, or NaN for returns that do not vary.
        """
        return float(ndtr(self._lead(annual_benchmark) * np.sqrt(self.observations - 1)))

    def deflated_sharpe(self, *, trials: int, annual_variance: float) -> float:
        """Gives the confidence that the true Sharpe ratio is above what the luckiest trial would show.

        Parameters
        ----------
        trials : int
            The number of candidates that were tried.
        annual_variance : float
            The variance of their annual Sharpe ratios.

        Returns
        -------
        float
            A probability.
        """
        if annual_variance < 0:
            raise InputError("`annual_variance` cannot be negative.")
        return self.probabilistic_sharpe(annual_benchmark=annual_variance**0.5 * expected_maximum(trials))

    def minimum_years(self, *, annual_benchmark: float = 0, confidence: float = 0.95) -> float:
        """Gives the length of record that would show this Sharpe ratio to be above a benchmark.

        Parameters
        ----------
        annual_benchmark : float, default=0
            The annual Sharpe ratio to beat.
        confidence : float, default=0.95
            The confidence that is wanted, between 0.5 and 1.

        Returns
        -------
        float
            The length in years. It is infinite if the ratio is not above the benchmark.
        """
        if not 0.5 < confidence < 1:
            raise InputError("`confidence` must lie between 0.5 and 1, such as 0.95.")
        lead = self._lead(annual_benchmark)
        return np.inf if lead <= 0 else float(1 + (ndtri(confidence) / lead) ** 2) / self.periods_per_year

    def _lead(self, annual_benchmark: float) -> float:
        sharpe, benchmark = (
            ratio / self.periods_per_year**0.5 for ratio in (self.annual_sharpe, annual_benchmark)
        )
        variance = 1 - self.skew * sharpe + (self.kurtosis - 1) / 4 * sharpe**2
        return (sharpe - benchmark) / np.sqrt(variance) if variance > 0 else np.nan


def expected_maximum(trials: int) -> float:
    """The expected greatest of so many standard normal draws."""
    if trials < 1 or trials != int(trials):
        raise InputError("`trials` is the whole number of candidates that were tried, at least 1.")
    if trials == 1:
        return 0.0
    return float(
        (1 - np.euler_gamma) * ndtri(1 - 1 / trials) + np.euler_gamma * ndtri(1 - 1 / (trials * math.e))
    )


def minimum_backtest_years(*, trials: int, annual_sharpe: float) -> float:
    """Gives the backtest length below which luck alone lets the best trial reach a Sharpe ratio.

    Parameters
    ----------
    trials : int
        The number of candidates that were tried.
    annual_sharpe : float
        The annual Sharpe ratio of the best one.

    Returns
    -------
    float
        The length in years. It is infinite if the ratio is not above 0.

    Examples
    --------
    >>> import backfold as bf
    >>> round(bf.minimum_backtest_years(trials=45, annual_sharpe=1), 1)
    5.0
    """
    return np.inf if annual_sharpe <= 0 else (expected_maximum(trials) / annual_sharpe) ** 2
