"""What every chart is made of. Plotly itself is imported only for the Python API: it is slow to load."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.report import wording as say

Spec = dict[str, Any]

# The hues are Okabe and Ito's, which stay apart under the common kinds of colour blindness.
BLUE, GREEN, AMBER, RED = "#0072b2", "#009e73", "#e69f00", "#c4420a"
FAINT_BLUE, BAND = "rgba(0,114,178,0.35)", "rgba(0,114,178,0.14)"
INK, GREY, PALE, GRID, PAPER = "#1c2430", "#5d6877", "#cfd6df", "#e9edf2", "#ffffff"
DARK_COLOURS = {
    BLUE: "#56b4e9",
    GREEN: "#2fc79b",
    AMBER: "#f0c04a",
    RED: "#f0703c",
    FAINT_BLUE: "rgba(86,180,233,0.5)",
    BAND: "rgba(86,180,233,0.17)",
    INK: "#e6eaf0",
    GREY: "#9ba6b5",
    PALE: "#414b59",
    GRID: "#29313c",
    PAPER: "#181d25",
}
_AXIS = {
    "gridcolor": GRID,
    "linecolor": PALE,
    "zeroline": False,
    "automargin": True,
    "title": {"standoff": 10, "font": {"size": 12}},
    "exponentformat": "e",
}
_LAYOUT = {
    "font": {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 12, "color": GREY},
    "paper_bgcolor": PAPER,
    "plot_bgcolor": PAPER,
    # Room for usual tick labels, or their width and the wrapping of the legend keep changing each other.
    "margin": {"l": 64, "r": 12, "t": 12, "b": 8},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": PAPER, "bordercolor": PALE, "font": {"color": INK}},
    "modebar": {"bgcolor": PAPER, "color": PALE, "activecolor": GREY},
    "xaxis": _AXIS | {"showgrid": False, "showline": True, "ticks": "outside", "tickcolor": PALE},
    "yaxis": _AXIS | {"ticklabelstandoff": 4, "ticks": ""},
}
TEMPLATE = {"layout": _LAYOUT}
INTERVAL = {"low": "95% low", "high": "95% high"}
ZERO_LINE = {"zeroline": True, "zerolinecolor": GREY}


@dataclass(frozen=True)
class Chart:
    title: str
    reading: str
    """How to read it."""
    panels: list[Spec]
    data: pd.DataFrame | None = None
    """What it draws, to be listed and downloaded."""
    about_data: str = ""

    def to_plotly(self) -> Any:
        from plotly.graph_objects import Figure

        figure = Figure(self.panels[0]) if len(self.panels) == 1 else self._stacked()
        title = {"text": label(self.title, 100), "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 14}}
        figure.layout.template = TEMPLATE
        return figure.update_layout(title=title, margin={"t": 76}, height=figure.layout.height + 64)

    def _stacked(self) -> Any:
        from plotly.subplots import make_subplots

        heights = [panel["layout"]["height"] for panel in self.panels]
        figure = make_subplots(len(heights), row_heights=heights, vertical_spacing=80 / sum(heights))
        for row, panel in enumerate(self.panels, 1):
            layout = panel["layout"]
            figure.add_traces(panel["data"], rows=row, cols=1)
            figure.update_xaxes(layout["xaxis"], row=row).update_yaxes(layout["yaxis"], row=row)
        named: set[str] = set()
        for trace in figure.data:
            trace.update(
                legendgroup=trace.name, showlegend=trace.showlegend is not False and trace.name not in named
            )
            named.add(trace.name)
        return figure.update_layout(height=sum(heights))


def panel(traces: Sequence[Spec], x: Spec, y: Spec, height: int = 320, **layout: Any) -> Spec:
    legend = sum(trace.get("showlegend", True) for trace in traces) > 1
    layout = {"xaxis": x, "yaxis": y, "height": height, "showlegend": legend} | layout
    return {"data": list(traces), "layout": layout}


def data(table: pd.DataFrame, /, **headings: str) -> pd.DataFrame:
    """Those of the named columns that a table has, under their headings."""
    return table[[name for name in headings if name in table]].rename(columns=headings).reset_index(drop=True)


def unscored(periods: pd.DataFrame) -> Spec:
    """A panel's layout, with these periods shaded as having no score."""
    starts, ends = (times(wall_times(periods[key])) for key in ("start", "end"))
    box = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": PALE, "opacity": 0.55}
    box |= {"line": {"width": 0}, "layer": "below", "name": "No score"}
    shapes = [
        box | {"x0": start, "x1": end, "showlegend": not number}
        for number, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]
    return {"shapes": shapes, "showlegend": True} if shapes else {}


