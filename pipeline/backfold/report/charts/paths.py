"""The backtest paths: what they earned, or how their skill added up."""

import numpy as np
import pandas as pd

from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart, Spec
from backfold.store.run_folder import SavedRun
from backfold.trading.performance import drawdowns, equity

_MOST_PATHS, _MOST_ENTITIES = 25, 24
_POINTS, _FAINT_POINTS, _WINDOWS = 1500, 500, 100
_SPREAD = (
    " Each path covers the same rows with models trained on other rows, so their spread shows "
    "sensitivity to the training set. It is not a confidence interval."
)


def paths_chart(run: SavedRun) -> Chart | None:
    return _equity_chart(run) if "returns" in run.tables else _skill_chart(run)


def _skill_chart(run: SavedRun) -> Chart | None:
    table, metric = run.tables["skill"], say.metric_name(run.summary["metric"])
    finals = table.groupby("path")["skill"].last().dropna()
    if finals.empty:
        return None
    shown, traces = _in_drawing_order(finals), []
    for path in shown:
        rows = _rows_of(table, path)
        traces.append(_path_line(kit.clock(rows["time"]), rows["skill"].to_numpy(), path, shown, ".3g"))
    y = kit.axis(f"Lead in {metric}, so far", zeroline=True, zerolinecolor=kit.GREY)
    reading = (
        "The selected candidate's lead over the best constant forecast, added up through time. "
        "A steady climb is steady skill; a flat stretch has none; one jump is one event."
    )
    panel = kit.panel(traces, kit.time_axis(table["time"]), y, 340)
    return Chart("Cumulative skill", reading + _about_spread(shown, len(finals)), [panel])


def _equity_chart(run: SavedRun) -> Chart:
    table, figures = run.tables["returns"], run.tables["trading"]
    shown = _in_drawing_order(figures.set_index("path")["sharpe"])
    middle = _rows_of(table, shown[-1])
    moments = kit.clock(middle["time"])
    market = equity(np.nan_to_num(middle["market"].to_numpy()))
    traces = [
        _thinned("Buy and hold", moments, market, kit.GREY, 1.2, _POINTS)
        | kit.hover("Buy and hold: %{y:.3f}<br>%{x}")
    ]
    for path in shown:
        rows = _rows_of(table, path)
        net, own = rows["net"].to_numpy(), moments if len(rows) == len(moments) else kit.clock(rows["time"])
        traces.append(_path_line(own, equity(net), path, shown, ".3f"))
        traces.append(
            _path_line(own, -drawdowns(net), path, shown, ".1%") | {"yaxis": "y2", "showlegend": False}
        )
    traces[-1] |= {"fill": "tozeroy", "fillcolor": kit.BAND}
    levels = [value for trace in traces if "yaxis" not in trace for value in trace["y"] if value is not None]
    logarithmic = 0 < 20 * min(levels) < max(levels)
    y = kit.axis(
        "Value of 1" + ", log scale" * logarithmic, domain=[0.34, 1], type="log" if logarithmic else "linear"
    )
    below = kit.axis("Drawdown", domain=[0, 0.27], tickformat=".1~%", nticks=4)
    panel = kit.panel(traces, kit.time_axis(table["time"]) | {"anchor": "y2"}, y, 460, yaxis2=below)
    reading = (
        "What 1 grew to by trading the selected candidate, after costs; below, the loss since its peak. "
        "Buy and hold is the market, equally weighted."
    )
    return Chart("Equity and drawdown", reading + _about_spread(shown, len(figures)), [panel])


def cost_chart(run: SavedRun) -> Chart | None:
    if "returns" not in run.tables:
        return None
    rows, trading = _median_rows(run), run.summary["trading"]
    gross, turnover, paid = rows["gross"].to_numpy(), rows["turnover"].to_numpy(), trading["cost_bps"]
    if not (turnover.any() and gross.std() > 0):
        return None
    even = 1e4 * gross.sum() / turnover.sum()
    costs = np.r_[np.linspace(0, max(min(1.25 * even, 200), 2 * paid, 5), 41), paid]
    mixes, per_year = np.array([np.ones_like(costs), -costs / 1e4]), trading["periods_per_year"]
    deviations = np.sqrt(np.sum(mixes * (np.cov(gross, turnover) @ mixes), axis=0))
    sharpe = (gross.mean() - costs / 1e4 * turnover.mean()) / deviations * (per_year or 1) ** 0.5
    tip = kit.hover("%{y:.2f} at %{x:.3g} bp")
    traces = [
        kit.line("At other costs", kit.numbers(costs[:-1]), sharpe[:-1], kit.BLUE, **tip),
        kit.dots(f"This study, {paid:g} bp", [paid], sharpe[-1:], kit.INK, 10, **tip),
    ]
    y = kit.axis(
        f"Sharpe ratio, {'annual' if per_year else 'per step'}", zeroline=True, zerolinecolor=kit.GREY
    )
    ending = f"It breaks even at {say.number(even)} bp." if even > 0 else "It loses money even with no costs."
    reading = f"The {_median_name(run)}'s Sharpe ratio if trading cost more, or less. {ending}"
    return Chart("Costs", reading, [kit.panel(traces, kit.axis("Cost of a trade, in basis points"), y, 300)])


