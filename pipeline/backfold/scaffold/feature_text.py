"""Writes a first study's features and naive forecasts, from each series' own past."""

import math
from collections.abc import Sequence

import pandas as pd

from backfold.scaffold.frequency import DAY, written
from backfold.scaffold.prepare_text import AS_CATEGORY, PrepareText, Series
from backfold.study.spans import Span

_RECENT_LAGS = (1, 2, 3)
_MOST_SHARES = 10
_SEASONS_AVERAGED = 4


def return_features(series: Series, prices: Sequence[str], known: Sequence[str]) -> PrepareText:
    """Past returns and their volatility, for the source and for other prices."""
    text, windows = _opening(series, drops_empty=True), series.profile.frequency.windows
    text.window, volatility = windows[-1] + 1, min(windows, key=lambda steps: abs(steps - 20))
    text.body += [
        "",
        f"for price in {_listed(prices)}:",
        f"    for steps in {[1, *windows]}:",
        '        frame[f"{price}_return_{steps}"] = frame[price].groupby(series).pct_change(steps)',
        '    returns = frame[f"{price}_return_1"].groupby(series)',
        f'    frame[f"{{price}}_volatility"] = returns.rolling({volatility}).std().droplevel(0)',
    ]
    kinds = [*(f"return_{steps}" for steps in (1, *windows)), "volatility"]
    text.features += [f"{price}_{kind}" for price in prices for kind in kinds]
    if known and series.horizon.is_duration:
        _add_times(text, series)
    _add_known(text, series, known)
    return text


def forecast_features(
    series: Series, known: Sequence[str], levels: Sequence[str], is_value: bool, trends: bool
) -> PrepareText:
    """Recent values and their means, the values of earlier seasons, and the calendar.

    `is_value` says that the label is the later value, for which there are further baselines.
    `trends` says that the source trends, and `levels` are the other columns that do.
    """
    text, name, frequency = _opening(series, bool(series.stacked)), series.source, series.profile.frequency
    values = series.profile.longest_series((series.stacked or [name])[0])
    changes = values.astype(float).diff() if not series.classes and values.nunique() > 2 else None
    text.relative = trends or (changes is not None and changes.var() < 0.1 * values.var())
    text.start, text.categories = f"{name}_latest" if trends else None, len(series.classes) > 2
    _add_times(text, series)
    text.body += ["", "# The latest value, those of the rows before it, and means that end with it."]
    text.body.append('latest = rows["value"].groupby(series).ffill()')
    text.add(f"{name}_latest", "latest" + AS_CATEGORY * text.categories)
    for steps in _RECENT_LAGS:
        text.add_past(f"{name}_lag_{steps}", f"latest.groupby(series).shift({steps})")
    for steps in frequency.windows:
        by_clock = frequency.regular and not frequency.months
        window = written(frequency.duration(Span(steps)).round("ms")) if by_clock else steps
        if not text.categories:
            text.add_past(f"{name}_mean_{window}", f"trailing_mean(rows, {window!r})")
        elif steps == frequency.windows[:2][-1]:
            # The mean of the classes' numbers would mean nothing.
            for code, one in enumerate(series.classes[:_MOST_SHARES]):
                share = f"trailing_mean(rows.assign(value=(latest == {code}) * 1.0), {window!r})"
                text.add(f"{name}_share_{one}_{window}", share)
    text.body += ["", "# Columns that trend, as their change over the last rows."] * bool(levels)
    for level in levels:
        steps = frequency.windows[-1]
        text.add(f"{level}_change_{steps}", f"frame[{level!r}].groupby(series).diff({steps})")
        text.replaced.append(level)
    _add_seasons(text, series)
    _add_calendar(text, series)
    _add_known(text, series, known)
    if is_value and changes is not None:
        if abs(changes.mean()) > 2 * changes.sem():
            _add_drift(text, series, "drift", "expanding()")
        if trends:
            _add_drift(text, series, "recent_drift", f"rolling({frequency.windows[0]}, min_periods=1)")
        if frequency.seasons:
            _add_seasonal_change(text, series)
    if known and not series.profile.frame[name].hasnans:
        text.body.append("# Rows for coming times only bring what is known. No forecast is made from them.")
        text.body.append(f"frame = frame.dropna(subset={name!r})")
    return text


def _opening(series: Series, drops_empty: bool) -> PrepareText:
    text, profile, source = PrepareText(), series.profile, series.source
    if series.drops_repeats:
        text.body.append(f"frame = frame.drop_duplicates({[*profile.time, *profile.entity]!r})")
    if series.stacked:
        text.body += [
            f"columns = {_listed(series.stacked)}",
            f"frame = frame.melt({profile.time!r}, columns, {series.entity[0]!r}, {source!r})",
        ]
    if drops_empty:
        text.body.append("# A row with no value, such as a holiday's, is no time step.")
        text.body.append(f"frame = frame.dropna(subset={source!r})")
    if series.classes:
        codes = {name: code for code, name in enumerate(series.classes)}
        text.body.append(f'frame[{source!r}] = frame[{source!r}].astype("str").map({codes!r})')
    groups = f"frame.groupby({list(series.entity)!r}).ngroup()"
    text.body.append(f"series = {groups if series.entity else 'pd.Series(0, frame.index)'}")
    return text


