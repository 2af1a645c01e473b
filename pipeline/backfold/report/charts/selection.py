"""How the candidates fared, and how far the choice among them can be trusted."""

import json
from typing import Any

import numpy as np
import pandas as pd

from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.store.run_folder import SavedRun

_MOST_PANELS, _MOST_DOTS, _MOST_WINNERS, _MOST_TICKS = 8, 400, 10, 8


def parameter_chart(run: SavedRun) -> Chart | None:
    table = run.tables["candidates"]
    scored = table[table["rank"].notna() & np.isfinite(table["mean"])].sort_values("rank")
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
    reading = (
        "Each mark is a candidate's mean score over the splits: ★ selected, ● tied with it, ○ behind. "
        "A broad plateau is safer than a sharp peak, and a best value at the edge calls for a wider grid."
    )
    if len(varied) > _MOST_PANELS:
        reading += (
            f" The first {_MOST_PANELS} of {len(varied)} parameters are shown, those of the best models."
        )
    return Chart(
        "Score against each parameter",
        reading,
        [_parameter_panel(run, *one) for one in varied[:_MOST_PANELS]],
    )


def _parameter_panel(run: SavedRun, title: str, rows: pd.DataFrame) -> Spec:
    in_grid_order = rows.sort_values("candidate")
    places, x = _placed(in_grid_order["setting"].tolist())
    rows = in_grid_order.assign(x=places).sort_values("rank")
    traces = []
    if "ticktext" not in x and 1 < len(best := rows.groupby("x")["mean"].max()) <= _MOST_DOTS:
        traces.append(
            kit.line(
                "Best", best.index.tolist(), best, kit.FAINT_BLUE, 1.5, hoverinfo="skip", showlegend=False
            )
        )
    rows = rows.iloc[kit.evenly(len(rows), _MOST_DOTS)]
    selected, size = rows["candidate"] == run.summary["selected"], 8 if len(rows) < 60 else 5
    kinds: dict[str, tuple[pd.Series, str, int, str]] = {
        "Behind": (~rows["tied"] & ~selected, kit.GREY, size, "circle-open"),
        "Tied": (rows["tied"] & ~selected, kit.BLUE, size, "circle"),
        "Selected": (selected, kit.AMBER, 14, "star"),
    }
    for name, (among, colour, width, symbol) in kinds.items():
        if len(some := rows[among]):
            names = list(map(say.candidate_name, some["model"], some["params"]))
            traces.append(
                kit.dots(name, some["x"].tolist(), some["mean"], colour, width, symbol)
                | kit.hover("%{hovertext}<br>%{y:.4g}", names)
            )
    y = kit.axis(say.capital(say.metric_name(run.summary["metric"])))
    # A scale finer than the score's own error would make nothing look like something.
    winner, least, most = run.summary["winner"], rows["mean"].min(), rows["mean"].max()
    if winner["low"] is not None and most - least < (error := (winner["high"] - winner["low"]) / 2):
        y["range"] = [float(least + most) / 2 + side * 0.6 * error for side in (-1, 1)]
    return kit.panel(traces, kit.axis(title, **x), y, 250, showlegend=False)


def _placed(values: list[Any]) -> tuple[list[Any], Spec]:
    """Where each value lies, and its axis: by size if all are numbers, and else in the grid's order."""
    if all(type(value) in (int, float) and say.known(value) for value in values):
        distinct = sorted(set(values))
        wide = 0 < 30 * distinct[0] <= distinct[-1]
        if distinct[0] > 0 or len(distinct) > _MOST_TICKS:
            marks = {"tickvals": distinct} if len(distinct) <= _MOST_TICKS else {"nticks": 6}
            return values, {"type": "log" if wide else "linear", "tickformat": "~g", **marks}
    names = [say.setting(value) for value in values]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    ticks = {"tickvals": list(places.values()), "ticktext": [kit.label(name, 18) for name in places]}
    return [places[name] for name in names], {"range": [-0.5, len(places) - 0.5], **ticks}


def nested_chart(run: SavedRun) -> Chart | None:
    table = run.tables.get("nested")
    if table is None:
        return None
    candidates, wins = run.tables["candidates"].set_index("candidate"), table["candidate"].value_counts()
    table = table.iloc[kit.evenly(len(table), _MOST_DOTS)]
    common, splits = wins.index[:_MOST_WINNERS], table["split"].tolist()
    names = {
        one: say.candidate_name(*candidates.loc[one, ["model", "params"]])
        for one in {*common, *table["candidate"]}
    }
    rows = [f"#{one} {say.settings(candidates.at[one, 'params']) or names[one]}" for one in common]
    rows += ["Others"] * (len(wins) > len(common))
    places = common.get_indexer(table["candidate"])
    winners, size = [names[one] for one in table["candidate"]], 9 if len(table) < 60 else 5
    won = kit.dots(
        "Winner",
        splits,
        np.where(places < 0, len(common), places),
        kit.BLUE,
        size,
        "square",
        showlegend=False,
    )
    tip = kit.hover("Split %{x}: %{y:.4g}<br>%{hovertext}", winners)
    scores = [
        kit.dots("Inner score", splits, table["inner_score"], kit.AMBER, size, "diamond", **tip),
        kit.dots("Test score", splits, table["score"], kit.BLUE, size, **tip),
    ]
    x = kit.axis("Split", **({"dtick": 1} if len(splits) < 12 else {}))
    panels = [
        kit.panel(
            [won | kit.hover("Split %{x}: %{hovertext}", winners)],
            x,
            kit.named_axis(rows) | {"showgrid": True},
            300,
        ),
        kit.panel(scores, x, kit.axis(say.capital(say.metric_name(run.summary["metric"]))), 300),
    ]
    reading = (
        "Each split chose its own candidate on its training rows. "
        f"The commonest choice, {say.clipped(names[common[0]], 80)}, won {wins.iloc[0]:,} of {wins.sum():,}. "
        "Inner scores far above the test scores mean that tuning fits noise."
    )
    return Chart("Nested winners by split", reading, panels if len(wins) > 1 else panels[1:])


def null_chart(run: SavedRun) -> Chart | None:
    if "null" not in run.tables:
        return None
    found, values = run.summary["permutation"], run.tables["null"]["value"].to_numpy()
    values = values[np.isfinite(values)]
    if not len(values) or found["observed"] is None:
        return None
    counts, edges = np.histogram(values, int(np.clip(2 * len(values) ** 0.5, 8, 40)))
    reruns = kit.bars(
        "Reruns with no signal",
        ((edges[1:] + edges[:-1]) / 2).tolist(),
        counts.tolist(),
        kit.GREY,
        opacity=0.6,
    )
    traces = [
        reruns | kit.hover("%{y} reruns near %{x:.3g}"),
        kit.line(
            "This run",
            [found["observed"]] * 2,
            [0, 1.05 * counts.max()],
            kit.BLUE,
            3,
            **kit.hover("%{x:.4g}"),
        ),
    ]
    least, most = min(edges[0], found["observed"]), max(edges[-1], found["observed"])
    view = [float(least - 0.05 * (most - least)), float(most + 0.05 * (most - least))]
    x = kit.axis(f"Best mean {say.metric_name(run.summary['metric'])}", range=view)
    reading = (
        f"The whole search was rerun {found['reruns']:,} times with the features moved in time, which leaves "
        f"nothing to find. A real result lies to the right of them all. Here {say.p_value(found['p_value'])}."
    )
    return Chart(
        "What luck alone achieves", reading, [kit.panel(traces, x, kit.axis("Reruns"), 280, bargap=0.06)]
    )
