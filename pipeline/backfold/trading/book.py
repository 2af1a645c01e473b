"""The record of what trading one candidate's signals did."""

from dataclasses import dataclass

import numpy as np

from backfold.data.arrays import count_within, narrow, stable_order
from backfold.study.trading import Trading
from backfold.trading.account import Account
from backfold.trading.cached import cached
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

    @cached
    def cost(self) -> np.ndarray:
        return cost_by_step(self.rules, self.universe.prices, self.account)[:, 0]

    @property
    def net(self) -> np.ndarray:
        return self.gross - self.cost

    @property
    def market(self) -> np.ndarray:
        return self.universe.returns[self.step]

    def by_step(self) -> dict[str, np.ndarray]:
        """The columns of a table of returns. `long` and `short` are the two sides' parts of `gross`."""
        account, schedule = self.account, self.account.schedule
        weights, long = account.weights, account.targets >= 0
        return {
            "step": self.step,
            "gross": self.gross,
            "cost": self.cost,
            "net": self.net,
            "turnover": account.turnover[:, 0],
            "exposure": account.held(np.abs(weights))[:, 0],
            "net_exposure": account.held(weights)[:, 0],
            "market": self.market,
            "benchmark": schedule.benchmark,
            "long": account.gross_of(long)[:, 0],
            "short": account.gross_of(~long)[:, 0],
        }

    def holdings(self) -> dict[str, np.ndarray]:
        """`step`, `entity` (its code) and `weight`, where that is not 0, after each step's trades.

        Steps at which an entity's market is closed are left out if they are far more than the others.
        """
        schedule, weights = self.account.schedule, self.account.weights[:, 0]
        step, entity = schedule.bar_step, self.universe.prices.entity.take(schedule.bar)
        bars, later = self._closed()
        if len(bars):
            step, entity = np.insert(step, bars + 1, later), np.insert(entity, bars + 1, entity[bars])
            weights = np.insert(weights, bars + 1, self.account.carried(bars, later)[:, 0])
        order = stable_order(step)
        order = order.compress((weights != 0).take(order))
        step = narrow(self.step).take(step.take(order))
        return {"step": step, "entity": entity.take(order), "weight": weights.take(order)}

    def _closed(self) -> tuple[np.ndarray, np.ndarray]:
        schedule = self.account.schedule
        bars, until = schedule.gaps
        lengths = until - schedule.bar_step[bars] - 1
        if lengths.sum() > max(_MOST_CLOSED_A_BAR * len(schedule.bar), 10**6):
            lengths = np.zeros_like(lengths)
        later = count_within(lengths) + 1
        return np.repeat(bars, lengths), np.repeat(schedule.bar_step[bars], lengths) + later

    def profit_by_entity(self, entities: int) -> np.ndarray:
        """The sum of each one's parts of the net returns."""
        account, schedule = self.account, self.account.schedule
        profit = account.earned()[:, 0]
        for rate, running in charges(self.rules, self.universe.prices, schedule):
            if running:
                paid = account.short * rate * account.steps_held()
                profit -= np.add.reduceat(paid[:, 0], schedule.trades)
            else:
                profit -= (account.traded * rate)[:, 0]
        return np.bincount(self.universe.prices.entity.take(schedule.bar[schedule.trades]), profit, entities)
