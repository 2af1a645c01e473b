"""Forecasts against outcomes; for classes, precision, recall, reliability and thresholds."""

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.sections import Cell, Table
from backfold.store.run_folder import SavedRun

_COLOURS, _MOST_CLASSES = (kit.BLUE, kit.AMBER, kit.GREEN, kit.RED), 20
_SHARES = {"tickformat": ".0%", "range": [-0.02, 1.02]}


@sections.chart("forecasts", "Errors", 30, needs="a regression with an honest score")
def forecast_chart(run: SavedRun) -> Chart | None:
    if (bins := run.tables.get("forecast_bins")) is None:
        return None
    x = kit.numbers(bins["forecast"])
    traces = [
        kit.line("", x, bins["outcome_10"], kit.BAND, 0, showlegend=False, hoverinfo="skip"),
        kit.line("80% of outcomes", x, bins["outcome_90"], kit.BAND, 0, hoverinfo="skip")
        | {"fill": "tonexty", "fillcolor": kit.BAND},
        kit.line("Outcome equals forecast", x, x, kit.GREY, 1, "dash", hoverinfo="skip"),
        kit.dots("Mean outcome", x, bins["outcome"], kit.BLUE)
        | kit.hover("Forecast %{x:.3g}, outcome %{y:.3g}: %{hovertext}", _sizes(bins)),
    ]
    reading = (
        "The test rows are grouped by the size of their forecast. Where the dots lie above the dashed line, "
        "the model forecast too little, and below it too much. The band shows how far single outcomes stray. "
        "A model that only ranks needs its dots to rise, and need not follow the line."
    )
    return Chart(
        "Forecasts against outcomes", reading, [kit.panel(traces, kit.axis("Forecast"), kit.axis("Outcome"))]
    )


@sections.chart("precision_recall", "Errors", 40, needs="a classifier with scores, and an honest score")
def precision_recall_chart(run: SavedRun) -> Chart | None:
    if (table := run.tables.get("precision_recall")) is None:
        return None
    shares, traces = run.tables["classes"].set_index("class")["share"].to_dict(), []
    for (name, curve), colour in zip(table.groupby("class", sort=False), _COLOURS, strict=False):
        texts = [f"threshold {threshold:.3g}" for threshold in curve["threshold"]]
        line = kit.line(kit.label(f"Class {name}"), kit.numbers(curve["recall"]), curve["precision"], colour)
        traces += [
            line
            | {"mode": "lines+markers", "marker": {"size": 3}}
            | kit.hover("Recall %{x:.1%}, precision %{y:.1%}: %{hovertext}", texts),
            kit.line(
                "Chance", [0, 1], [shares[name]] * 2, colour, 1, "dash", showlegend=False, hoverinfo="skip"
            ),
        ]
    if (chosen := run.tables.get("recommended_threshold")) is not None:
        dot = kit.dots(
            "Recommended", kit.numbers(chosen["recall"]), chosen["precision"], kit.RED, 10, "diamond"
        )
        traces.append(dot | kit.hover("Recall %{x:.1%}, precision %{y:.1%}"))
    reading = (
        "Recall is the share of a class's cases that are caught, and precision is the share of alerts that "
        "are right. A lower threshold catches more. A dashed line is the precision of random alerts."
    )
    if len(shares) > len(_COLOURS):
        reading += " The commonest classes are drawn."
    panel = kit.panel(traces, kit.axis("Recall", **_SHARES), kit.axis("Precision", **_SHARES))
    return Chart("Precision against recall", reading, [panel])


@sections.chart("reliability", "Errors", 50, needs="a classifier with probabilities, and an honest score")
def reliability_chart(run: SavedRun) -> Chart | None:
    if (bins := run.tables.get("reliability")) is None:
        return None
    classes = run.facts.data.classes or []
    subject = f"class {say.clipped(classes[1], 24)}" if len(classes) == 2 else "the likeliest class"
    dots = kit.dots("Test rows", kit.numbers(bins["forecast"]), bins["outcome"], kit.BLUE)
    dots["marker"]["size"] = kit.numbers(4 + 10 * np.sqrt(bins["rows"] / bins["rows"].max()))
    traces = [
        kit.line("Right on average", [0, 1], [0, 1], kit.GREY, 1, "dash", hoverinfo="skip"),
        dots | kit.hover("Said %{x:.1%}, happened %{y:.1%}: %{hovertext}", _sizes(bins)),
    ]
    reading = (
        f"The test rows are grouped by the probability that the model gave to {subject}. On the dashed line, "
        "the probabilities can be taken at face value. Below it they are too high. A small dot has few rows, "
        "and may stray by chance."
    )
    x, y = kit.axis(f"Probability of {subject}", **_SHARES), kit.axis("How often it happened", **_SHARES)
    return Chart("Reliability of the probabilities", reading, [kit.panel(traces, x, y)])


@sections.table("thresholds", "Errors", 60)
def threshold_table(run: SavedRun) -> Table | None:
    if (listed := run.tables.get("thresholds")) is None:
        return None
    score = "probability" if "reliability" in run.tables else "decision score"
    name = say.clipped((run.facts.data.classes or [])[1], 24)
    reading = f"A row raises an alert if its {score} of class {name} is the threshold or more. "
    rows = [[f"{one['threshold']:g}", *_alerts(one)] for _, one in listed.iterrows()]
    if (chosen := run.tables.get("recommended_threshold")) is None:
        reading += (
            "None is recommended, since no other rows could choose one for the rows that would score it."
        )
    else:
        best, forward = chosen.iloc[0], say.is_forward(run.facts.scheme)
        blind = run.tables["block_thresholds"]["threshold"]
        rows.insert(0, [f"{best['threshold']:g} (recommended)", *_alerts(best)])
        reading += (
            "The recommended one has the best F1 score, which balances precision and recall and ignores "
            f"your costs. Its figures are from {best['rows']:,} rows, each judged by a threshold that was "
            f"chosen in the same way from {'earlier' if forward else 'other'} rows alone. Those thresholds "
            f"ran from {blind.min():g} to {blind.max():g}, so its figures need not lie among the others."
        )
    reading += " If you pick another for its figures here, expect a little less of it."
    return Table("Thresholds", reading, ["Threshold", *_columns(listed, "Alerts")], rows, range(1, 4))


@sections.table("classes", "Errors", 70)
def class_table(run: SavedRun) -> Table | None:
    if (table := run.tables.get("classes")) is None:
        return None
    listed = table.nlargest(_MOST_CLASSES, "rows").sort_index()
    rows: list[list[Cell | str]] = [
        [Cell(say.clipped(one["class"], 40)), f"{one['rows']:,}", *_alerts(one)]
        for _, one in listed.iterrows()
    ]
    reading = (
        "These are the model's own predicted classes. Precision is how often a prediction is right, "
        "and recall is how many of the class's rows it finds."
    ) + (f" The {len(listed)} commonest of {len(table):,} are listed." if len(listed) < len(table) else "")
    return Table("Classes", reading, ["Class", "Rows", *_columns(table, "Predicted")], rows, range(1, 5))


def _sizes(bins: pd.DataFrame) -> list[str]:
    return [say.counted(rows, "row") for rows in bins["rows"]]


def _columns(table: pd.DataFrame, counted: str) -> list[str]:
    return ["Precision", "Recall", f"{counted} per {table['period'].iloc[0]}"]


def _alerts(one: pd.Series) -> list[str]:
    return [say.percent(one["precision"]), say.percent(one["recall"]), say.number(one["alerts_per_period"])]
