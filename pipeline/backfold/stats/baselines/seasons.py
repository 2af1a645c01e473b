"""Seasons by the clock: which time steps are a whole number of seasons apart."""

import numpy as np
import pandas as pd

from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.study.spans import Span

_DAY = 86_400
# By the longest usual gap between steps, in days. 52 weeks keep the day of the week.
_SEASONS = ((0.8, ("1D", "1W")), (4, ("1W", "52W")), (25, ("52W",)), (200, ("1Y",)))


def usual_seasons(timeline: Timeline) -> list[Span]:
    """A day, a week or a year, shortest first. Times that are mere numbers have none."""
    if not timeline.clock.dated:
        return []
    gap = _gap_in_days(timeline)
    return [Span.parse(name) for name in next((names for most, names in _SEASONS if gap < most), ())]


def has_steps_within_days(timeline: Timeline) -> bool:
    return timeline.clock.dated and _gap_in_days(timeline) < _SEASONS[0][0]


def phases(timeline: Timeline, season: Span) -> np.ndarray:
    """For each time step, a code that steps a whole number of seasons apart have in common."""
    if not season.is_duration:
        return np.arange(len(timeline.steps)) % int(season.amount)
    if not timeline.clock.dated:
        raise InputError(
            f"baselines: the season {season} is a duration, but the time column holds plain numbers. "
            "Give it in time steps, such as {seasonal: 7}."
        )
    wall, gap = timeline.clock.wall(timeline.steps), _gap_in_days(timeline)
    # Daily rows may be stamped at any hour, and monthly ones on any day.
    wall = wall if has_steps_within_days(timeline) else wall.normalize()
    if season.unit == "months":
        place = (12 * wall.year + wall.month) % int(season.amount)
        if gap < _SEASONS[2][0]:
            place = pd.to_timedelta(31 * place + wall.day, "D") + (wall - wall.normalize())
    else:
        place = (wall - wall[0]) % pd.Timedelta(season.amount * (_DAY if season.unit == "days" else 1), "s")
    return pd.factorize(place)[0]


def _gap_in_days(timeline: Timeline) -> float:
    gaps = np.diff(timeline.steps[:10_000])
    return 365.25 * timeline.clock.years(np.median(gaps)) if len(gaps) else np.inf