def label(text: Any, most: int = 24) -> str:
    """Plotly reads tags in its labels, and MathJax reads what stands between dollar signs."""
    return html.escape(say.clipped(text, most), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def axis(title: str, **more: Any) -> Spec:
    return {"title": {"text": label(title, 60)}, **more}


def named_axis(names: Sequence[Any], title: str = "") -> Spec:
    """Rows 0, 1, ... from the top. By position, so that names that look alike or like dates stay apart."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name) for name in names]}
    return axis(title, range=[len(names) - 0.5, -0.5], showgrid=False, fixedrange=True, **ticks)


def rows_height(rows: int) -> int:
    return max(150, 80 + 22 * rows)


def is_dated(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column)


def time_axis(column: pd.Series) -> Spec:
    if not is_dated(column):
        return axis("Time", type="linear", exponentformat="none")
    zone = pd.DatetimeIndex(column[:1]).tz
    return axis(f"Time ({zone})" if zone else "Time", type="date")


def wall_times(column: pd.Series) -> np.ndarray:
    """Numbers, or local times: Plotly knows no zones."""
    if not is_dated(column):
        return column.to_numpy(float)
    return pd.DatetimeIndex(column).tz_localize(None).to_numpy()


def middles(table: pd.DataFrame) -> np.ndarray:
    start, end = wall_times(table["start"]), wall_times(table["end"])
    return start + (end - start) / 2


def lengths(table: pd.DataFrame) -> np.ndarray:
    """From `start` to `end`, in the axis's unit: milliseconds, for dates."""
    unit = np.timedelta64(1, "ms") if is_dated(table["end"]) else 1
    return (wall_times(table["end"]) - wall_times(table["start"])) / unit


def periods(table: pd.DataFrame) -> list[str]:
    return list(map(say.period, table["start"], table["end"]))


def times(moments: np.ndarray) -> list[Any]:
    if moments.dtype.kind == "M":
        return np.datetime_as_string(moments, unit="auto").tolist()
    return moments.tolist()


def numbers(values: Any) -> list[float | None]:
    """To six figures, which keeps the file small, with gaps for what is undefined."""
    floats = np.asarray(values, float)
    pairs = zip(floats.tolist(), np.isfinite(floats).tolist(), strict=True)
    return [float(f"{value:.6g}") if finite else None for value, finite in pairs]


def line(
    name: str, x: list[Any], y: Any, colour: str, width: float = 2, dash: str = "solid", **more: Any
) -> Spec:
    style = {"color": colour, "width": width, "dash": dash}
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": numbers(y), "line": style, **more}


def dots(
    name: str, x: list[Any], y: Any, colour: str, size: int = 8, symbol: str = "circle", **more: Any
) -> Spec:
    marker = {"color": colour, "size": size, "symbol": symbol}
    trace = {"type": "scatter", "mode": "markers", "name": name, "x": x, "y": numbers(y)}
    return trace | {"marker": marker, **more}


def bars(name: str, x: list[Any], y: list[Any], colour: str | list[str], **more: Any) -> Spec:
    marker = {"color": colour, "line": {"width": 0}}
    return {"type": "bar", "name": name, "x": x, "y": y, "marker": marker, "textposition": "none", **more}


def hover(template: str, texts: Sequence[str] | None = None) -> Spec:
    """`texts` are the points' own words, which the template shows as %{hovertext}."""
    own = {} if texts is None else {"hovertext": [label(text, 120) for text in texts]}
    return {"hovertemplate": f"{template}<extra></extra>", **own}


def error_bars(table: pd.DataFrame, colour: str) -> Spec:
    value, low, high = (table[key].to_numpy(float) for key in ("value", "low", "high"))
    above, below = numbers(high - value), numbers(value - low)
    return {"array": above, "arrayminus": below, "color": colour, "thickness": 1.5, "width": 3}


def extremes(values: np.ndarray, most: int) -> np.ndarray:
    """About `most` positions: both ends, and the lowest and highest of each short stretch."""
    if len(values) <= most:
        return np.arange(len(values))
    size = -(-2 * len(values) // most)
    stretches = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    starts = np.arange(len(stretches)) * size
    return np.unique(
        np.r_[0, starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1), len(values) - 1]
    )


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
