"""The record of what trading one candidate's signals did."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from backfold.study.trading import Trading
from backfold.trading.account import Account
from backfold.trading.costs import charges, cost_by_step
from backfold.trading.market import Market

_MOST_CLOSED_A_BAR = 5


@dataclass(frozen=True, eq=False)
class Book:
    """The row for a step holds what was earned since the step before."""

    account: Account
    rules: Trading
    universe: Market

    @property
    def step(self) -> np.ndarray:
        return self.account.schedule.step

    @property
    def gross(self) -> np.ndarray:
        return self.account.gross[:, 0]

    @cached_property
    def cost(self) -> np.ndarray:
        return cost_by_step(self.rules, self.universe.prices, self.account)[:, 0]

    @property
    def net(self) -> np.ndarray:
        return self.gross - self.cost

    @property
    def market(self) -> np.ndarray:
        return self.universe.returns[self.step]

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        account, schedule = self.account, self.account.schedule
        earned_at, weights = schedule.pairs[0, schedule.pair], account.weights
        long = np.bincount(earned_at, (account.earned * (weights >= 0))[:, 0], len(self.step))
        short = np.bincount(earned_at, (account.earned * (weights < 0))[:, 0], len(self.step))
        return {
            "gross": self.gross,
            "cost": self.cost,
            "net": self.net,
            "turnover": (schedule.by_step @ account.traded)[:, 0],
            "exposure": account.held(np.abs(weights))[:, 0],
            "net_exposure": account.held(weights)[:, 0],
            "market": self.market,
            "benchmark": self.universe.benchmark(self.step),
            "long": long.astype(float),
            "short": short.astype(float),
        }

    def by_step(self) -> dict[str, np.ndarray]:
        """The columns of a table of returns. `long` and `short` are the two sides' parts of `gross`."""
        return self._columns

    def holdings(self) -> pd.DataFrame:
        """`step`, `entity` (its code) and `weight`, where that is not 0, after each step's trades.

        Steps at which an entity's market is closed are left out if they are far more than the others.
        """
        bars, steps = self._closed()
        schedule, weights = self.account.schedule, self.account.weights[:, 0]
        if len(bars):
            weights = np.r_[weights, self.account.carried(bars, steps)[:, 0]]
        bars, steps = np.r_[np.arange(len(schedule.bar)), bars], np.r_[schedule.bar_step, steps]
        entity = self.universe.prices.entity[schedule.bar[bars]]
        order = np.flatnonzero(weights)
        order = order[np.argsort(steps[order] * (entity.max(initial=0) + np.int64(1)) + entity[order])]
        return pd.DataFrame(
            {"step": self.step[steps[order]], "entity": entity[order], "weight": weights[order]}
        )

    def _closed(self) -> tuple[np.ndarray, np.ndarray]:
        schedule = self.account.schedule
        bars = schedule.gaps[0]
        lengths = schedule.held_until[bars] - schedule.bar_step[bars] - 1
        if lengths.sum() > max(_MOST_CLOSED_A_BAR * len(schedule.bar), 10**6):
            lengths = np.zeros_like(lengths)
        later = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
        return np.repeat(bars, lengths), np.repeat(schedule.bar_step[bars], lengths) + later

    def profit_by_entity(self, entities: int) -> np.ndarray:
        """The sum of each one's parts of the net returns."""
        account, schedule = self.account, self.account.schedule
        profit = account.earned[:, 0].copy()
        for amounts, running in charges(self.rules, self.universe.prices, account):
            profit -= amounts[:, 0] * (account.steps_held()[:, 0] if running else 1)
        return np.bincount(self.universe.prices.entity[schedule.bar], profit, entities)
