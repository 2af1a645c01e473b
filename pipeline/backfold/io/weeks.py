"""A year and a week's number, to the day on which that week begins."""

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.io.fixes import OptionNeeded

_WEEK = pd.Timedelta("7D")
_IN_ORDER = 0.8
"""The share of steps that go on by a week or two, above which rows are in time order."""


def week_dates(year: pd.Series, week: pd.Series, start: str | None, others: pd.DataFrame) -> pd.Series:
    """Week 1 holds 4 January, both for ISO's weeks from Monday and for epidemiological ones from Sunday."""
    dates = _first_days(year, week, start == "sunday")
    series = _series(dates, others)
    # As pandas' `dt.year` beside an ISO week gives: 30 December 2019 becomes week 1 of 2019.
    for weeks, years in (([1], 1), ([52, 53], -1)):
        meant = _first_days(year + years, week.where(week.isin(weeks)), start == "sunday")
        if len(astray := _astray(dates, meant, series)):
            raise InputError(
                f"{_row(year, week, astray[0])}, beside the weeks of another year. "
                "Give each week the year that it is counted in, as `isocalendar()` does."
            )
    if len(wrong := np.flatnonzero(dates.isna())):
        cause = f"{_row(year, week, wrong[0])}, which is no {'such' if start == 'sunday' else 'ISO'} week."
        if not start and _first_days(year, week, True).notna().all():
            raise OptionNeeded(f"{cause} Weeks that begin on Sunday fit every row.", {"week_start": "sunday"})
        raise InputError(f"{cause} Week 1 is the one with 4 January. For other weeks, add a column of dates.")
    return dates


def _astray(dates: pd.Series, meant: pd.Series, series: pd.Series) -> pd.Index:
    """The rows that continue a table in time order, rising or falling, only if they are dated `meant`."""
    dates = dates[dates.ne(dates.shift()) | series.ne(series.shift())]
    meant, grouped = meant[dates.index], dates.groupby(series)
    for step in (_WEEK, -_WEEK):
        gaps = pd.concat([meant - grouped.shift(), grouped.shift(-1) - meant], axis="columns") / step
        astray = gaps.min(axis="columns").ge(0) & gaps.max(axis="columns").le(2)
        steps = dates.mask(astray, meant).groupby(series).diff().dropna() / step
        if astray.any() and steps[steps != 0].between(1, 2).mean() > _IN_ORDER:
            return dates.index[astray]
    return dates.index[:0]


def _series(dates: pd.Series, others: pd.DataFrame) -> pd.Series:
    """Numbers a panel's blocks of rows, by the columns that never change from one week to the next."""
    weekly = dates.diff().abs() == _WEEK
    if dates.is_unique or not weekly.any():
        return pd.Series(0, dates.index)
    others = others.astype(dict.fromkeys(others.columns[others.dtypes == "object"], "str"))
    changes = others.ne(others.shift()).fillna(True).astype(bool)
    return changes.loc[:, ~changes[weekly].any()].any(axis="columns").cumsum()


def _first_days(year: pd.Series, week: pd.Series, sunday: bool) -> pd.Series:
    """Missing where the year has no such week."""
    fourth = pd.to_datetime(pd.DataFrame({"year": year, "month": 1, "day": 4}), errors="coerce")
    days = 7 * (week.where(week.isin(range(1, 54))) - 1.0) - (fourth.dt.day_of_week + sunday) % 7
    first = fourth + pd.to_timedelta(days, unit="D")
    return first.where((first + pd.Timedelta("3D")).dt.year == year).dt.as_unit("us")


def _row(year: pd.Series, week: pd.Series, at: int) -> str:
    return f"Row {at + 1:,} has week {week.iloc[at]:g} of {year.iloc[at]:g}"
