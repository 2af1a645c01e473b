"""Adds calendar months to monthly rows, whose day of the month varies."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from backfold.study.spans import Span

if TYPE_CHECKING:
    from backfold.data.timeline import Clock

# Month lengths, weekends and holidays move a monthly row by about this much from its usual day.
_DRIFT = np.timedelta64(6, "D")
# Some rows may lie elsewhere, as a last one that is cut short does.
_SHARE = 0.8
_SAMPLED_ROWS = 20_000
# Rows near the turn of a month may fall on either side of it, so those months are counted from mid-month.
_LEADS = np.timedelta64(0, "D"), np.timedelta64(15, "D")


@dataclass(frozen=True, eq=False)
class MonthlyDates:
    """Each month's date in monthly, quarterly or yearly data, such as its last trading day.

    The entities of a panel may differ by a few days, so a month has a first and a last time.
    """

    clock: "Clock"
    lead: np.timedelta64
    usual: np.timedelta64
    """From the start of a month to its date. Negative for month ends."""
    months: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, time: np.ndarray, clock: "Clock") -> "MonthlyDates | None":
        """From each row's time, sorted. None unless the rows keep to about one day of the month."""
        if not clock.dated or not len(time):
            return None
        sample, fits = time[:: 1 + len(time) // _SAMPLED_ROWS], []
        for lead in _LEADS:
            offset = np.sort(_month_and_offset(clock, sample, lead)[1])
            usual = offset[len(offset) // 2]
            fits.append((lead, usual, np.abs(offset - usual) / _DRIFT))
        lead, usual, spread = min(fits, key=lambda fit: fit[2].mean())
        if (spread <= 1).mean() < _SHARE:
            return None
        steps = pd.unique(time)
        month, offset = _month_and_offset(clock, steps, lead)
        drift = np.abs(offset - usual)
        regular = drift <= _DRIFT
        if len(np.unique(month[regular])) < 2:
            return None
        # A long holiday moves a month's date further. In the table's first and last months it is cut short.
        for moved in np.setdiff1d(month, np.r_[month[regular], month[0], month[-1]]):
            rows = np.flatnonzero(month == moved)
            regular[rows[drift[rows].argmin()]] = True
        months, begins, counts = np.unique(month[regular], return_index=True, return_counts=True)
        return cls(clock, lead, usual, months, steps[regular][begins], steps[regular][begins + counts - 1])

    def month(self, ticks: np.ndarray) -> np.ndarray:
        return _month_and_offset(self.clock, ticks, self.lead)[0]

    def holds(self, ticks: np.ndarray) -> np.ndarray:
        """Which ticks lie on or near their month's date."""
        month, offset = _month_and_offset(self.clock, ticks, self.lead)
        first, last = self._bounds(month)
        return (np.abs(offset - self.usual) <= _DRIFT) | ((first <= ticks) & (ticks <= last))

    def add(self, ticks: np.ndarray, span: Span, times: int = 1, *, last: bool) -> np.ndarray:
        """Takes a month's date to the first or `last` time of another's, and other ticks by the calendar."""
        by_calendar = self.clock.add(ticks, span, times)
        reached = self._bounds(self.month(ticks) + int(span.amount) * times)[last]
        return np.where(self.holds(ticks), reached, by_calendar)

    def move_boundary(self, tick: Any, span: Span, times: int) -> Any:
        """Moves the edge of a half-open window past exactly as many months' dates as the span has months."""
        if not times:
            return tick
        by_calendar = self.clock.add(np.array([tick]), span, times)[0]
        begins, ends = self._bounds(self._next_month(tick) + int(span.amount) * times + np.array([-1, 0]))
        return min(max(by_calendar, ends[0] + 1), begins[1])

    def lacks_rows_from(self, tick: Any) -> bool:
        """Whether a window that opens at `tick` would hold a date from before the data."""
        return bool(self._next_month(tick) <= self.months[0] - np.diff(self.months).min())

    def _next_month(self, tick: Any) -> Any:
        """The first month whose date has not passed at `tick`."""
        near = self.month(np.array([tick])) + np.array([-1, 0, 1, 2])
        return near[self._bounds(near)[1].searchsorted(tick)]

    def _bounds(self, months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each month's first and last time. A month with no rows has the usual day."""
        at = np.minimum(self.months.searchsorted(months), len(self.months) - 1)
        known, usual = self.months[at] == months, self.clock.ticks(months + self.usual)
        return np.where(known, self.first[at], usual), np.where(known, self.last[at], usual)


def _month_and_offset(
    clock: "Clock", ticks: np.ndarray, lead: np.timedelta64
) -> tuple[np.ndarray, np.ndarray]:
    wall = clock.wall(ticks).to_numpy()
    month = (wall + lead).astype("datetime64[M]")
    return month, wall - month
