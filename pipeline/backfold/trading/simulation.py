"""From positions to holdings and returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.data.timeline import distinct
from backfold.errors import InputError
from backfold.splits.folds import Folds
from backfold.study.spec import POSITIONS, StudySpec, Trading
from backfold.trading.costs import charges
from backfold.trading.performance import Book, periods_per_year
from backfold.trading.positions import Signals, positions
from backfold.usercode.modules import import_function


@dataclass(frozen=True, eq=False)
class Trader:
    """A study's trading rules, on its table's prices."""

    table: Table
    rules: Trading
    """With a position function imported and the defaults filled in. Only times that are mere numbers leave
    `periods_per_year` None: ratios are then per step."""

    @property
    def hold(self) -> int:
        assert self.rules.hold is not None
        return self.rules.hold

    @property
    def duration(self) -> int:
        """The steps from a signal to the close of its trade."""
        return self.rules.lag + self.hold

    @property
    def prices(self) -> np.ndarray:
        assert self.table.prices is not None
        return self.table.prices

    @cached_property
    def returns(self) -> np.ndarray:
        """Each price's simple return since the entity's last price; NaN where there is none."""
        prices = pd.DataFrame(self.prices)
        return (prices / prices.ffill().shift() - 1).to_numpy()

    @cached_property
    def market(self) -> np.ndarray:
        return np.nansum(self.returns, axis=1) / np.maximum(np.isfinite(self.returns).sum(axis=1), 1)

    @cached_property
    def _prices_ahead(self) -> np.ndarray:
        return pd.DataFrame(self.prices).bfill().notna().to_numpy()

    @cached_property
    def _labelled_steps(self) -> np.ndarray:
        return distinct(self.table.timeline.step)

    def closing_times(self) -> np.ndarray:
        """For each row, the time of the last price that its trade reads."""
        timeline, prices = self.table.timeline, self.prices
        step = np.minimum(timeline.step + self.duration, len(prices) - 1)
        entity = np.zeros(len(step), int) if timeline.entity is None else timeline.entity
        for column in np.unique(entity[waits := np.isnan(prices[step, entity])]):
            priced = np.flatnonzero(~np.isnan(prices[:, column]))
            rows = np.flatnonzero(waits & (entity == column))
            following = np.searchsorted(priced, step[rows])
            resumes = following < len(priced)
            step[rows[resumes]] = priced[following[resumes]]
        return timeline.steps[step]

    def check_trades_close(self, folds: Folds) -> None:
        timeline, lag, hold = folds.timeline, self.rules.lag, self.hold
        for block in () if folds.scheme.forward else folds.blocks:
            closed = np.searchsorted(timeline.steps, block.last) + lag + hold
            # The first training row after the block learns the returns that follow its own step.
            resumed = np.searchsorted(timeline.steps, block.zone.last, "right")
            if closed > resumed and block.zone.last < timeline.time[-1]:
                raise InputError(
                    f"A trade lasts {lag + hold} steps (`lag` {lag} + `hold` {hold}), which outlasts the "
                    "purge and the embargo, so it would earn returns that the model trained on. "
                    f"Lengthen `split.embargo` by {closed - resumed} steps or more, or shorten `hold`."
                )

    def trade(self, signals: Signals) -> Book:
        """Trades from flat. Only the steps of other splits' rows, with no position open, are passed over."""
        decided, total = distinct(signals.step), len(self.prices)
        closing = np.minimum(decided + self.duration + 1, total)
        # Waiting for the next labelled row is part of the record: without it, ratios a year are too high.
        waits = np.flatnonzero(np.diff(np.searchsorted(self._labelled_steps, decided)) == 1)
        closing[waits] = np.maximum(closing[waits], decided[waits + 1])
        step = np.flatnonzero(
            np.cumsum(np.bincount(decided, minlength=total + 1) - np.bincount(closing, minlength=total + 1))
        )
        opened = np.zeros((len(step) + self.duration, self.prices.shape[1]))
        sizes = positions(self.rules.position, signals, self.table.timeline)
        opened[np.searchsorted(step, signals.step) + self.duration, signals.entity] = sizes
        if self.hold > 1:
            opened = opened.cumsum(axis=0)
            holding = (opened[self.hold :] - opened[: -self.hold])[: len(step)] / self.hold
        else:
            holding = opened[1 : len(step) + 1]
        # With no price there is no trade, so the holding stays until the next one, if any is to come.
        waiting = np.isnan(self.prices[step])
        if waiting.any():
            latest = np.maximum.accumulate(np.where(waiting, 0, np.arange(1, len(step) + 1)[:, None]), axis=0)
            holding = np.take_along_axis(_after_flat(holding), latest, axis=0) * self._prices_ahead[step]
        before = _after_flat(holding)[:-1]
        earned = before * np.nan_to_num(self.returns[step])
        traded = np.abs(holding - before)
        return Book(step, holding, earned, traded, charges(self.rules, holding, traded), self.market[step])

    def inputs(self, first: int, last: int) -> list[np.ndarray]:
        """All that `trade` reads of the table for signals from step `first` to `last`."""
        steps = slice(first, last + self.duration + 1)
        labelled = self._labelled_steps[slice(*np.searchsorted(self._labelled_steps, [first, last + 1]))]
        return [self.prices[steps], self.returns[steps], self._prices_ahead[steps][-1], labelled]


def make_trader(study: StudySpec, table: Table, sealed_from: Any) -> Trader | None:
    if (rules := study.trading) is None:
        return None
    timeline, horizon = table.timeline, study.data.horizon
    hold = rules.hold or int(horizon.amount if horizon else 0)
    if hold + rules.lag >= len(timeline.steps):
        raise InputError(f"`hold` and `lag` outlast all {len(timeline.steps):,} time steps. Shorten them.")
    position = (
        rules.position if rules.position in POSITIONS else import_function(rules.position, study.folder)
    )
    per_year = rules.periods_per_year
    if per_year is None and timeline.clock.dated:
        # The sealed period's ratio stands beside the others, so it is annualised as they are.
        steps = timeline.steps if sealed_from is None else timeline.steps[timeline.steps < sealed_from]
        per_year = periods_per_year(timeline.clock.times(steps))
    filled = {"position": position, "hold": hold, "periods_per_year": per_year}
    return Trader(table, rules.model_copy(update=filled))


def _after_flat(holding: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros_like(holding[:1]), holding])
