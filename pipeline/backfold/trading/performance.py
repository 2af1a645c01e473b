"""The record of what trading did, and its performance figures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.trading.costs import Charge


@dataclass(frozen=True, eq=False)
class Book:
    """What trading did. The row for a step holds what was earned since the step before."""

    step: np.ndarray
    holding: np.ndarray
    """(steps, entities), after the step's trade."""
    earned: np.ndarray
    """(steps, entities), before costs."""
    traded: np.ndarray
    """(steps, entities): the absolute change of the holding."""
    charges: list[Charge]
    market: np.ndarray
    """Each step's return of equal weights in all entities."""

    @cached_property
    def gross(self) -> np.ndarray:
        return self.earned.sum(axis=1)

    @cached_property
    def net(self) -> np.ndarray:
        return self.gross - self._cost(axis=1)

    def profit_by_entity(self) -> np.ndarray:
        return self.earned.sum(axis=0) - self._cost(axis=0)

    def _cost(self, axis: int) -> np.ndarray:
        return np.sum([amounts.sum(axis=axis) * rate for amounts, rate in self.charges], axis=0)

    def by_step(self) -> dict[str, np.ndarray]:
        return {
            "gross": self.gross,
            "cost": self._cost(axis=1),
            "net": self.net,
            "turnover": self.traded.sum(axis=1),
            "exposure": np.abs(self.holding).sum(axis=1),
            "net_exposure": self.holding.sum(axis=1),
            "market": self.market,
        }


def performance(book: Book, per_year: float) -> dict[str, float]:
    """NaN where a figure is undefined."""
    net, traded = book.net, book.traded.sum()
    beta, hedged = hedge(net, book.market)
    invested = np.r_[False, (np.abs(book.holding[:-1]) > 1e-12).any(axis=1)]
    with np.errstate(all="ignore"):
        figures = {
            "sharpe": sharpe_ratio(net) * per_year**0.5,
            "sortino": net.mean() / np.sqrt(np.mean(np.minimum(net, 0) ** 2)) * per_year**0.5,
            # What rounding leaves of a perfect hedge is no return.
            "hedged_sharpe": sharpe_ratio(hedged) * per_year**0.5
            if hedged.std() > 1e-9 * net.std()
            else np.nan,
            "total_return": equity(net)[-1] - 1,
            "max_drawdown": drawdowns(net).max(),
            "turnover": traded / len(net) * per_year,
            "hit_rate": (net[invested] > 0).sum() / invested.sum(),
            "break_even_bps": 1e4 * book.gross.sum() / traded,
            "beta": beta,
        }
    return {name: float(value) if np.isfinite(value) else np.nan for name, value in figures.items()}


def equity(returns: np.ndarray) -> np.ndarray:
    """What 1 grows to. A loss of everything is final."""
    return np.cumprod(np.maximum(1 + returns, 0))


def drawdowns(returns: np.ndarray) -> np.ndarray:
    """The share lost since the highest point so far, the starting capital included."""
    curve = equity(returns)
    return 1 - curve / np.maximum(np.maximum.accumulate(curve), 1)


def sharpe_ratio(returns: np.ndarray) -> float:
    """Per period; NaN for returns that do not vary."""
    with np.errstate(all="ignore"):
        return float(sharpe_of_sums(returns.sum(), returns @ returns, np.array(len(returns))))


def sharpe_of_sums(total: np.ndarray, squares: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The same from the returns' sum, sum of squares and number."""
    spread = squares - total**2 / count
    return total / count / np.sqrt(np.where(spread > 1e-12 * squares, spread, np.nan) / (count - 1))


def hedge(returns: np.ndarray, market: np.ndarray) -> tuple[float, np.ndarray]:
    """The beta of returns on a market's, and what is left of them without it."""
    centred = market - market.mean()
    beta = float(returns @ centred / (centred @ centred)) if centred.any() else 0.0
    return beta, returns - beta * market


def periods_per_year(times: Any) -> float:
    """How many of these timestamps make a year, by the calendar that they follow.

    >>> periods_per_year(pd.bdate_range("2020-01-01", periods=500))
    252.0
    """
    stamps = pd.Index(times)
    if not isinstance(stamps, pd.DatetimeIndex) or stamps.nunique() < 2:
        raise InputError(
            "Periods a year can only be read from two or more timestamps. Give `periods_per_year`."
        )
    stamps = stamps.unique().sort_values()
    per_day = stamps.tz_localize(None).normalize().value_counts(sort=False)
    days = pd.DatetimeIndex(per_day.index)
    usual = per_day.mode().iloc[-1]
    bars = usual if (per_day == usual).mean() >= 0.5 else per_day.mean()
    seen = 365.25 * (len(days) - 1) / (days[-1] - days[0]).days if len(days) > 1 else 365.0
    if seen > 225 and (days.day_of_week < 5).all():
        return float(252 * bars)
    return float(
        bars * next((count for count in (365, 252, 52, 26, 12, 4, 1) if abs(seen / count - 1) < 0.06), seen)
    )
