"""The score and the features from period to period, and decay."""

import numpy as np
import pandas as pd

from backfold.audit.findings import joined
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.brief import baseline_of
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.report.sections import Card, Tone
from backfold.report.shown_metric import ShownMetric
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Score, Summary

_MOST_FEATURES, _FAR = 15, 0.3


@sections.chart("time", "Time", 10, needs="a score that is defined, and a scheme over time")
def time_chart(run: SavedRun) -> Chart | None:
    if say.is_by_entity(run.facts.scheme):
        return None
    metric, naive = ShownMetric(run.facts.metric), run.facts.naive_baseline
    table, forward = metric.table(run.tables["chronology"], "baseline"), run.tables.get("walk_forward")
    defined, baseline = np.isfinite(table["value"].to_numpy()), metric.values(baseline_of(run.facts))
    if not defined.any():
        return None
    name, middles = "Selected candidate" if run.facts.selectable > 1 else "Model", kit.middles(table)
    ends = np.array([kit.wall_times(table["start"])[0], kit.wall_times(table["end"])[-1]])
    traces = [_band(table), _windows(name, table, kit.BLUE, "circle") | {"mode": "lines+markers"}]
    parts = [table.assign(series=name)]
    reading = (
        f"Each point is the {name.lower()}'s {metric.label} in one period; {metric.direction}. "
        f"The blue shading is its 95% interval.{about_unscored(table)}"
    )
    if forward is not None:
        forward = metric.table(forward, "baseline")
        reach = {"array": (kit.lengths(forward) / 2).tolist(), "thickness": 0.8, "width": 0}
        bars = {"error_y": kit.error_bars(forward, kit.GREEN), "error_x": reach | {"color": kit.GREEN}}
        traces.append(_windows("Walk-forward", forward, kit.GREEN, "diamond") | bars)
        parts.append(forward.assign(series="Walk-forward"))
        reading += " The green crosses span the periods and intervals of walk-forward."
        if missing := int((~np.isfinite(forward["value"])).sum()):
            reading += f" It has no score in {missing} of its {len(forward)}."
    if defined.all() and len(table) > 2 and ends[1] > ends[0]:
        trend = np.polyval(np.polyfit((middles - ends[0]) / (ends[1] - ends[0]), table["value"], 1), [0, 1])
        traces.append(kit.line("Trend", kit.times(ends), trend, kit.INK, 1.5, "dot", hoverinfo="skip"))
    if naive:
        label = kit.label(say.capital(naive.label), 60)
        own = kit.line(label, kit.times(middles), table["baseline"], kit.AMBER, 1.5, "dash")
        traces.append(
            own | {"mode": "lines+markers", "marker": {"size": 4}} | kit.hover("Baseline: %{y:.3g}")
        )
        reading += f" The dashed line is the baseline, {naive.label}."
    elif baseline is not None:
        level = kit.line("Baseline, overall", kit.times(ends), [baseline] * 2, kit.AMBER, 1.5, "dash")
        traces.append(level | {"hoverinfo": "skip"})
    reading += " Short periods are noisy, and need not average to the score at the top of the page."
    if run.facts.metric == "r2":
        reading += " A period's R² is measured against its own mean, which is harder to beat."
    if sealed := run.facts.sealed:
        reading += f" The sealed period, from {say.moment(sealed.start)}, is not drawn."
    drawn = table["baseline"].dropna().tolist() if naive else [] if baseline is None else [baseline]
    both = pd.concat(parts)
    y = kit.axis(metric.axis_title, range=_view(both, drawn))
    x = kit.time_axis(table["start"]) | ({"range": kit.times(ends)} if ends[0] < ends[1] else {})
    panel = kit.panel(traces, x, y, 360, **kit.unscored(table[~defined]))
    names = {"series": "Of", "start": "From", "end": "To", "rows": "Rows", "value": metric.title}
    data = kit.data(both, **names, **kit.INTERVAL, baseline="Baseline")
    return Chart("Score in each period", reading, [panel], data)


def about_unscored(chronology: pd.DataFrame) -> str:
    if not (count := int((~np.isfinite(chronology["value"])).sum())):
        return ""
    return (
        f" {count} of the {len(chronology)} periods, shaded grey, {'has' if count == 1 else 'have'} no "
        "score: the metric is undefined there, so they show nothing either way."
    )


