"""What trading costs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backfold.data.prices import Prices
from backfold.study.trading import Trading
from backfold.trading.account import Account
from backfold.trading.schedule import TradeSchedule


class Charge(NamedTuple):
    rate: np.ndarray | float
    """A share of the amount traded: one number, or (trades, 1)."""
    running: bool = False
    """Whether it is instead a share of the short weights, or (bars, 1), for every step that they are held."""


def charges(rules: Trading, prices: Prices, schedule: TradeSchedule) -> Iterator[Charge]:
    """One for each cost rule that the study has."""

    def rate(key: str, bars: np.ndarray | slice) -> np.ndarray | float:
        given = getattr(rules, key)
        return (
            prices.rates[key].take(schedule.bar[bars])[:, None] if isinstance(given, str) else given
        ) / 1e4

    if rules.cost_bps:
        yield Charge(rate("cost_bps", slice(None) if schedule.always_trades else schedule.trades))
    if rules.borrow_bps:
        assert rules.periods_per_year
        yield Charge(rate("borrow_bps", slice(None)) / rules.periods_per_year, True)


def cost_by_step(rules: Trading, prices: Prices, account: Account) -> np.ndarray:
    """(steps, candidates)"""
    cost = np.zeros(account.gross.shape)
    for rate, running in charges(rules, prices, account.schedule):
        if running:
            cost[1:] += account.held(account.short * rate)[:-1]
        elif isinstance(rate, np.ndarray):
            cost += account.schedule.trades_by_step @ (account.traded * rate) * (account.turnover > 0)
        else:
            cost += account.turnover * rate
    return np.minimum(cost, 1 + account.gross)
