"""Scales a portfolio to a target volatility."""

import numpy as np
import pandas as pd

from backfold.study.trading import Trading
from backfold.trading.account import Account

WINDOW, FEWEST_RETURNS = 60, 20


def trailing_volatility(returns: np.ndarray, rules: Trading) -> np.ndarray:
    """(steps, columns): a year, as known `lag` steps before. NaN where too few returns are not NaN."""
    deviation = pd.DataFrame(returns).rolling(WINDOW, FEWEST_RETURNS).std().shift(rules.lag)
    return deviation.to_numpy() * (rules.periods_per_year or 1) ** 0.5


def leverage(unscaled: Account, market_volatility: np.ndarray, rules: Trading) -> np.ndarray:
    """(steps, candidates)"""
    assert rules.target_volatility
    has_held = np.logical_or.accumulate(
        unscaled.schedule.trades_by_step @ np.abs(unscaled.targets) > 0, axis=0
    )
    returns = np.full(has_held.shape, np.nan)
    returns[1:] = np.where(has_held[:-1], unscaled.gross[1:], np.nan)
    with np.errstate(divide="ignore"):
        own = rules.target_volatility / trailing_volatility(returns, rules)
        at_first = np.fmin(rules.target_volatility / market_volatility[unscaled.schedule.step], 1)
    return np.minimum(np.where(np.isnan(own), at_first, own), rules.max_leverage)