@sections.chart("drift", "Time", 20, needs="more rows, and a scheme over time")
def drift_chart(run: SavedRun) -> Chart | None:
    table = run.tables["drift"]
    if table.empty or say.is_by_entity(run.facts.scheme):
        return None
    features = table.groupby("feature", sort=False).agg({"drifted": "any", "distance": "max"})
    shown = features.sort_values(["drifted", "distance"], ascending=False).head(_MOST_FEATURES)
    drifted = [say.clipped(name, 40) for name in features.index[features["drifted"]]]
    reading = (
        "How far each feature's values are from those of the first period: 0 is the same, and 1 is wholly "
        f"apart. The largest distance is {say.number(features['distance'].max(), 2)}, "
        f"for {say.clipped(features['distance'].idxmax(), 40)}. "
    )
    if drifted:
        reading += f"A lasting shift or trend, marked ▲, was found in {joined(drifted, 6)}."
    else:
        reading += "No lasting shift or trend could be shown."
    if (features["distance"][~features["drifted"]] > _FAR).any():
        reading += (
            " A feature can lie far off with no mark if it swings slowly, as the seasons do, "
            "or if the record is short."
        )
    reading += f" The {len(shown)} that moved most are shown." * (len(shown) < len(features))
    names = [f"{name} ▲" if marked else name for name, marked in shown["drifted"].items()]
    grid = table.pivot(index="feature", columns="start", values="distance").loc[shown.index]
    headings = [f"{number}: from {say.moment(start)}" for number, start in enumerate(grid, 1)]
    data = grid.set_axis(headings, axis=1).reset_index(names="Feature")
    return Chart("Feature drift", reading, [_heatmap(table, grid, names)], data)


@sections.CARDS.add(20)
def decay_card(summary: Summary) -> Card:
    test = summary.decay_test
    if say.is_by_entity(summary.scheme):
        return Card("Decay", "Not tested", "The splits hold out entities, not later times")
    if summary.decay is None:
        return Card("Decay", "Cannot tell", "Too little data to test for it")
    if not summary.decay:
        gaps = bool(summary.headline.unscored_periods)
        tone: Tone = "good" if summary.verdict == "skill" and not gaps else "neutral"
        detail = f"No clear fall in performance over time{', where it could be scored' * gaps}"
        return Card("Decay", "None found", detail, tone)
    shape = f"Performance {'slid over time' if test.shape == 'slide' else 'dropped suddenly'}"
    return Card("Decay", "Found", f"{shape} ({say.p_text(test.p_value)})", "bad")


@sections.METHOD.add(80)
def decay_method(run: SavedRun) -> str | None:
    if run.facts.decay is None or run.facts.headline.low is None:
        return None
    return (
        "Decay was tested as a linear slide and as a drop in the last quarter, the last tenth or elsewhere, "
        "with Bonferroni's correction, against the strongest baseline."
    )


def _windows(name: str, table: pd.DataFrame, colour: str, symbol: str) -> Spec:
    texts = [
        f"{say.with_interval(Score(value=row.value, low=row.low, high=row.high))}, {period}"
        for period, row in zip(kit.periods(table), table.itertuples(), strict=True)
    ]
    trace = kit.dots(name, kit.times(kit.middles(table)), table["value"], colour, 8, symbol)
    return trace | {"line": {"color": colour, "width": 2}} | kit.hover("%{hovertext}", texts)


def _band(table: pd.DataFrame) -> Spec:
    """One box a period, so that a period with no interval leaves a gap."""
    known = table[np.isfinite(table["low"]) & np.isfinite(table["high"])]
    x, y = [], []
    starts, ends = (kit.times(kit.wall_times(known[key])) for key in ("start", "end"))
    for start, end, low, high in zip(starts, ends, known["low"], known["high"], strict=True):
        x += [start, end, end, start, start, None]
        y += [low, low, high, high, low, np.nan]
    outline = kit.line("95% interval", x, y, kit.BAND, 0, hoverinfo="skip", showlegend=False)
    return outline | {"fill": "toself", "fillcolor": kit.BAND}


def _view(table: pd.DataFrame, baseline: list[float]) -> list[float] | None:
    """Every score, and the intervals as far as one wild one does not flatten the rest."""
    table = table[["value", "low", "high"]].replace([np.inf, -np.inf], np.nan)
    reach = 1.5 * (table["high"] - table["low"]).median()
    if not reach > 0:
        return None
    least, most = table["value"].min(), table["value"].max()
    limits = [max(table["low"].min(), least - reach), min(table["high"].max(), most + reach), least, most]
    limits += baseline
    margin = 0.05 * np.ptp(limits)
    return [float(min(limits) - margin), float(max(limits) + margin)]


def _heatmap(table: pd.DataFrame, grid: pd.DataFrame, names: list[str]) -> Spec:
    windows = table.drop_duplicates("start").sort_values("start")
    title, periods = {"text": "Distance", "side": "right", "font": {"size": 12}}, kit.periods(windows)
    trace = {
        "type": "heatmap",
        "x": kit.times(np.r_[kit.wall_times(windows["start"]), kit.wall_times(windows["end"])[-1:]]),
        "y": list(range(len(names))),
        "z": [kit.numbers(row) for row in grid.to_numpy(float)],
        "hovertext": [[kit.label(f"{name}, {period}", 120) for period in periods] for name in grid.index],
        "xgap": 2,
        "ygap": 2,
        "colorbar": {"title": title, "thickness": 8, "outlinewidth": 0, "xpad": 4},
        "colorscale": [[0, kit.GRID], [1, kit.BLUE]],
        "zmin": 0,
        "zmax": 1,
        **kit.hover("%{hovertext}: %{z:.2f}"),
    }
    return kit.panel(
        [trace], kit.time_axis(table["start"]), kit.named_axis(names), kit.rows_height(len(names))
    )
