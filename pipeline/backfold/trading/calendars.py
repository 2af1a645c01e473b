"""What the time steps say about the calendar: how many make a year, and which ones end a period."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.study.spans import Span
from backfold.trading.next_steps import TradingHours

_A_MONDAY = pd.Timestamp("2001-01-01")


def periods_per_year(times: Any) -> float:
    """How many of these timestamps make a year, by the calendar that they follow.

    >>> import pandas as pd
    >>> from backfold.trading.calendars import periods_per_year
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
    if len(days) > 21 and seen > 225:
        # A market may open or close in mid-week, or keep shorter hours on some days.
        by_weekday = per_day.groupby(days.day_of_week).median()
        by_weekday = by_weekday[days.day_of_week.value_counts().sort_index() > (days[-1] - days[0]).days / 14]
        if by_weekday.nunique() > 1 or len(by_weekday) == 6:
            weekdays_only = by_weekday.index.max() < 5
            return float(by_weekday.sum() * (252 / 5 if weekdays_only else 365.25 / 7))
    if seen > 225 and (days.day_of_week < 5).all():
        return float(252 * bars)
    return float(
        bars * next((count for count in (365, 252, 52, 26, 12, 4, 1) if abs(seen / count - 1) < 0.06), seen)
    )


def period_ends(timeline: Timeline, period: Span) -> np.ndarray:
    """The last time step of each period."""
    steps, clock = timeline.steps, timeline.clock
    if not period.is_duration:
        return np.arange(int(period.amount) - 1, len(steps), int(period.amount))
    if not clock.dated:
        raise InputError(
            f"`trading.rebalance` is the duration {period}, but the times are mere numbers. Give it in steps."
        )
    wall = clock.wall(np.r_[steps, TradingHours.of(timeline).after(timeline, 1)])
    if period.unit == "months":
        number = (12 * wall.year + wall.month - 1) // int(period.amount)
    else:
        number = (wall - _A_MONDAY) // pd.Timedelta(period.amount, "D" if period.unit == "days" else "s")
    return np.flatnonzero(np.diff(number) > 0)
