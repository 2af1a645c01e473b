"""A study's trading rules on its table's prices: the one simulator, for scoring and for the report."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.io.memory import release_freed_memory
from backfold.splits.folds import Folds
from backfold.study.spans import Span
from backfold.study.spec import StudySpec
from backfold.study.trading import POSITIONS, Trading
from backfold.trading.account import Account
from backfold.trading.book import Book
from backfold.trading.calendars import periods_per_year
from backfold.trading.costs import cost_by_step
from backfold.trading.decisions import CrossSections, Decisions
from backfold.trading.hashing import row_hashes, step_hashes
from backfold.trading.held import HeldSchedules
from backfold.trading.leverage import leverage, trailing_volatility
from backfold.trading.market import Market
from backfold.trading.positions import ranked, sized, users_positions
from backfold.trading.ranks import Ranks, rank
from backfold.trading.schedule import TradeSchedule
from backfold.trading.scheduling import make_schedule
from backfold.usercode.modules import import_function

# Candidates are traded together up to so many bars in all. A few go quicker one at a time.
_BARS_AT_ONCE, _FEWEST_AT_ONCE = 2**17, 8
# Schedules are held for a table's rows, or for so many if that is more.
_HELD_ROWS = 500_000
T = TypeVar("T")


class Signals(NamedTuple):
    """Some candidates' views of some rows, in time order."""

    rows: np.ndarray
    """Positions in the table."""
    prediction: np.ndarray
    """(candidates, rows)"""
    signal: np.ndarray
    scale: np.ndarray
    """For each row, the signal at which a proportional position is full."""
    ranks: Callable[[], Ranks] | None = None
    """Gives the signals' ranks within their steps, which a metric may need too."""


