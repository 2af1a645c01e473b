"""Says which of a saved model's predictions are forecasts."""

import pandas as pd


def scored_line(table: pd.DataFrame) -> str:
    scored = f"{len(table):,} row{'s' * (len(table) != 1)} scored."
    if "is_forecast" not in table:
        return f"{scored} To mark the forecasts and say what time each is for, run the study again."
    forecasts = table[table["is_forecast"]]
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
