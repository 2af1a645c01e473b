"""The score, and the features, from period to period."""

import numpy as np
import pandas as pd

from backfold.audit.findings import joined
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.report.story import tell
from backfold.store.run_folder import SavedRun

_MOST_FEATURES = 15


def score_chart(run: SavedRun) -> Chart:
    story = tell(run.summary)
    table = pd.DataFrame(story.scores).astype(dict.fromkeys(("value", "low", "high"), float))
    traces = []
    for selection_biased, rows in table.groupby("selection_biased"):
        name, colour = ("Flattered", kit.AMBER) if selection_biased else ("Fair", kit.BLUE)
        more = {
            "error_x": kit.error_bars(rows, colour),
            **kit.hover("%{x:.4g}<br>%{hovertext}", rows["meaning"]),
        }
        traces.append(kit.dots(name, kit.numbers(rows["value"]), rows.index, colour, 10, **more))
    if story.baseline is not None:
        traces.append(kit.line("No skill", [story.baseline] * 2, [-1, len(table)], kit.GREY, 1, "dash"))
    panel = kit.panel(traces, kit.axis(say.capital(story.metric)), kit.named_axis(list(table["label"])), 260)
    return Chart("The honest score, beside the flattered ones", "Bars are 95% intervals.", [panel])


def time_chart(run: SavedRun) -> Chart | None:
    table, forward, story = run.tables["chronology"], run.tables.get("walk_forward"), tell(run.summary)
    if not np.isfinite(table["value"]).any():
        return None
    name, middles = say.capital(say.SCHEMES[run.summary["study"]["split"]["scheme"]]), kit.middles(table)
    ends = np.array([kit.clock(table["start"])[0], kit.clock(table["end"])[-1]])
    traces = [_band(table), _windows(name, table, kit.BLUE, "circle") | {"mode": "lines+markers"}]
    reading = (
        "Each point is the selected candidate's score in one period, and the shading is its 95% interval."
    )
    if forward is not None:
        reach = {
            "array": (kit.lengths(forward) / 2).tolist(),
            "color": kit.GREEN,
            "thickness": 0.8,
            "width": 0,
        }
        bars = {"error_y": kit.error_bars(forward, kit.GREEN), "error_x": reach}
        traces.append(_windows("Walk-forward", forward, kit.GREEN, "diamond") | bars)
        reading += " Walk-forward trains on the past only; its crosses span its periods and intervals."
    if (defined := np.isfinite(table["value"].to_numpy())).sum() > 2 and ends[1] > ends[0]:
        when = (middles - ends[0]) / (ends[1] - ends[0])
        trend = np.polyval(np.polyfit(when[defined], table["value"][defined], 1), [0, 1])
        traces.append(kit.line("Trend", kit.times(ends), trend, kit.INK, 1.5, "dot", hoverinfo="skip"))
    if story.baseline is not None:
        traces.append(
            kit.line(
                "No skill, overall",
                kit.times(ends),
                [story.baseline] * 2,
                kit.GREY,
                1,
                "dash",
                hoverinfo="skip",
            )
        )
    reading += " Short periods are noisy, and need not average to the whole run's score."
    if run.summary["metric"] == "r2":
        reading += " A period's R² is held against its own mean, which is a harder rival."
    y = kit.axis(say.capital(story.metric), range=_view(pd.concat([table, forward]), story.baseline))
    x = kit.time_axis(table["start"]) | ({"range": kit.times(ends)} if ends[0] < ends[1] else {})
    return Chart("Score in each period", reading, [kit.panel(traces, x, y, 360)])


def drift_chart(run: SavedRun) -> Chart | None:
    table = run.tables["drift"]
    if table.empty:
        return None
    features = table.groupby("feature", sort=False).agg({"drifted": "any", "distance": "max"})
    shown = features.sort_values(["drifted", "distance"], ascending=False).head(_MOST_FEATURES)
    drifted = [say.clipped(name, 40) for name in features.index[features["drifted"]]]
    reading = (
        "How far each feature's distribution is from the first period's: 0 is the same, 1 wholly apart. "
        + (
            f"Drifted, and marked ▲: {joined(drifted, 6)}."
            if drifted
            else "No feature moved far, beyond its usual swings."
        )
        + (f" The {len(shown)} that moved most are shown." if len(shown) < len(features) else "")
    )
    names = [f"{name} ▲" if marked else name for name, marked in shown["drifted"].items()]
    return Chart("Feature drift", reading, [_heatmap(table, shown.index, names)])