def exposure_chart(run: SavedRun) -> Chart | None:
    if "returns" not in run.tables:
        return None
    rows = _median_rows(run)
    starts = np.unique(np.arange(_WINDOWS) * len(rows) // _WINDOWS)
    sizes, x = np.diff(starts, append=len(rows)), kit.times(kit.clock(rows["time"].iloc[starts]))
    looks = {
        "exposure": ("Gross", kit.BLUE, "solid"),
        "net_exposure": ("Net", kit.GREEN, "dot"),
        "turnover": ("Turnover a step", kit.AMBER, "solid"),
    }
    traces = [
        kit.line(name, x, np.add.reduceat(rows[column].to_numpy(), starts) / sizes, colour, 1.6, dash)
        | kit.hover(f"{name}: %{{y:.0%}}<br>%{{x}}")
        for column, (name, colour, dash) in looks.items()
    ]
    y = kit.axis(
        "Share of capital", tickformat=".1~%", zeroline=True, zerolinecolor=kit.GREY, rangemode="tozero"
    )
    reading = (
        f"On the {_median_name(run)}, averaged over {say.counted(int(sizes.max()), 'step')}. "
        "Gross is long plus short. Net is long minus short: far from 0, it is a bet on the market."
    )
    return Chart("Exposure and turnover", reading, [kit.panel(traces, kit.time_axis(rows["time"]), y, 300)])


def entity_chart(run: SavedRun) -> Chart | None:
    table = run.tables.get("entities")
    if table is None or len(table) < 2:
        return None
    shown = table = table.sort_values("profit", ascending=False)
    reading = "Each entity's net returns, added up and averaged over the paths."
    if (total := table["profit"].sum()) > 0:
        best = table.iloc[0]
        reading += (
            f" The best, {say.clipped(best['entity'], 40)}, made {best['profit'] / total:,.0%} of the profit."
        )
    if len(table) > _MOST_ENTITIES:
        shown = pd.concat([table.head(_MOST_ENTITIES // 2), table.tail(_MOST_ENTITIES // 2)])
        reading += f" The best and worst {_MOST_ENTITIES // 2} of {len(table):,} are shown."
    names, colours = (
        list(shown["entity"]),
        [kit.BLUE if profit >= 0 else kit.RED for profit in shown["profit"]],
    )
    trace = kit.bars(
        "Profit", kit.numbers(shown["profit"]), list(range(len(names))), colours, orientation="h"
    )
    x = kit.axis("Profit, as a share of capital", tickformat=".2~%", showgrid=True)
    panel = kit.panel(
        [trace | kit.hover("%{hovertext}: %{x:.2%}", names)],
        x,
        kit.named_axis(names),
        kit.rows_height(len(names)),
    )
    return Chart("Profit by entity", reading, [panel])


def _rows_of(table: pd.DataFrame, path: int) -> pd.DataFrame:
    start, stop = np.searchsorted(table["path"].to_numpy(), [path, path + 1])
    return table.iloc[start:stop]


def _in_drawing_order(results: pd.Series) -> list[int]:
    """Paths from the worst to the best, and then the median one, which is drawn on top."""
    ranked = results.sort_values(kind="stable").index.tolist()
    median = ranked.pop((len(ranked) - 1) // 2)
    return [*(ranked[place] for place in kit.evenly(len(ranked), _MOST_PATHS - 1)), median]


def _median_rows(run: SavedRun) -> pd.DataFrame:
    return _rows_of(
        run.tables["returns"], _in_drawing_order(run.tables["trading"].set_index("path")["sharpe"])[-1]
    )


def _median_name(run: SavedRun) -> str:
    return "median path" if run.summary["paths"] > 1 else "backtest"


def _about_spread(shown: list[int], paths: int) -> str:
    some = f" {len(shown)} of the {paths:,} paths are drawn, from the worst to the best."
    return _SPREAD * (paths > 1) + some * (len(shown) < paths)


def _path_line(moments: np.ndarray, values: np.ndarray, path: int, shown: list[int], form: str) -> Spec:
    tip = kit.hover(f"Path {path}: %{{y:{form}}}<br>%{{x}}")
    if path == shown[-1]:
        name = "Median path" if len(shown) > 1 else "Backtest"
        return (
            _thinned(name, moments, values, kit.BLUE, 1.8, _POINTS)
            | tip
            | {"legendgroup": name, "legendrank": 1}
        )
    legend = {"legendgroup": "others", "showlegend": path == shown[0], "legendrank": 2}
    return _thinned("Other paths", moments, values, kit.FAINT_BLUE, 1, _FAINT_POINTS) | tip | legend


def _thinned(
    name: str, moments: np.ndarray, values: np.ndarray, colour: str, width: float, most: int
) -> Spec:
    kept = kit.extremes(values, most)
    return kit.line(name, kit.times(moments[kept]), values[kept], colour, width)
