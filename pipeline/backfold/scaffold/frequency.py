"""How far apart a table's rows are, and the seasons and windows that follow from that."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backfold.study.spans import Span

DAY = pd.Timedelta("1D")
MONTH = pd.Timedelta("730h")
_UNITS = {"W": "week", "D": "day", "h": "hour", "min": "minute", "s": "second"}
_MONTHS = {1: "month", 3: "quarter", 6: "half-year", 12: "year"}
_FEWEST_SEASONS = 3


@dataclass(frozen=True)
class Frequency:
    length: int
    """The time steps of a typical series."""
    gap: pd.Timedelta | None = None
    """The usual time from a row to its entity's next. None where the times are plain numbers."""
    regular: bool = False
    """Whether the rows keep to that gap, but for missing ones."""
    exact: bool = False
    """Whether they do so to the second, or for daily rows to the day."""
    missing: bool = False
    months: int = 0
    """For monthly, quarterly or yearly rows, the months in the gap."""
    weekmask: str | None = None
    """For daily rows that skip the same days each week: 1 for each day that has rows, from Monday."""

    @property
    def unit(self) -> str:
        """What a horizon of 1 means."""
        if not self.regular or self.gap is None:
            return "row"
        if self.months or self.weekmask:
            return _MONTHS[self.months] if self.months else "business day"
        count, unit = _whole_units(self.gap)
        return _UNITS[unit] if count == 1 else f"{count:g}-{_UNITS[unit]} step"

    def describe(self, horizon: Span) -> str:
        count = int(horizon.amount)
        return f"{count} {self.unit}{'s' * (count != 1)}" if horizon.unit == "steps" else str(horizon)

    def steps(self, duration: pd.Timedelta) -> int:
        assert self.gap is not None
        return max(round(duration / self.gap * (self.weekmask or "1" * 7).count("1") / 7), 1)

    def duration(self, horizon: Span) -> pd.Timedelta:
        """Roughly, for months and business days."""
        assert self.gap is not None
        step = self.gap * 7 / (self.weekmask or "1" * 7).count("1")
        units = {"steps": step, "seconds": pd.Timedelta("1s"), "days": DAY, "months": MONTH}
        return horizon.amount * units[horizon.unit]

    def as_duration(self, horizon: Span) -> Span:
        """Steps count rows, so where some are missing only a duration keeps its length."""
        if horizon.unit != "steps" or not (self.missing and self.exact) or self.weekmask:
            return horizon
        if self.months:
            return Span.parse(f"{int(horizon.amount) * self.months}mo")
        assert self.gap is not None
        count, unit = _whole_units(self.gap)
        return Span.parse(f"{count * horizon.amount:.15g}{unit}")

    @property
    def seasons(self) -> list[pd.Timedelta]:
        """A day, a week or a year, where the table holds several. 52 weeks keep the day of the week."""
        if not self.regular or self.gap is None:
            return []
        days = [365] if self.months else [1, 7] if self.gap < DAY else [7, 364]
        longer = [count * DAY for count in days if count * DAY > 1.5 * self.gap]
        return [season for season in longer if self.steps(season) * _FEWEST_SEASONS <= self.length]

    @property
    def windows(self) -> list[int]:
        """In steps, shortest first: for daily rows a week, four weeks and a quarter."""
        counts = [5, 20]
        if self.months:
            counts = {1: [3, 6, 12], 3: [2, 4]}.get(self.months, [3, 5])
        elif self.regular and self.gap is not None and self.gap >= pd.Timedelta("1min"):
            days = [0.25, 1, 7] if self.gap < DAY else [7, 28, 91] if self.gap < 7 * DAY else [28, 91, 364]
            days = [1 / 24, 0.25, 1] if self.gap < pd.Timedelta("30min") else days
            counts = [self.steps(count * DAY) for count in days]
        return sorted({count for count in counts if 1 < count <= self.length / 10}) or [3]


def frequency_of(times: pd.Series, entity: pd.Series | None) -> Frequency:
    """`times` are in order."""
    rows = pd.DataFrame({"time": times, "entity": 0 if entity is None else pd.factorize(entity)[0]})
    rows = rows.drop_duplicates()
    by_entity = rows.groupby("entity")["time"]
    length = int(by_entity.transform("size").median())
    if times.dtype.kind != "M" or not len(gaps := by_entity.diff().dropna()):
        return Frequency(length)
    gap, months = _usual_gap(gaps)
    multiples = (gaps / gap).to_numpy(float)
    whole = np.maximum(multiples.round(), 1)
    error = np.abs(multiples - whole)
    steps = pd.DatetimeIndex(rows["time"].unique())
    regular = (error < 0.2).mean() >= 0.9 and (whole == 1).mean() >= 0.4
    if regular and gap < DAY < (steps[-1] - steps[0]) / 2:
        # Rows that keep to opening hours are no fixed time apart.
        regular = steps.hour.nunique() >= 0.8 * min(DAY / gap, 24)
    if not regular:
        return Frequency(length, gaps.median())
    weekmask = None
    if gap == DAY:
        counts = np.bincount(steps.day_of_week, minlength=7)
        weekmask = "".join("1" if count > 0.05 * counts.max() else "0" for count in counts)
    exact = bool(months or (error == 0).mean() > 0.98)
    return Frequency(
        length, gap, True, exact, bool((whole > 1).any()), months, None if weekmask == "1" * 7 else weekmask
    )


def _usual_gap(gaps: pd.Series) -> tuple[pd.Timedelta, int]:
    low = gaps.quantile(0.25, interpolation="lower")
    gap = gaps[gaps <= 1.25 * low].median()
    for months in _MONTHS:
        if abs(gap - months * MONTH) < 3.5 * DAY and (gaps != 28 * DAY).mean() > 0.5:
            return months * MONTH, months
    return next((gap.round(unit) for unit in ("D", "min", "s") if gap > 0.95 * pd.Timedelta(1, unit)), gap), 0


def _whole_units(duration: pd.Timedelta) -> tuple[float, str]:
    unit = next((unit for unit in _UNITS if not duration % pd.Timedelta(f"1{unit}")), "s")
    return duration / pd.Timedelta(f"1{unit}"), unit


def written(duration: pd.Timedelta) -> str:
    """As both pandas and a study read it."""
    count, unit = _whole_units(duration)
    return f"{7 * count:.15g}D" if unit == "W" else f"{count:.15g}{unit}"
