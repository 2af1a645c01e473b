"""A year and a week's number, to the day on which that week begins."""

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.io.fixes import OptionNeeded

_WEEK = pd.Timedelta("7D")


def week_dates(year: pd.Series, week: pd.Series, start: str | None) -> pd.Series:
    """Week 1 holds 4 January, both for ISO's weeks from Monday and for epidemiological ones from Sunday."""
    dates = _first_days(year, week, start == "sunday")
    # As pandas' `dt.year` beside an ISO week gives: 30 December 2019 becomes week 1 of 2019.
    steps = dates[(year != year.shift()) | (week != week.shift())]
    before, after = steps.shift(), steps.shift(-1)
    astray = (after - before).abs().eq(2 * _WEEK) & ~(steps - before).abs().lt(50 * _WEEK)
    if astray.any():
        raise InputError(
            f"{_row(year, week, dates.index.get_loc(astray.idxmax()))}, between the weeks of another year. "
            "Give each week the year that it is counted in, as `isocalendar()` does."
        )
    if len(wrong := np.flatnonzero(dates.isna())):
        cause = f"{_row(year, week, wrong[0])}, which is no {'such' if start == 'sunday' else 'ISO'} week."
        if not start and _first_days(year, week, True).notna().all():
            raise OptionNeeded(f"{cause} Weeks that begin on Sunday fit every row.", {"week_start": "sunday"})
        raise InputError(f"{cause} Week 1 is the one with 4 January. For other weeks, add a column of dates.")
    return dates


def _first_days(year: pd.Series, week: pd.Series, sunday: bool) -> pd.Series:
    """Missing where the year has no such week."""
    fourth = pd.to_datetime(pd.DataFrame({"year": year, "month": 1, "day": 4}), errors="coerce")
    days = 7 * (week.where(week.isin(range(1, 54))) - 1.0) - (fourth.dt.day_of_week + sunday) % 7
    first = fourth + pd.to_timedelta(days, unit="D")
    return first.where((first + pd.Timedelta("3D")).dt.year == year).dt.as_unit("us")


def _row(year: pd.Series, week: pd.Series, at: int) -> str:
    return f"Row {at + 1:,} has week {week.iloc[at]:g} of {year.iloc[at]:g}"
