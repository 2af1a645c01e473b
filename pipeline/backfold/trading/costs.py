"""What trading costs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backfold.data.prices import Prices
from backfold.study.trading import Trading
from backfold.trading.account import Account


class Charge(NamedTuple):
    amounts: np.ndarray
    """(trades, candidates), as shares of the account; (bars, candidates) if it is running."""
    running: bool = False
    """Whether it is due for every step over which the bar is held, and not once at a trade."""


def charges(rules: Trading, prices: Prices, account: Account) -> Iterator[Charge]:
    """One for each cost rule that the study has."""

    schedule = account.schedule

    def rate(key: str, bars: np.ndarray | slice) -> np.ndarray | float:
        given = getattr(rules, key)
        return (
            prices.rates[key].take(schedule.bar[bars])[:, None] if isinstance(given, str) else given
        ) / 1e4

    if rules.cost_bps:
        yield Charge(
            account.traded * rate("cost_bps", slice(None) if schedule.always_trades else schedule.trades)
        )
    if rules.borrow_bps:
        assert rules.periods_per_year
        yearly = np.maximum(-account.weights, 0) * rate("borrow_bps", slice(None))
        yield Charge(yearly / rules.periods_per_year, True)


def cost_by_step(rules: Trading, prices: Prices, account: Account) -> np.ndarray:
    """(steps, candidates)"""
    cost = np.zeros(account.gross.shape)
    for amounts, running in charges(rules, prices, account):
        if running:
            cost[1:] += account.held(amounts)[:-1]
        else:
            cost += account.schedule.trades_by_step @ amounts
    return np.minimum(cost, 1 + account.gross)
