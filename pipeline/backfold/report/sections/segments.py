"""The model against its baseline in each value of the study's segments."""

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.columns import interval_places
from backfold.report.sections import Cell, Table
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Score

_MOST_SEGMENTS, _MOST_DRAWN, _MOST_LISTED = 12, 24, 20
_FINDINGS = {
    "behind": ("Clearly behind", kit.RED, "diamond"),
    "unclear": ("Could be chance", kit.GREY, "circle"),
    "ahead": ("Clearly ahead", kit.BLUE, "circle"),
    "untested": ("Not tested", kit.GREY, "circle-open"),
}


@sections.chart("segments", "Errors", 10, needs="`segments` in the study, and an honest score")
def segment_chart(run: SavedRun) -> Chart | None:
    if (table := run.tables.get("segments")) is None or table["lead"].isna().all():
        return None
    groups = [own for _, own in table.dropna(subset="lead").groupby("segment", sort=False)]
    drawn = [_drawn(own) for own in groups[:_MOST_SEGMENTS]]
    height = kit.rows_height(max(map(len, drawn))) + 40
    reading = (
        f"{_conclusion(table)} To the left of zero, the model did worse than {_rival(run, table)}. "
        "Each bar is a 95% interval, so one in twenty misses by chance. "
        "A red or blue mark allows for the number of values that were tested."
    )
    if any(len(own) > _MOST_DRAWN for own in groups):
        reading += f" Of a segment with many values, the {_MOST_DRAWN} weakest are drawn."
    if len(groups) > _MOST_SEGMENTS:
        reading += f" The first {_MOST_SEGMENTS} segments are drawn."
    panels = [_panel(own, height) for own in drawn]
    return Chart(
        "Lead over the baseline, by segment",
        reading + _stand_in(run, table),
        panels,
        _data(_as_shown(pd.concat(drawn, ignore_index=True))),
    )


@sections.table("segment_values", "Errors", 20)
def segment_table(run: SavedRun) -> Table | None:
    if (table := run.tables.get("segments")) is None:
        return None
    ordered, metric = _weakest_first(_as_shown(table)), ShownMetric(run.facts.metric)
    listed = ordered.head(_MOST_LISTED)
    reading = (
        f"The model and {_rival(run, table)} are scored on the same rows, by {metric.label}: "
        f"{metric.direction}. A value with too few rows, "
        "time steps or cases of a class is not tested, nor is a small one under a slow metric."
    )
    if len(listed) < len(table):
        reading += f" These are {len(listed)} of {len(table):,} values, and the CSV has the others."
    columns = ["Segment", "Value", "Rows", "Model", "Baseline", "Lead", "95% interval", "Finding"]
    leads = [Score(value=one.lead, low=one.low, high=one.high) for one in listed.itertuples()]
    places = interval_places(leads, listed["score"])
    rows = [_row(one, lead, places) for (_, one), lead in zip(listed.iterrows(), leads, strict=True)]
    return Table(
        "Segments, weakest first",
        reading + _stand_in(run, table),
        columns,
        rows,
        range(2, 7),
        data=_data(ordered),
    )


def _as_shown(table: pd.DataFrame) -> pd.DataFrame:
    signs = table["metric"].map({name: ShownMetric(name).values(1) for name in table["metric"].unique()})
    return table.assign(score=table["score"] * signs, baseline=table["baseline"] * signs)


def _data(table: pd.DataFrame) -> pd.DataFrame:
    names = {key: key.capitalize() for key in ("segment", "value", "rows")} | {"score": "Model"}
    table = table.assign(finding=[_FINDINGS[one][0] for one in table["finding"]])
    return kit.data(table, **names, baseline="Baseline", lead="Lead", **kit.INTERVAL, finding="Finding")


def _weakest_first(table: pd.DataFrame) -> pd.DataFrame:
    """By the evidence of a deficit, since the lowest leads are mostly those of the smallest values."""
    with np.errstate(all="ignore"):
        strength = table["lead"] / (table["high"] - table["low"])
    keyed = table.assign(other=table["finding"] != "behind", strength=strength)
    return keyed.sort_values(["other", "strength", "lead"], kind="stable")


def _drawn(own: pd.DataFrame) -> pd.DataFrame:
    return own if len(own) <= _MOST_DRAWN else _weakest_first(own).head(_MOST_DRAWN)


def _panel(own: pd.DataFrame, height: int) -> kit.Spec:
    traces = []
    for finding, (name, colour, symbol) in _FINDINGS.items():
        if len(lines := np.flatnonzero(own["finding"] == finding)):
            some = own.iloc[lines]
            bars = kit.error_bars(some.assign(value=some["lead"]), colour)
            texts = [
                f"{value}, {rows:,} rows" for value, rows in zip(some["value"], some["rows"], strict=True)
            ]
            dots = kit.dots(name, kit.numbers(some["lead"]), lines, colour, symbol=symbol, error_x=bars)
            traces.append(dots | kit.hover("%{hovertext}: %{x:.3g}", texts))
    title = f"Lead in {ShownMetric(own['metric'].iloc[0]).label}"
    x = kit.axis(title, showgrid=True, rangemode="tozero", **kit.ZERO_LINE)
    return kit.panel(
        traces, x, kit.named_axis(list(own["value"]), own["segment"].iloc[0]), height, showlegend=True
    )


def _conclusion(table: pd.DataFrame) -> str:
    behind, ahead = ((table["finding"] == finding).sum() for finding in ("behind", "ahead"))
    if not (tested := int((table["finding"] != "untested").sum())):
        return "No value has enough data to be tested."
    return (
        f"Of {say.counted(tested, 'value')} tested, the model is clearly behind in "
        f"{f'{behind:,}' if behind else 'none'} and clearly ahead in {f'{ahead:,}' if ahead else 'none'}."
    )


def _rival(run: SavedRun, table: pd.DataFrame) -> str:
    baseline = run.facts.naive_baseline
    return baseline.label if baseline and (table["against"] == baseline.key).any() else "a constant forecast"


def _stand_in(run: SavedRun, table: pd.DataFrame) -> str:
    if not len(names := table["segment"][table["metric"] != run.facts.metric].unique()):
        return ""
    return (
        f" The {ShownMetric(run.facts.metric).label} cannot be taken within the values of "
        f"{', '.join(say.clipped(name, 40) for name in names[:_MOST_SEGMENTS])}. There the score is the "
        "correlation of forecasts with outcomes, before any costs, and the baseline is 0."
    )


def _row(one: pd.Series, lead: Score, places: int) -> list[Cell | str]:
    return [
        Cell(say.clipped(one["segment"], 40)),
        Cell(say.clipped(one["value"], 60)),
        f"{one['rows']:,}",
        *(say.number(one[key], places) for key in ("score", "baseline", "lead")),
        say.interval(lead, places),
        _FINDINGS[one["finding"]][0],
    ]
