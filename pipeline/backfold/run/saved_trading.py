"""A study's trading rules as the saved model holds them, and the weights that they give on new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.labels.labelling import label_rows
from backfold.data.numbers import as_numbers
from backfold.data.preparing.prepare import Prepared
from backfold.data.prices import Prices
from backfold.data.table import Features, Table
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.io.columns import find_column
from backfold.metrics.outcomes import Outcomes
from backfold.metrics.scorer import Scorer
from backfold.splits.rows import Rows
from backfold.study.spans import Span
from backfold.study.spec import Data, StudySpec
from backfold.study.trading import Trading
from backfold.trading.next_steps import TradingHours
from backfold.trading.simulation import Trader
from backfold.trading.targets import continued, target_weights

# A given target may lack a few values, and still be one for every row.
_LEAST_DECIDED = 0.9


@dataclass(frozen=True, eq=False)
class SavedTrading:
    rules: dict[str, Any]
    """The trader's, without the keys that change no weight."""
    scale: float
    directions: tuple[float, ...] | None
    hours: TradingHours
    longest: Span | None
    """How long a position may be held. None with `rebalance`."""
    rebalancings: pd.Index | None
    """Where `rebalance` counts steps: the times of the study's, from which new rows count on."""
    sparse: bool
    """Whether only a given target, which comes later, told which rows were decisions."""

    @classmethod
    def of(cls, scorer: Scorer, data: Data, first: int) -> "SavedTrading | None":
        """For a model that learns from the scorer's rows from `first` on."""
        if (trader := scorer.trader) is None:
            return None
        rules, timeline = trader.rules, scorer.table.timeline
        longest = None if rules.rebalance else rules.hold or data.horizon
        if longest and not longest.is_duration:
            longest = Span(longest.count(len(timeline.steps)))
        counted = rules.rebalance and not rules.rebalance.is_duration and rules.rebalance.amount > 1
        return cls(
            {key: value for key, value in rules if key not in ("cost_bps", "borrow_bps", "benchmark")},
            scorer.scale(Rows(np.array([[first, len(timeline)]]))),
            scorer.directions,
            TradingHours.of(timeline),
            longest,
            timeline.clock.times(timeline.steps[trader.decisions.rebalancings]) if counted else None,
            sparse=not data.label and _decided_share(trader) < _LEAST_DECIDED,
        )

    def weights(
        self, rows: Prepared, data: Data, member: np.ndarray, scored: np.ndarray, forecast: np.ndarray
    ) -> np.ndarray:
        """For each row. The times are in the study's zone, and `forecast` is of the rows `scored`."""
        if self.sparse:
            raise InputError(
                "The study traded only the rows that have a target, and a new row does not show whether it "
                "will have one. Say which rows are traded with `trading.rebalance` or `data.universe`."
            )
        rules = Trading.model_construct(**self.rules)

        def column(name: str, role: str) -> pd.Series:
            return rows.column(find_column(rows.frame, name, role))

        given = Timeline.of(rows.times, rows.entity)
        decided, exits = _decisions(rows, data, rules, member)
        index, earlier = scored[decided[scored]], self.steps_before(given, rules)
        later = self.hours.after(given, max(rules.lag, 1))
        every = replace(given, steps=np.r_[earlier, given.steps])
        price = pd.Series(as_numbers(column(rules.price, "price"), "price"), name=rules.price)
        further = {name: column(name, "trading column") for name in rules.columns}
        if rules.side:
            further[rules.side] = pd.Series(as_numbers(column(rules.side, "side"), "side"))
        table = Table(
            replace(given, steps=np.r_[every.steps, later]).take(index),
            Features({}, np.empty((len(index), 0))),
            target=np.zeros(len(index)),
            classes=None,
            row=index,
            prices=continued(Prices.of(every, {"price": price}, member), len(later)),
            trading_columns=pd.DataFrame(further).take(index) if further else None,
            exits=None if exits is None else exits.take(index),
        )
        entity = given.entity_codes
        outcomes = Outcomes(
            table.target,
            None,
            table.timeline.step,
            entity[index],
            np.full(len(index), self.scale),
            directions=None if self.directions is None else np.array(self.directions),
            rows=np.arange(len(index)),
        )
        signals = outcomes.signals(forecast[None][..., decided[scored]])
        warm_up = (data.label.volatility if data.label else None) or 0
        return target_weights(Trader(table, rules), signals, every.step, entity, self.longest, warm_up)

    def steps_before(self, given: Timeline, rules: Trading) -> np.ndarray:
        """Empty steps to put first, so that rebalancing falls where it did in the study."""
        if self.rebalancings is None or not rules.rebalance:
            return given.steps[:0]
        ticks = given.clock.ticks(self.rebalancings)
        if not len(shared := np.flatnonzero(np.isin(given.steps, ticks))):
            raise InputError(
                "`rebalance` counts time steps from the study's, so the rows must reach back to one of its "
                f"rebalancings. The last was at {given.describe(ticks[-1])}. Add the earlier rows."
            )
        return given.steps[0] - np.arange(-(shared[-1] + 1) % int(rules.rebalance.amount), 0, -1)


def _decisions(
    rows: Prepared, data: Data, rules: Trading, member: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame | None]:
    """Which rows are decisions, and where their barriers close them."""
    if not data.label:
        return member, None
    named = rules.read_columns | data.label.read_columns
    roles = {role: find_column(rows.frame, name, role) for role, name in named.items()}
    labels = label_rows(StudySpec.model_construct(data=data, models={}, trading=rules), rows, roles, member)
    return member if labels.events is None else member & labels.events, labels.exits


def _decided_share(trader: Trader) -> float:
    """Of the prices in the universe at the steps that open positions, between the first and last decision."""
    prices, step, rebalancings = (
        trader.market.prices,
        trader.table.timeline.step,
        trader.decisions.rebalancings,
    )
    possible = np.bincount(prices.step, prices.member, prices.steps)
    steps = np.arange(prices.steps) if rebalancings is None else rebalancings
    steps = steps[(step[0] <= steps) & (steps <= step[-1])]
    return float(np.bincount(step, None, prices.steps)[steps].sum() / max(possible[steps].sum(), 1))
