"""Says which of a saved model's predictions are forecasts, and shows the latest."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backfold.report import wording as say

_MOST_ROWS = 20
_WEEK = pd.Timedelta("7D")
_CYCLES, _USUAL_CYCLES = 8, 6


def scored_line(table: pd.DataFrame, by_entity: bool = False) -> str:
    scored = f"{say.counted(len(table), 'row')} scored."
    if "is_forecast" not in table:
        return f"{scored} To mark the forecasts and say what time each is for, run the study again."
    forecasts = table[table["is_forecast"]]
    if forecasts.empty and table["prediction"].tail(1).isna().any():
        return f"{scored} None is a forecast, since the latest have no prediction."
    if forecasts.empty and by_entity:
        return f"{scored} None is a forecast: the backtest is of new entities, not of later times."
    if forecasts.empty:
        return (
            f"{scored} None is a forecast: the model was trained on data up to the last of them. "
            "To forecast, add later rows."
        )
    count = "1 is a forecast" if len(forecasts) == 1 else f"{len(forecasts):,} are forecasts"
    line = f"{scored} {count}{forecast_period(forecasts)} (see `is_forecast` and `label_end`)."
    if len(forecasts) < len(table):
        line += " The others are not, and do not show how good the model is."
    return line


def forecast_period(table: pd.DataFrame) -> str:
    """A clause such as ", for 2024-01-31 to 2024-02-06", or nothing if the times are not known."""
    if "label_end" not in table or (ends := table["label_end"].dropna()).empty:
        return ""
    limits = ends.agg(["min", "max"]).drop_duplicates().astype(str)
    return f", for {' to '.join(limits)}"


def gap_note(table: pd.DataFrame) -> str | None:
    """For a horizon that is a duration. A closed day has no row, so nothing forecasts a horizon later."""
    if "weight" in table or not table["is_forecast"].any():
        return None
    rows = pd.DataFrame({"entity": table.get("entity", ""), "time": table["time"].dt.tz_localize(None)})
    ends = rows.assign(time=table["label_end"].dt.tz_localize(None))
    reach = (ends["time"] - rows["time"])[table["is_forecast"]].unique()
    step, cycle = rows["time"].drop_duplicates().diff().median(), _WEEK
    if spacing := _own_spacing(rows):
        if (reach % spacing).any():
            return None
        cycle = spacing
    elif _own_spacing(rows.assign(time=table["time"])):
        # A clock change has moved the rows to other times of day.
        return None
    elif step >= 4 * _WEEK:
        rows, ends = (one.assign(time=one["time"].dt.to_period("M").astype("int64")) for one in (rows, ends))
        cycle = 12
    elif not step <= _WEEK:
        return None
    usual = _usual_rows(rows, cycle, ends["time"][table["is_forecast"]].max())
    times = usual.difference(pd.MultiIndex.from_frame(ends)).get_level_values("time")
    if isinstance(times, pd.DatetimeIndex) and (zone := table["time"].dt.tz):
        # The hour that a clock change leaves out is no skipped time.
        times = times[times.tz_localize(zone, np.ones(len(times), bool), "NaT").notna()]
    if times.empty:
        return None
    monthly = not isinstance(times, pd.DatetimeIndex)
    skipped = _span(pd.PeriodIndex.from_ordinals(times, freq="M") if monthly else times)
    lacking = f" ({_span(times - reach[0])})" if len(reach) == 1 and not monthly else ""
    return (
        f"The forecasts skip {say.counted(times.nunique(), 'time step')} ({skipped})"
        f"{' for one entity or more' * ('entity' in table)}. Each forecast is made from the row one horizon "
        f"earlier, and the table has none there{lacking}. If those rows exist, or stand for a count of 0, "
        "add them. Otherwise these times need a study with another horizon."
    )


def _own_spacing(rows: pd.DataFrame) -> pd.Timedelta | None:
    """The step of evenly spaced rows, some of which may be missing, unless it divides a week."""
    steps = rows.drop_duplicates().groupby("entity")["time"].diff().dropna()
    step = steps.min()
    return (
        step if len(steps) and _WEEK % step and step == steps.median() and not (steps % step).any() else None
    )


def _usual_rows(rows: pd.DataFrame, cycle: Any, until: Any) -> pd.MultiIndex:
    """The coming times at which each entity has mostly had a row, at that time of the `cycle`."""
    first, last = rows["time"].min(), rows["time"].max()
    recent = rows[rows["time"] > last - _CYCLES * cycle].drop_duplicates()
    counts = recent.assign(time=last + cycle - (last - recent["time"]) % cycle).value_counts()
    usual = counts.index[counts >= np.clip((last - first) // cycle - 1, 2, _USUAL_CYCLES)].to_frame(
        index=False
    )
    cycles = range(max((until - last) // cycle, 0) + 1)
    coming = pd.concat(usual.assign(time=usual["time"] + count * cycle) for count in cycles)
    return pd.MultiIndex.from_frame(coming[coming["time"] <= until])


def _span(times: pd.Index) -> str:
    return " to ".join(dict.fromkeys(map(say.moment, (times.min(), times.max()))))


def latest_lines(table: pd.DataFrame, lag: int) -> list[str]:
    """The weights to trade to, or else the forecasts. `lag` is the steps from a decision to its trade."""
    entity = ["entity"] * ("entity" in table)
    if "weight" in table:
        last = table[table["time"] == table["time"].max()].sort_values(
            "weight", ascending=False, kind="stable"
        )
        when = f"{say.counted(lag, 'time step')} after" if lag else "at"
        title = (
            f"To hold {when} {say.moment(last['time'].iloc[0])}, as shares of the account (below 0 is short):"
        )
        shown = last[entity].assign(weight=last["weight"].map(say.percent))
    elif "is_forecast" in table and len(forecasts := table[table["is_forecast"]]):
        title = "The forecasts, by the time that each is for:"
        shown = forecasts[["label_end", *entity, "prediction"]]
    else:
        return []
    # Forecasts of a level often differ only from their fourth figure on.
    figures = partial(np.format_float_positional, precision=5, fractional=False, trim="-")
    text = shown.to_string(index=False, max_rows=_MOST_ROWS, float_format=figures)
    return ["", title, *map(say.printable, text.splitlines()), ""]
