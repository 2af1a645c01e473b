"""Forecasts against outcomes through time, beside the baseline's."""

import pandas as pd

from backfold.report import sections
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.store.run_folder import SavedRun

_VIEWS = {"whole": "Whole test", "latest": "Latest steps"}


@sections.chart("outcomes", "Time", 8, needs="a regression with an honest score, and a scheme over time")
def outcome_chart(run: SavedRun) -> Chart | None:
    if (table := run.tables.get("forecast_series")) is None:
        return None
    facts, views = run.facts, dict(list(table.groupby("view", sort=False)))
    rival = naive.label if (naive := facts.naive_baseline) else "the best constant forecast"
    reading = "What happened, and what the model forecast for rows that it was not trained on"
    reading += f". The baseline is {rival}. " if "baseline" in table else ". "
    if "latest" in views:
        reading += (
            f"The first chart has the latest {len(views['latest'])} time steps. The second has the whole "
            f"test, in means of about {views['whole']['rows'].median():,.0f} rows, which hide single errors. "
        )
    if facts.data.entities > 1:
        reading += "Each point is a mean over the entities. "
    reading += "A point stands at the time when its forecast was made."
    reading += " These are the forecasts of the first path." * (facts.paths > 1)
    panels = [_panel(views[view], view) for view in reversed(views)]
    names = {"start": "From", "end": "To", "rows": "Rows", "outcome": "Outcome", "forecast": "Forecast"}
    data = kit.data(table.assign(view=table["view"].map(_VIEWS)), view="Chart", **names, baseline="Baseline")
    return Chart("Forecast and outcome through time", reading, panels, data)


def _panel(rows: pd.DataFrame, view: str) -> Spec:
    x = kit.times(kit.middles(rows))
    styles = {
        "outcome": (kit.INK, 1.3, "solid"),
        "forecast": (kit.BLUE, 2, "solid"),
        "baseline": (kit.AMBER, 1.3, "dot"),
    }
    traces = [
        kit.line(
            column.capitalize(), x, rows[column], *style, **kit.hover(f"{column.capitalize()}: %{{y:.4g}}")
        )
        for column, style in styles.items()
        if column in rows
    ]
    time = kit.time_axis(rows["start"])
    time["title"]["text"] += f": {_VIEWS[view].lower()}"
    return kit.panel(traces, time, kit.axis("Outcome"), 290, hovermode="x unified")
