"""What trading costs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from backfold.data.prices import Prices
from backfold.study.trading import Trading
from backfold.trading.account import Account


class Charge(NamedTuple):
    amounts: np.ndarray
    """(bars, candidates), as shares of the account."""
    running: bool = False
    """Whether it is due for every step over which the bar is held, and not once at the bar."""


def charges(rules: Trading, prices: Prices, account: Account) -> Iterator[Charge]:
    """One for each cost rule that the study has."""

    def rate(key: str) -> np.ndarray | float:
        given = getattr(rules, key)
        return (prices.rates[key][account.schedule.bar, None] if isinstance(given, str) else given) / 1e4

    if rules.cost_bps:
        yield Charge(account.traded * rate("cost_bps"))
    if rules.borrow_bps:
        assert rules.periods_per_year
        yield Charge(np.maximum(-account.weights, 0) * rate("borrow_bps") / rules.periods_per_year, True)


def cost_by_step(rules: Trading, prices: Prices, account: Account) -> np.ndarray:
    """(steps, candidates)"""
    cost = np.zeros(account.gross.shape)
    for amounts, running in charges(rules, prices, account):
        if running:
            cost[1:] += account.held(amounts)[:-1]
        else:
            cost += account.schedule.by_step @ amounts
    return np.minimum(cost, 1 + account.gross)
