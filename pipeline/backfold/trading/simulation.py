"""From signals to positions, holdings and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.data.timeline import distinct
from backfold.errors import InputError
from backfold.metrics.outcomes import VALUE, Outcomes, greater_class_probability
from backfold.trading.ranks import centred_ranks, step_totals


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
    cost_rate: float

    @cached_property
    def gross(self) -> np.ndarray:
        return self.earned.sum(axis=1)

    @cached_property
    def cost(self) -> np.ndarray:
        return self.traded.sum(axis=1) * self.cost_rate

    @property
    def net(self) -> np.ndarray:
        return self.gross - self.cost


@dataclass(frozen=True, eq=False)
class Trader:
    """A study's trading rules, on its table's prices."""

    table: Table
    position: str | Callable[..., Any]
    hold: int
    lag: int
    cost_bps: float
    periods_per_year: float | None
    """None where the times are plain numbers: ratios are then per step."""

    @cached_property
    def returns(self) -> np.ndarray:
        """Each price's simple return since the entity's last price; NaN where there is none."""
        prices = pd.DataFrame(self.table.prices)
        return (prices / prices.ffill().shift() - 1).to_numpy()

    @cached_property
    def universe(self) -> np.ndarray:
        """Each step's return of equal weights in all entities."""
        return np.nansum(self.returns, axis=1) / np.maximum(np.isfinite(self.returns).sum(axis=1), 1)

    @cached_property
    def _prices_ahead(self) -> np.ndarray:
        return pd.DataFrame(self.table.prices).bfill().notna().to_numpy()

    @cached_property
    def _labelled_steps(self) -> np.ndarray:
        return distinct(self.table.timeline.step)

    def closing_times(self) -> np.ndarray:
        """For each row, the time of the last price that its trade reads."""
        timeline, prices = self.table.timeline, self.table.prices
        assert prices is not None
        step = np.minimum(timeline.step + self.lag + self.hold, len(prices) - 1)
        entity = np.zeros(len(step), int) if timeline.entity is None else timeline.entity
        for column in np.unique(entity[waits := np.isnan(prices[step, entity])]):
            priced = np.flatnonzero(~np.isnan(prices[:, column]))
            rows = np.flatnonzero(waits & (entity == column))
            following = np.searchsorted(priced, step[rows])
            resumes = following < len(priced)
            step[rows[resumes]] = priced[following[resumes]]
        return timeline.steps[step]

    def positions(self, outcomes: Outcomes, forecast: np.ndarray) -> np.ndarray:
        if callable(self.position):
            return self._users_positions(self.position, outcomes, forecast)
        view = outcomes.signal(forecast)
        if self.position == "long_short":
            ranks = centred_ranks(view, outcomes.step)
            return ranks / np.maximum(step_totals(np.abs(ranks), outcomes.step), 1e-300)
        size = np.sign(view) if self.position == "sign" else np.clip(view / outcomes.scale, -1, 1)
        return size / step_totals(np.ones(len(outcomes)), outcomes.step)

    def trade(self, outcomes: Outcomes, forecast: np.ndarray) -> Book:
        """Trades from flat. Only the steps of other splits' rows, with no position open, are passed over."""
        assert self.table.prices is not None
        decided, total = distinct(outcomes.step), len(self.table.prices)
        closing = np.minimum(decided + self.lag + self.hold + 1, total)
        # Waiting for the next labelled row is part of the record: without it, ratios a year are too high.
        waits = np.flatnonzero(np.diff(np.searchsorted(self._labelled_steps, decided)) == 1)
        closing[waits] = np.maximum(closing[waits], decided[waits + 1])
        step = np.flatnonzero(
            np.cumsum(np.bincount(decided, minlength=total + 1) - np.bincount(closing, minlength=total + 1))
        )
        delay = self.lag + self.hold
        opened = np.zeros((len(step) + delay, self.table.prices.shape[1]))
        opened[np.searchsorted(step, outcomes.step) + delay, outcomes.entity] = self.positions(
            outcomes, forecast
        )
        if self.hold > 1:
            opened = opened.cumsum(axis=0)
            holding = (opened[self.hold :] - opened[: -self.hold])[: len(step)] / self.hold
        else:
            holding = opened[1 : len(step) + 1]
        # With no price there is no trade, so the holding stays until the next one, if any is to come.
        waiting = np.isnan(self.table.prices[step])
        if waiting.any():
            latest = np.maximum.accumulate(np.where(waiting, 0, np.arange(1, len(step) + 1)[:, None]), axis=0)
            holding = np.take_along_axis(_after_flat(holding), latest, axis=0) * self._prices_ahead[step]
        before = _after_flat(holding)[:-1]
        earned = before * np.nan_to_num(self.returns[step])
        return Book(step, holding, earned, np.abs(holding - before), self.cost_bps / 1e4)

    def _users_positions(
        self, function: Callable[..., Any], outcomes: Outcomes, forecast: np.ndarray
    ) -> np.ndarray:
        timeline = self.table.timeline
        frame = pd.DataFrame(
            {
                "time": timeline.clock.times(timeline.steps[outcomes.step]),
                "entity": np.array(timeline.entities or (None,), object)[outcomes.entity],
                "prediction": greater_class_probability(forecast) if len(forecast) == 4 else forecast[VALUE],
                "signal": outcomes.signal(forecast),
                "scale": outcomes.scale,
            }
        )
        try:
            positions = np.asarray(function(frame), float)
        except Exception as error:
            raise InputError(
                f"`trading.position` failed: {type(error).__name__}: {error}. It gets a DataFrame with the "
                f"columns {', '.join(frame)}, and returns one position for each row."
            ) from error
        if positions.shape != (len(outcomes),) or np.isinf(positions).any():
            raise InputError(
                "`trading.position` must return one finite number, or NaN for flat, for each row."
            )
        return np.nan_to_num(positions)

    def check_positions_are_causal(self, outcomes: Outcomes, forecast: np.ndarray) -> None:
        """Refuses a user's function whose early positions change when later forecasts are taken away."""
        whole = self.positions(outcomes, forecast)
        for share in (0.2, 0.5, 0.8):
            stop = int(np.searchsorted(outcomes.step, outcomes.step[int(len(outcomes) * share)], "right"))
            if not np.allclose(self.positions(outcomes.take(slice(stop)), forecast[:, :stop]), whole[:stop]):
                raise InputError(
                    "`trading.position` looks ahead: its positions change when later rows are removed. "
                    "Use only the same and earlier times, and the `scale` column to size positions."
                )


def _after_flat(holding: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros_like(holding[:1]), holding])


def signal_scale(table: Table, train: np.ndarray) -> float:
    """The signal at which a proportional position is full: the training target's root mean square."""
    if table.classes is not None:
        return 1.0
    return float(np.sqrt(np.mean(table.target[train] ** 2))) or 1.0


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