def importance_chart(run: SavedRun) -> Chart | None:
    table = run.tables.get("importance")
    if table is None or not table["importance"].notna().any():
        return None
    means = table.groupby("feature", sort=False)["importance"].mean().sort_values(ascending=False)
    shown, metric = means.head(_MOST_FEATURES), say.metric_name(run.summary["metric"])
    each, names = table[table["feature"].isin(shown.index)], list(shown.index)
    each = each.iloc[kit.evenly(len(each), 1500)]
    tip = "%{hovertext}: %{x:.3g}"
    traces = [
        kit.bars("Mean", kit.numbers(shown), list(range(len(shown))), kit.FAINT_BLUE, orientation="h")
        | kit.hover(tip, names),
        kit.dots(
            "One period",
            kit.numbers(each["importance"]),
            shown.index.get_indexer(each["feature"]),
            kit.BLUE,
            5,
        )
        | kit.hover(tip, kit.periods(each)),
    ]
    x = kit.axis(f"Fall in {metric}", showgrid=True, zeroline=True, zerolinecolor=kit.GREY)
    reading = (
        "How far the score on test rows falls when one feature is scrambled. A feature that matters in only "
        "some periods has scattered dots. Features that carry the same information hide each other."
    ) + (f" The top {len(shown)} of {len(means):,} are shown." if len(shown) < len(means) else "")
    return Chart(
        "Feature importance",
        reading,
        [kit.panel(traces, x, kit.named_axis(names), kit.rows_height(len(names)) + 30)],
    )


def _windows(name: str, table: pd.DataFrame, colour: str, symbol: str) -> Spec:
    texts = []
    for period, row in zip(kit.periods(table), table.to_dict("records"), strict=True):
        places = say.places_for(row)
        texts.append(
            f"{say.number(row['value'], places)} ({say.interval(row, places) or 'no interval'}), {period}"
        )
    trace = kit.dots(name, kit.times(kit.middles(table)), table["value"], colour, 8, symbol)
    return trace | {"line": {"color": colour, "width": 2}} | kit.hover("%{hovertext}", texts)


def _band(table: pd.DataFrame) -> Spec:
    """One box a period, so that a period with no interval leaves a gap."""
    known = table[np.isfinite(table["low"]) & np.isfinite(table["high"])]
    x, y = [], []
    starts, ends = (kit.times(kit.clock(known[key])) for key in ("start", "end"))
    for start, end, low, high in zip(starts, ends, known["low"], known["high"], strict=True):
        x += [start, end, end, start, start, None]
        y += [low, low, high, high, low, np.nan]
    return kit.line(
        "95% interval",
        x,
        y,
        kit.BAND,
        0,
        fill="toself",
        fillcolor=kit.BAND,
        hoverinfo="skip",
        showlegend=False,
    )


def _view(table: pd.DataFrame, baseline: float | None) -> list[float] | None:
    """Every score, and the intervals as far as one wild one does not flatten the rest."""
    table = table[["value", "low", "high"]].replace([np.inf, -np.inf], np.nan)
    reach = 1.5 * (table["high"] - table["low"]).median()
    if not reach > 0:
        return None
    marks = [
        max(table["low"].min(), table["value"].min() - reach),
        min(table["high"].max(), table["value"].max() + reach),
    ]
    marks += [table["value"].min(), table["value"].max(), *([] if baseline is None else [baseline])]
    margin = 0.05 * np.ptp(marks)
    return [float(min(marks) - margin), float(max(marks) + margin)]


def _heatmap(table: pd.DataFrame, features: pd.Index, names: list[str]) -> Spec:
    windows = table.drop_duplicates("start").sort_values("start")
    grid = table.pivot(index="feature", columns="start", values="distance").loc[features]
    trace = {
        "type": "heatmap",
        "x": kit.times(np.r_[kit.clock(windows["start"]), kit.clock(windows["end"])[-1:]]),
        "y": list(range(len(names))),
        "z": [kit.numbers(row) for row in grid.to_numpy(float)],
        "hovertext": [
            [kit.label(f"{name}, {period}", 120) for period in kit.periods(windows)] for name in features
        ],
        "xgap": 2,
        "ygap": 2,
        "colorbar": {
            "title": {"text": "Distance", "side": "right", "font": {"size": 12}},
            "thickness": 8,
            "outlinewidth": 0,
            "xpad": 4,
        },
        "colorscale": [[0, kit.GRID], [1, kit.BLUE]],
        "zmin": 0,
        "zmax": 1,
        **kit.hover("%{hovertext}: %{z:.2f}"),
    }
    return kit.panel(
        [trace], kit.time_axis(table["start"]), kit.named_axis(names), kit.rows_height(len(names))
    )