@dataclass(frozen=True, eq=False)
class Trader:
    table: Table
    rules: Trading
    """With a position function imported and the defaults filled in. Only times that are mere numbers leave
    `periods_per_year` None: ratios are then per step. With neither `hold` nor `rebalance`, positions close
    at the label's barrier."""
    shared: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    """What it has derived from the table. Traders of one table may have this in common."""

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        key = self.table, key
        return self.shared[key] if key in self.shared else self.shared.setdefault(key, make())

    @cached_property
    def timing(self) -> Hashable:
        """Equal for rules whose decisions and schedules are the same."""
        rules = self.rules
        return rules.hold, rules.rebalance, rules.lag, rules.ranks or callable(rules.position)

    @cached_property
    def market(self) -> Market:
        prices = self.table.prices
        assert prices is not None
        return self._once("market", lambda: Market(prices))

    @cached_property
    def decisions(self) -> Decisions:
        return self._once(("decisions", self.timing), lambda: Decisions(self.table, self.rules, self.market))

    @cached_property
    def _market_volatility(self) -> np.ndarray:
        return trailing_volatility(np.r_[np.nan, self.market.returns[1:]], self.rules)

    @cached_property
    def _schedules(self) -> HeldSchedules:
        return self._once("schedules", lambda: HeldSchedules(max(len(self.table), _HELD_ROWS)))

    def schedule(self, rows: np.ndarray) -> TradeSchedule:
        return self._schedules.keep(rows, self.timing, lambda: make_schedule(self.decisions, rows))

    def make_room(self, keep_schedules: bool = False) -> None:
        """Before work on all rows of a long table, gives back the memory that earlier trading has left."""
        if len(self.table) > _HELD_ROWS:
            if not keep_schedules:
                self._schedules.clear()
            release_freed_memory()

    def own_steps(self, schedule: TradeSchedule, rows: np.ndarray, part: slice) -> slice | None:
        """The steps of the record at which a part of the rows earns just what it would on its own.

        That holds while the account lasts. None if the other rows may bear on the part's returns.
        """
        if self.rules.target_volatility or callable(self.rules.position):
            return None
        places = []
        for edge in (part.start, part.stop):
            step = self.table.timeline.step[rows[edge]] if edge < len(rows) else self.market.prices.steps
            places.append(int(np.searchsorted(schedule.step, step)))
            if 0 < edge < len(rows) and not (
                schedule.is_flat_before(places[-1]) and self.decisions.stands_until[rows[:edge]].max() <= step
            ):
                return None
        return slice(*places)

    def book(self, schedule: TradeSchedule, signals: Signals) -> Book:
        """Trades one candidate from flat."""
        (account,) = self._accounts(schedule, signals)
        return Book(account, self.rules, self.market)

    def net_returns(self, schedule: TradeSchedule, signals: Signals) -> np.ndarray:
        """(steps, candidates)"""
        accounts, prices = self._accounts(schedule, signals), self.market.prices
        return np.hstack([one.gross - cost_by_step(self.rules, prices, one) for one in accounts])

    def _accounts(self, schedule: TradeSchedule, signals: Signals) -> Iterator[Account]:
        everyone, at_once = (
            self.positions(schedule.sections, signals),
            _BARS_AT_ONCE // max(len(schedule.bar), 1),
        )
        at_once = at_once if min(at_once, len(everyone)) >= _FEWEST_AT_ONCE else 1
        for first in range(0, len(everyone), at_once):
            weights = everyone[first : first + at_once]
            positions = np.ascontiguousarray(weights.T)
            account = Account(schedule, positions, self.averaging(schedule, weights))
            if (factor := self.leverage(account)) is not None:
                account = Account(schedule, positions, account.factor * factor)
            yield account

    def averaging(self, schedule: TradeSchedule, weights: np.ndarray) -> np.ndarray:
        return schedule.averaging(weights if self.rules.ranks else None)

    def leverage(self, unscaled: Account) -> np.ndarray | None:
        """(steps, candidates), or None without a target volatility."""
        return (
            leverage(unscaled, self._market_volatility, self.rules) if self.rules.target_volatility else None
        )

    def positions(self, sections: CrossSections, signals: Signals) -> np.ndarray:
        """(candidates, members): the weights that each cross-section asks for."""
        rule, source, signal = self.rules.position, sections.source, self._sided(signals)
        if not len(sections.step):
            return np.zeros((len(signal), 0))
        if callable(rule):
            frames = (self.position_frame(sections, signals, number) for number in range(len(signal)))
            return np.stack([users_positions(rule, frame) for frame in frames])
        signal = signal[:, source] if isinstance(source, slice) else signal.take(source, axis=1)
        if not self.rules.ranks:
            assert isinstance(rule, str)
            weights = sized(rule, signal, signals.scale[source])
            return np.divide(weights, sections.spread(sections.size.astype(float)), out=weights)
        shared = signals.ranks if isinstance(source, slice) and not self.rules.side else None
        return ranked(rule, shared() if shared else rank(signal, sections.starts))

    def _sided(self, signals: Signals) -> np.ndarray:
        if not self.rules.side:
            return signals.signal
        assert self.table.trading_columns is not None
        side = self.table.trading_columns[self.rules.side].to_numpy(float, na_value=0)[signals.rows]
        return np.maximum(signals.signal, 0) * np.sign(side)

    def position_frame(self, sections: CrossSections, signals: Signals, candidate: int) -> pd.DataFrame:
        """What the user's position function is given."""
        timeline, source = self.table.timeline, sections.source
        rows, own = signals.rows[source], signals._replace(signal=signals.signal[candidate])
        frame = pd.DataFrame(
            {
                "time": timeline.clock.times(timeline.steps[sections.spread(sections.step)]),
                "entity": np.array(timeline.entities or (None,), object)[self.decisions.entity[rows]],
                "prediction": signals.prediction[candidate][source],
                "signal": self._sided(own)[source],
                "scale": signals.scale[source],
            }
        )
        further = self.table.trading_columns
        return frame.assign(
            **{name: further[name].array.take(rows) for name in self.rules.columns if further is not None}
        )

    def closing_times(self) -> np.ndarray:
        """For each row, the time of the last price that its trade reads."""
        return self.table.timeline.steps[self.decisions.closing_steps]

    def check_trades_close(self, folds: Folds) -> None:
        timeline, closing = folds.timeline, self.decisions.closing_steps
        if self.rules.rebalance and (closing == timeline.step).all():
            raise InputError(
                f"No decision falls on the last step of a period of {self.rules.rebalance}, so nothing "
                "would be traded. Label the rows at those steps, or use `hold` in place of `rebalance`."
            )
        for block in () if folds.scheme.forward else folds.blocks:
            rows = block.rows.index(timeline)
            if block.zone.last >= timeline.time[-1] or not len(
                rows := rows[closing[rows] > timeline.step[rows]]
            ):
                continue
            # The usual trade of the last step that has any: a halt is no fault of the study.
            last = rows[timeline.step[rows] == timeline.step[rows[-1]]]
            closed = int(np.quantile(closing[last], 0.5, method="lower"))
            # The first training row after the block learns the returns that follow its own step.
            resumed = np.searchsorted(timeline.steps, block.zone.last, "right")
            if closed > resumed:
                raise InputError(
                    f"A trade lasts {closed - timeline.step[last[0]]} steps, its `lag` included, which "
                    "outlasts the purge and the embargo, so it would earn returns that the model trained on. "
                    f"Lengthen `split.embargo` by {closed - resumed} steps or more, or hold for less long."
                )

    def inputs(self, start: int, stop: int) -> list[np.ndarray]:
        """All that trading reads of the table, beside its signals, for rows from `start` to `stop`."""
        table, decisions = self.table, self.decisions
        first, last = table.timeline.step[start], decisions.closing_steps[start:stop].max()
        return [
            np.array([first, last]),
            np.diff(self._price_hashes[[first, last + 1]]),
            np.diff(self._row_hashes[[start, stop]]),
        ]

    @cached_property
    def _price_hashes(self) -> np.ndarray:
        volatility = self._market_volatility if self.rules.target_volatility else None
        key = "price hashes", None if volatility is None else self.rules.lag
        return self._once(key, lambda: step_hashes(self.market, self.table.timeline.steps, volatility))

    @cached_property
    def _row_hashes(self) -> np.ndarray:
        return self._once(
            ("row hashes", self.timing), lambda: row_hashes(self.table, self.decisions.closing_steps)
        )


