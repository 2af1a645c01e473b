"""Numbers and names as people read them."""

import json
import math
import re
from typing import Any

import pandas as pd

from backfold.splits.schemes import SCHEMES
from backfold.store.summary import FitMethod, Score
from backfold.study.training_axes import FEATURES

MISSING = "n/a"
VERDICT_WORDS = {"no_evidence": "found no evidence of skill", "leak_suspected": "found signs of a leak"}
_SPAN_UNITS = {"min": "minute", "h": "hour", "D": "day", "W": "week", "mo": "month", "Y": "year"}
# Control characters could drive a terminal, and direction marks could reorder the text around a name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def known(*values: Any) -> bool:
    return all(not pd.isna(value) and math.isfinite(value) for value in values)


def number(value: Any, places: int | None = None) -> str:
    """To `places` decimals, or else to three significant figures."""
    if not known(value):
        return MISSING
    if places is None or places > 6:
        if abs(value) < 1e-30:
            return "0"
        places = max(0, 2 - math.floor(math.log10(abs(value))))
    if places > 6 or abs(value) >= 1e9:
        return f"{value:.2e}"
    return f"{value:z,.{places}f}"


def signed(value: float, places: int | None) -> str:
    """Like `number`, but with enough figures to show on which side of 0 the value lies."""
    return number(value, None if places is None or 0 < abs(value) < 10.0**-places else places)


def distinct_numbers(first: float, second: float) -> tuple[str, str]:
    """To three significant figures, or to as many more as tell them apart, up to six."""
    if not known(first, second) or not (first or second):
        return number(first), number(second)
    least = max(0, 2 - math.floor(math.log10(max(abs(first), abs(second)))))
    pairs = [(number(first, places), number(second, places)) for places in range(least, least + 4)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def places_for(score: Score) -> int | None:
    """The decimals that show two figures of the interval's width: more would be noise."""
    low, high = score.low, score.high
    if low is None or high is None or high - low < 1e-6 * abs(high) or high == low:
        return None
    half = (high - low) / 2
    return max(2 if half < 5 else 0, 1 - math.floor(math.log10(half)))


def score_places(score: Score, baseline: float | None) -> int | None:
    """The decimals of a run's score wherever it stands; up to three more tell it from its baseline."""
    if (least := places_for(score)) is None or score.value is None:
        return least
    least = max(least, int(abs(score.value) < 100))
    apart = (one for one in range(least, least + 4) if number(score.value, one) != number(baseline, one))
    return next(apart, least)


def baseline_number(value: float, places: int | None) -> str:
    # With no decimals, a small baseline beside a wide interval would read as exactly 0.
    return f"{value:zg}" if value in (0, 0.5) else number(value, places or None)


def interval(score: Score, places: int | None) -> str:
    low, high = score.low, score.high
    return f"{number(low, places)} to {number(high, places)}" if known(low, high) else ""


def with_interval(score: Score) -> str:
    places = places_for(score)
    return f"{number(score.value, places)} ({interval(score, places) or 'no interval'})"


def percent(value: Any, places: int = 1) -> str:
    if not known(value):
        return MISSING
    return f"{value:z,.{places}%}" if abs(value) < 1e7 else f"{100 * value:.2e}%"


def chance(value: Any) -> str:
    """A probability, never rounded to a certainty."""
    if known(value) and not 0.01 <= value <= 0.99:
        return "under 1%" if value < 0.01 else "over 99%"
    return percent(value, 0)


def p_text(value: Any) -> str:
    if not known(value):
        return "no p-value"
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def span(given: Any) -> str:
    """A span of the study."""
    if isinstance(given, int):
        return counted(given, "time step")
    if (short := re.fullmatch(r"(\d+) ?(\w+)", str(given))) and short[2] in _SPAN_UNITS:
        return counted(int(short[1]), _SPAN_UNITS[short[2]])
    return f"{given} of the timeline" if str(given).endswith("%") else str(given)


def time_gap(gap: pd.Timedelta) -> str:
    """In the largest unit that it fills. Months differ in length, so they may be three days off."""
    days = gap / pd.Timedelta(days=1)
    if (months := round(days / 30.44)) and abs(days - 30.44 * months) < 3 and days != 28:
        return counted(months, "month") if months % 12 else counted(months // 12, "year")
    for unit in ("day", "hour", "minute"):
        count, rest = divmod(gap, pd.Timedelta(1, unit))
        if not rest:
            return counted(count, unit)
    return f"{gap.total_seconds():g} s"


def moment(time: Any) -> str:
    """A time or its text, without its zone, or seconds and hours of 0."""
    if isinstance(time, float):
        return f"{time:.12g}"
    return re.sub(r"(?<=\d:\d\d)[+-]\d\d:\d\d$", "", str(time)).removesuffix(":00").removesuffix(" 00:00")


def period(start: Any, end: Any) -> str:
    return f"{moment(start)} to {moment(end)}"


def extent(start: str, end: str) -> str:
    """The times of a table. Plain numbers are called times, or they would pass for the target's range."""
    return f"from {'time ' * bool(re.fullmatch(r'-?[0-9.]+(e[+-]?[0-9]+)?', start))}{period(start, end)}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: Any) -> str:
    return _UNPRINTABLE.sub(" ", str(text))


def clipped(text: Any, most: int) -> str:
    """Cut in the middle, since long names often differ only at their end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def quoted(name: Any) -> str:
    return f"“{clipped(name, 60)}”"


def scheme_title(scheme: str) -> str:
    return SCHEMES[scheme].title if scheme in SCHEMES else scheme.replace("_", " ")


def is_forward(scheme: str) -> bool:
    return scheme not in SCHEMES or SCHEMES[scheme].forward


def is_by_entity(scheme: str) -> bool:
    return scheme == "by_entity"


def setting(value: Any) -> str:
    """One value of a grid."""
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def settings(params: str) -> str:
    """A grid point, without the names of pipeline steps where they tell nothing apart."""
    point = json.loads(params)
    if FEATURES in point:
        # Last, so that clipping a long list hides no other setting.
        names = point.pop(FEATURES)
        point[FEATURES] = " + ".join(map(str, names)) if isinstance(names, list) else names
    short = [key.rpartition("__")[2] for key in point]
    names = short if len(set(short)) == len(short) else list(point)
    return ", ".join(f"{name}={setting(value)}" for name, value in zip(names, point.values(), strict=True))


def fit_method(fitted: FitMethod) -> str:
    how = {"plain": "clone-and-fit", "precomputed": "not fitted"}.get(fitted.way, f"{fitted.way} fast path")
    return f"{fitted.model}, {counted(fitted.candidates, 'candidate')}: {how} ({fitted.reason})"


def candidate_name(model: str, params: str) -> str:
    return f"{model} ({point})" if (point := settings(params)) else model