def _add_times(text: PrepareText, series: Series) -> None:
    """Defines `time`, `rows` and, for dates, `due`."""
    profile, frequency = series.profile, series.profile.frequency
    time = f"frame[{profile.time[0]!r}]"
    if len(profile.time) > 1:
        text.imports += ["", "from backfold.io.times import join_times"]
        text.imports += ["from backfold.study.reading import ReadOptions"]
        options = {key: value for key, value in profile.read.items() if "time" in key or "date" in key}
        time = f"join_times({time}, frame[{profile.time[1]!r}], ReadOptions.checked({options!r}))"
    if frequency.gap is not None and frequency.gap >= DAY and profile.times.dt.tz:
        time += ".dt.tz_localize(None)"
    value = f"frame[{series.source!r}].astype(float)"
    text.body += [
        f"time = {time}",
        f'rows = pd.DataFrame({{"time": time, "series": series, "value": {value}}})',
    ]
    horizon, count = series.horizon, int(series.horizon.amount)
    if not (frequency.regular or horizon.is_duration):
        return
    if horizon.unit == "months" or (horizon.unit == "steps" and frequency.months):
        ahead = f"pd.DateOffset(months={count * (1 if horizon.is_duration else frequency.months)})"
    elif horizon.unit == "steps" and frequency.weekmask:
        text.imports.insert(0, "import numpy as np")
        text.body.append('days = time.to_numpy("datetime64[D]")')
        ahead = f'(np.busday_offset(days, {count}, "backward", {frequency.weekmask!r}) - days)'
    else:
        ahead = f"pd.Timedelta({written(frequency.duration(horizon))!r})"
    text.body.append(f"due = time + {ahead}  # the time that is forecast")


def _add_seasons(text: PrepareText, series: Series) -> None:
    frequency = series.profile.frequency
    if not frequency.seasons or frequency.gap is None:
        return
    slack = _slack(series)
    text.body += ["", "# The value a whole number of seasons before the time that is forecast."]
    for season in frequency.seasons:
        first = int(frequency.duration(series.horizon) / season + 0.01) + 1
        for count in range(first, first + (4 if season == 7 * DAY and frequency.gap >= DAY else 2)):
            if count == first or frequency.steps(count * season) * 4 <= frequency.length:
                back = written(count * season)
                text.body.append(f"then = (due - pd.Timedelta({back!r}){slack}).clip(upper=time)")
                text.add_past(
                    f"{series.source}_{back}_before", 'value_at(rows.assign(value=latest), then, "backward")'
                )


def _add_drift(text: PrepareText, series: Series, name: str, window: str) -> None:
    horizon, frequency = series.horizon, series.profile.frequency
    steps = frequency.steps(frequency.duration(horizon)) if horizon.is_duration else int(horizon.amount)
    change = f"change = measured.groupby(series).diff().groupby(series).{window}.mean().droplevel(0)"
    text.add_baseline(name, series, [change], f"measured + {steps} * change.fillna(0)")


def _add_seasonal_change(text: PrepareText, series: Series) -> None:
    """The last value misses the season and the last season misses the level, so both are easy to beat."""
    frequency = series.profile.frequency
    season = frequency.seasons[0]
    first = max(math.ceil(frequency.duration(series.horizon) / season - 0.01), 1)
    backs = [written(count * season) for count in range(first, first + _SEASONS_AVERAGED)]
    lines = [
        "changes = []",
        f"for back in pd.to_timedelta({backs!r}):",
        f"    ends = [(end - back{_slack(series)}).clip(upper=time) for end in (time, due)]",
        '    first, last = (value_at(rows.assign(value=measured), end, "backward") for end in ends)',
        "    changes.append(last - first)",
        "usual = pd.concat(changes, axis=1).mean(axis=1).fillna(0)",
    ]
    text.add_baseline("seasonal_change", series, lines, "measured + usual")
    text.add(f"{series.source}_usual_change", "usual")


def _slack(series: Series) -> str:
    """Months differ in length, and a clock may run a little late."""
    frequency = series.profile.frequency
    return "" if frequency.exact and not frequency.months else _margin(series, "+")


def _margin(series: Series, sign: str) -> str:
    frequency = series.profile.frequency
    assert frequency.gap is not None
    return f" {sign} pd.Timedelta({written(10 * DAY if frequency.months else frequency.gap / 4)!r})"


def _add_calendar(text: PrepareText, series: Series) -> None:
    times, frequency = series.profile.times, series.profile.frequency
    if frequency.gap is None:
        return
    # A part of the date teaches nothing until it has come round again.
    cycles = {"hour": DAY, "day_of_week": 7 * DAY, "month": 365 * DAY}
    parts = [
        part
        for part, cycle in cycles.items()
        if frequency.gap < cycle / 2
        and times.iloc[-1] - times.iloc[0] >= 1.9 * cycle
        and getattr(times.dt, part).nunique() > 2
    ]
    moment = "due" if frequency.regular or series.horizon.is_duration else "time"
    text.body += ["", "# The calendar, as categories."] * bool(parts)
    for part in parts:
        text.add(f"{moment}_{part}", f'{moment}.dt.{part}.astype("category")')


def _add_known(text: PrepareText, series: Series, known: Sequence[str]) -> None:
    horizon = series.horizon
    text.body += [
        "",
        "# Known in advance, so read from the row that is forecast. The study clears them.",
    ] * bool(known)
    for name in known:
        ahead = f"frame[{name!r}].groupby(series).shift({-int(horizon.amount)})"
        if horizon.is_duration:
            due = "due" + (_margin(series, "-") if series.profile.frequency.months else "")
            ahead = f'value_at(rows.assign(value=frame[{name!r}]), {due}, "forward")'
        is_flag = pd.api.types.is_bool_dtype(series.profile.frame[name])
        text.add(f"{name}_ahead", ahead + ".astype(float)" * is_flag)
        text.cleared.append(f"{name}_ahead")


def _listed(items: Sequence[str]) -> str:
    """A list as code inside `build`."""
    line = repr(list(items))
    return line if len(line) <= 80 else "[\n" + "".join(f"        {item!r},\n" for item in items) + "    ]"
