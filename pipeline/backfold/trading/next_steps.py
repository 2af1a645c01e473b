"""The time steps that will follow a table's last, by the hours that the study's data kept."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.timeline import Timeline
from backfold.study.spans import Span

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class TradingHours:
    """Holidays are not foreseen."""

    usual: Any
    """From one step to the next: a number, a Timedelta, or a Span of months."""
    hours: dict[int, tuple[pd.Timedelta, pd.Timedelta]]
    """Where steps are a day or less apart: each open weekday's first and last time of day."""

    @classmethod
    def of(cls, timeline: Timeline) -> "TradingHours":
        if not timeline.clock.dated:
            return cls(np.quantile(np.diff(timeline.steps), 0.5, method="lower").item(), {})
        wall = timeline.clock.wall(timeline.steps).unique().sort_values()
        usual = pd.Series(wall[1:] - wall[:-1]).quantile(0.5, interpolation="lower")
        if usual > _DAY:
            months = round(usual / (30.44 * _DAY))
            return cls(Span(months, "months") if months and timeline.monthly else usual, {})
        days = pd.Series(wall - wall.normalize()).groupby(wall.normalize()).agg(["min", "max"])
        by_weekday = days.groupby(pd.DatetimeIndex(days.index).day_of_week)
        # A rare session, such as one on a Saturday, is no part of the week.
        usual_hours = by_weekday.quantile(0.5, interpolation="lower")[
            by_weekday.size() > by_weekday.size().max() / 4
        ]
        return cls(usual, {day: (first, last) for day, first, last in usual_hours.itertuples()})

    def after(self, timeline: Timeline, count: int) -> np.ndarray:
        """In ticks."""
        clock, last, numbers = timeline.clock, timeline.steps[-1], np.arange(1, count + 1)
        if not clock.dated:
            return last + self.usual * numbers
        moments = [clock.times([last])[0]]
        within_day = not isinstance(self.usual, Span) and self.usual < _DAY
        for _ in numbers:
            following = self._next(wall := moments[-1].tz_localize(None))
            # Within a session, steps are of elapsed time, whatever the clocks do.
            elapsed = within_day and following == wall + self.usual
            moments.append(moments[-1] + self.usual if elapsed else clock.times(clock.ticks([following]))[0])
        # When clocks go back, a later local time can be an earlier one.
        return np.maximum(clock.ticks(moments[1:]), last + numbers)

    def _next(self, moment: pd.Timestamp) -> pd.Timestamp:
        if isinstance(self.usual, Span):
            # The last trading day of a month may be a few days before its end.
            months = int(self.usual.amount)
            if moment.day > 24:
                return moment + pd.offsets.MonthEnd(0) + pd.offsets.MonthEnd(months)
            return moment + pd.DateOffset(months=months)
        moment += self.usual
        while self.hours:
            day = moment.normalize()
            if (hours := self.hours.get(day.day_of_week)) and moment <= day + hours[1]:
                return max(moment, day + hours[0])
            moment = day + _DAY
        return moment
