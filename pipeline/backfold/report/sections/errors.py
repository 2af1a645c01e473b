"""Forecasts against outcomes; for classes, precision, recall, reliability and thresholds."""

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.columns import shared_places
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
    spread = {"outcome_10": "10% of outcomes are below", "outcome_90": "10% are above"}
    data = kit.data(bins, forecast="Mean forecast", outcome="Mean outcome", **spread, rows="Rows")
    panel = kit.panel(traces, kit.axis("Forecast"), kit.axis("Outcome"))
    return Chart("Outcomes by size of forecast", reading, [panel], data)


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
        "Each point is one threshold. A lower one catches more cases, further right, and usually raises more "
        "false alerts, further down. A dashed line is the precision of random alerts."
    )
    if chosen is not None:
        reading += " The recommended threshold is scored on other rows, so it can lie off the curve."
    if len(shares) > len(_COLOURS):
        reading += " The commonest classes are drawn."
    panel = kit.panel(traces, kit.axis("Recall", **_SHARES), kit.axis("Precision", **_SHARES))
    data = kit.data(
        table, **{"class": "Class"}, threshold="Threshold", recall="Recall", precision="Precision"
    )
    return Chart("Precision against recall", reading, [panel], data)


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
    data = kit.data(bins, forecast="Mean probability", outcome="How often it happened", rows="Rows")
    return Chart("Reliability of the probabilities", reading, [kit.panel(traces, x, y)], data)


@sections.table("thresholds", "Errors", 60)
def threshold_table(run: SavedRun) -> Table | None:
    if (listed := run.tables.get("thresholds")) is None:
        return None
    score = "probability" if "reliability" in run.tables else "decision score"
    name = say.clipped((run.facts.data.classes or [])[1], 24)
    reading = f"A row raises an alert if its {score} of class {name} is the threshold or more. "
    listed = listed.assign(recommended=False)
    if (chosen := run.tables.get("recommended_threshold")) is None:
        reading += (
            "None is recommended, since no other rows could choose one for the rows that would score it."
        )
    else:
        best, forward = chosen.iloc[0], say.is_forward(run.facts.scheme)
        blind = run.tables["block_thresholds"]["threshold"]
        listed = pd.concat([chosen.assign(recommended=True), listed])
        reading += (
            "The recommended one has the best F1 score, which balances precision and recall and ignores "
            f"your costs. Its figures are from {best['rows']:,} rows, each judged by a threshold that was "
            f"chosen in the same way from {'earlier' if forward else 'other'} rows alone. Those thresholds "
            f"ran from {blind.min():g} to {blind.max():g}, so its figures need not lie among the others."
        )
    reading += " If you pick another for its figures here, expect a little less of it."
    places, headings = max(3, shared_places(listed["threshold"])), _headings(listed, "Alerts")
    rows = [
        [say.number(one.threshold, places) + " (recommended)" * one.recommended, *cells]
        for one, cells in zip(listed.itertuples(), _alerts(listed), strict=True)
    ]
    data = kit.data(listed, threshold="Threshold", **headings, recommended="Recommended")
    return Table("Thresholds", reading, ["Threshold", *headings.values()], rows, range(1, 4), data=data)


@sections.table("classes", "Errors", 70)
def class_table(run: SavedRun) -> Table | None:
    if (table := run.tables.get("classes")) is None:
        return None
    listed = table.nlargest(_MOST_CLASSES, "rows").sort_index()
    rows: list[list[Cell | str]] = [
        [Cell(say.clipped(name, 40)), f"{count:,}", *cells]
        for name, count, cells in zip(listed["class"], listed["rows"], _alerts(listed), strict=True)
    ]
    reading = (
        "The model's own predicted classes, on the rows of the honest score"
        f"{', on its first path' * (run.facts.paths > 1)}. Each prediction counts as an alert."
    ) + (f" The {len(listed)} commonest of {len(table):,} are listed." if len(listed) < len(table) else "")
    data = kit.data(table, **{"class": "Class"}, rows="Rows", **_headings(table, "Predicted"))
    return Table("Classes", reading, list(data), rows, range(1, 5), data=data)


def _sizes(bins: pd.DataFrame) -> list[str]:
    return [say.counted(rows, "row") for rows in bins["rows"]]


def _headings(table: pd.DataFrame, counted: str) -> dict[str, str]:
    rate = f"{counted} per {table['period'].iloc[0]}"
    return {"precision": "Precision", "recall": "Recall", "alerts_per_period": rate}


def _alerts(table: pd.DataFrame) -> list[list[str]]:
    places = shared_places(table["alerts_per_period"])
    return [
        [say.percent(one.precision), say.percent(one.recall), say.number(one.alerts_per_period, places)]
        for one in table.itertuples()
    ]
