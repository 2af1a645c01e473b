"""The candidates' scores against each parameter that varies."""

import json
from typing import Any

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.report.sections.selection import in_order
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun

_MOST_PANELS, _MOST_DOTS, _MOST_TICKS, _MOST_NAMES, _LEVEL_CHARACTERS = 8, 400, 8, 24, 36


@sections.chart("parameters", "Selection", 20, needs="several candidates")
def parameter_chart(run: SavedRun) -> Chart | None:
    table, race = in_order(run), run.facts.race
    left, metric = table["round"].notna(), ShownMetric(run.facts.metric)
    if race and race.left:
        table["mean"] = table["round"].fillna(race.rounds).astype(int)
    else:
        table["mean"] = metric.values(table["mean"])
    scored = table[(table["rank"].notna() | left) & np.isfinite(table["mean"])]
    scored = scored.assign(rank=np.arange(len(scored)), tied=scored["tied"] & scored["round"].isna())
    varied: list[tuple[str, pd.DataFrame]] = []
    if scored["model"].nunique() > 1:
        varied.append(("Model", scored.assign(setting=scored["model"])))
    for model, rows in scored.groupby("model", sort=False):
        points = [json.loads(params) for params in rows["params"]]
        for key in dict.fromkeys(key for point in points for key in point):
            values = [point[key] for point in points if key in point]
            if len(set(map(repr, values))) > 1:
                having = rows[[key in point for point in points]]
                title = f"{say.clipped(model, 18)}: {say.clipped(key.removeprefix(f'{model}__'), 36)}"
                varied.append((title, having.assign(setting=pd.Series(values, having.index, object))))
    if not varied:
        return None
    shown = "last round in the race" if left.any() else f"mean {metric.label} per split"
    reading = (
        f"Each mark is a candidate's {shown}: ★ selected, ● tied with it, "
        f"○ {'dropped or ' * bool(left.any())}behind. "
        "A wide range of good values is safer than a single one, and a best value at the edge calls for a "
        "wider grid."
    )
    if len(varied) > _MOST_PANELS:
        reading += (
            f" The first {_MOST_PANELS} of {len(varied)} parameters are shown, those of the best models."
        )
    panels = [_parameter_panel(run, *one) for one in varied[:_MOST_PANELS]]
    listed = [
        rows.groupby(rows["setting"].map(say.setting), sort=False).head(1).assign(parameter=title)
        for title, rows in varied[:_MOST_PANELS]
    ]
    best = pd.concat([rows.iloc[kit.evenly(len(rows), _MOST_DOTS)] for rows in listed])
    best["setting"] = best["setting"].map(say.setting)
    data = kit.data(
        best, parameter="Parameter", setting="Value", candidate="Best candidate's number", mean=f"Its {shown}"
    )
    return Chart(
        f"{'Last round in the race' if left.any() else 'Score'} against each parameter", reading, panels, data
    )


def _parameter_panel(run: SavedRun, title: str, rows: pd.DataFrame) -> Spec:
    in_grid_order = rows.sort_values("candidate")
    positions, x = _positions(in_grid_order["setting"].tolist())
    rows = in_grid_order.assign(x=positions).sort_values("rank")
    traces = []
    if "ticktext" not in x and 1 < len(best := rows.groupby("x")["mean"].first()) <= _MOST_DOTS:
        line = kit.line("Best", best.index.tolist(), best, kit.FAINT_BLUE, 1.5)
        traces.append(line | {"hoverinfo": "skip", "showlegend": False})
    rows = rows.iloc[kit.evenly(len(rows), _MOST_DOTS)]
    selected, size = rows["candidate"] == run.facts.selected, 8 if len(rows) < 60 else 5
    kinds: dict[str, tuple[pd.Series, str, int, str]] = {
        "Behind": (~rows["tied"] & ~selected, kit.GREY, size, "circle-open"),
        "Tied": (rows["tied"] & ~selected, kit.BLUE, size, "circle"),
        "Selected": (selected, kit.AMBER, 14, "star"),
    }
    for name, (among, colour, width, symbol) in kinds.items():
        if len(some := rows[among]):
            names = list(map(say.candidate_name, some["model"], some["params"]))
            tip = kit.hover("%{hovertext}<br>%{y:.4g}", names)
            traces.append(kit.dots(name, some["x"].tolist(), some["mean"], colour, width, symbol) | tip)
    if (race := run.facts.race) and race.left:
        y = kit.axis("Last round", dtick=1, range=[0.5, race.rounds + 0.5])
        return kit.panel(traces, kit.axis(title, **x), y, 250, showlegend=False)
    y = kit.axis(ShownMetric(run.facts.metric).axis_title)
    # A scale finer than the score's own error would make nothing look like something.
    low, high = run.facts.winner.low, run.facts.winner.high
    least, most = rows["mean"].min(), rows["mean"].max()
    if low is not None and high is not None and most - least < (error := (high - low) / 2):
        y["range"] = [float(least + most) / 2 + side * 0.6 * error for side in (-1, 1)]
    return kit.panel(traces, kit.axis(title, **x), y, 250, showlegend=False)


def _positions(values: list[Any]) -> tuple[list[Any], Spec]:
    """Where each value lies, and its axis: by size if all are numbers, and else in the grid's order."""
    if all(type(value) in (int, float) and say.known(value) for value in values):
        distinct = sorted(set(values))
        wide = 0 < 30 * distinct[0] <= distinct[-1]
        if distinct[0] > 0 or len(distinct) > _MOST_TICKS:
            ticks: Spec = {"tickvals": distinct} if len(distinct) <= _MOST_TICKS else {"nticks": 6}
            return values, {"type": "log" if wide else "linear", "tickformat": "~g", **ticks}
    names = [say.setting(value) for value in values]
    positions = {name: index for index, name in enumerate(dict.fromkeys(names))}
    named, ordered = kit.evenly(len(positions), _MOST_NAMES).tolist(), list(positions)
    ticks = {"tickvals": named, "ticktext": [kit.label(ordered[at], 24) for at in named]}
    # Plotly's own slant runs the last long name off the panel, which then hides it.
    if max(map(len, positions)) * len(positions) > _LEVEL_CHARACTERS:
        ticks |= {"tickangle": -30, "ticklabeloverflow": "allow"}
    return [positions[name] for name in names], {"range": [-0.5, len(positions) - 0.5], **ticks}
