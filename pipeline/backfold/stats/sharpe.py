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
    """What the tests need to know of a series of returns. Build it from figures, or with `from_returns`.

    >>> record = TrackRecord(annual_sharpe=2, periods_per_year=252, observations=500)
    >>> round(record.minimum_years(annual_benchmark=1), 2)
    2.73
    """

    annual_sharpe: float
    periods_per_year: float
    observations: int
    skew: float = 0
    kurtosis: float = 3
    """Raw, not excess: 3 for a normal."""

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
        """From one simple return per period, none overlapping. A DatetimeIndex tells the periods a year."""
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
        """The confidence that the true ratio is above the benchmark. NaN for returns that do not vary."""
        return float(ndtr(self._lead(annual_benchmark) * np.sqrt(self.observations - 1)))

    def deflated_sharpe(self, *, trials: int, annual_variance: float) -> float:
        """The same against the luckiest of `trials` tries, whose annual ratios have that variance."""
        if annual_variance < 0:
            raise InputError("`annual_variance` cannot be negative.")
        return self.probabilistic_sharpe(annual_benchmark=annual_variance**0.5 * expected_maximum(trials))

    def minimum_years(self, *, annual_benchmark: float = 0, confidence: float = 0.95) -> float:
        """The track record that would show this ratio to be above the benchmark; infinite if it is not."""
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
    """The backtest length below which luck alone gives the best of `trials` tries this annual ratio."""
    return np.inf if annual_sharpe <= 0 else (expected_maximum(trials) / annual_sharpe) ** 2