def make_trader(study: StudySpec, table: Table, sealed_from: Any) -> Trader:
    rules = study.trading
    assert rules is not None
    if study.data.target in (rules.side, rules.cost_bps, rules.borrow_bps, *rules.columns):
        raise InputError(
            f"`trading` reads the target {study.data.target!r}, which is not known when a trade is decided. "
            "Name a column that is."
        )
    if rules.side and table.trading_columns is not None and table.trading_columns[rules.side].isna().all():
        raise InputError(f"The side {rules.side!r} is missing in every row. Name another column.")
    timeline, hold = table.timeline, rules.hold
    if not (hold or rules.rebalance or table.exits is not None):
        horizon = study.data.horizon
        assert horizon
        hold = horizon if horizon.is_duration else Span(horizon.count(len(timeline.steps)))
    if (hold.amount if hold and not hold.is_duration else 1) + rules.lag >= len(timeline.steps):
        raise InputError(f"`hold` and `lag` outlast all {len(timeline.steps):,} time steps. Shorten them.")
    position = rules.position
    if not (position in POSITIONS or rules.ranks):
        position = import_function(position, study.folder)  # type: ignore[arg-type]
    per_year = rules.periods_per_year
    if per_year is None and timeline.clock.dated:
        # The sealed period's ratio stands beside the others, so it is annualised as they are.
        steps = timeline.steps if sealed_from is None else timeline.steps[timeline.steps < sealed_from]
        per_year = periods_per_year(timeline.clock.times(steps))
    if per_year is None and (rules.borrow_bps or rules.target_volatility):
        raise InputError(
            "`borrow_bps` and `target_volatility` are yearly figures, and the times are plain numbers. "
            "Give `trading.periods_per_year`."
        )
    return Trader(
        table, rules.model_copy(update={"position": position, "hold": hold, "periods_per_year": per_year})
    )
