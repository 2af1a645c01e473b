"""Says which of a saved model's predictions are forecasts, and shows the latest."""

from functools import partial

import numpy as np
import pandas as pd

from backfold.report import wording as say

_MOST_ROWS = 20
_WEEKS, _USUAL_WEEKS = 8, 6


def scored_line(table: pd.DataFrame) -> str:
    scored = f"{say.counted(len(table), 'row')} scored."
    if "is_forecast" not in table:
        return f"{scored} To mark the forecasts and say what time each is for, run the study again."
    forecasts = table[table["is_forecast"]]
    if forecasts.empty and table["prediction"].tail(1).isna().any():
        return f"{scored} None is a forecast, since the latest have no prediction."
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
    last, week = rows["time"].max(), pd.Timedelta("7D")
    ends = rows.assign(time=table["label_end"].dt.tz_localize(None))
    recent = rows[rows["time"] > last - _WEEKS * week].drop_duplicates()
    # Each recent row counts towards its own time of the week, in the week that follows the table.
    coming = recent.assign(time=last + week - (last - recent["time"]) % week).value_counts()
    usual = coming[coming >= _USUAL_WEEKS].index.difference(pd.MultiIndex.from_frame(ends))
    times = usual.get_level_values("time")
    if (times := times[times <= ends["time"][table["is_forecast"]].max()]).empty:
        return None
    when = " to ".join(dict.fromkeys(map(say.moment, (times.min(), times.max()))))
    return (
        f"The forecasts skip {say.counted(times.nunique(), 'time step')} ({when})"
        f"{' for one entity or more' * ('entity' in table)}. Each forecast is made from the row one horizon "
        "earlier, and the table has none there."
    )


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
