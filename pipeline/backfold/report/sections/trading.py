"""What trading the predictions earned, and what it cost."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backfold.checks.shuffled import ShuffledFacts
from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.sections import Card, Table
from backfold.report.sections.paths import median_path
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary

_MOST_ENTITIES, _WINDOWS = 24, 100


@sections.CARDS.add(40)
def trading_card(summary: Summary) -> Card | None:
    if not (trading := summary.trading):
        return None
    honest = trading.headline
    places = say.places_for(honest)
    unit = "Annual" if trading.periods_per_year else "Per step"
    detail = f"{unit}, after costs of {trading.cost_bps:g} bp"
    if bounds := say.interval(honest, places):
        detail += f"; 95% interval {bounds}"
    if (shuffled := summary.check("shuffled", ShuffledFacts)) and shuffled.sharpe is not None:
        detail += f"; shuffled {say.number(shuffled.sharpe, places)}"
    return Card("Trading", f"Sharpe {say.number(honest.value, places)}", detail)


@sections.table("trading", "Paths", 20)
def trading_table(run: SavedRun) -> Table | None:
    if not (trading := run.facts.trading):
        return None
    table = run.tables["trading"]
    per, ratio = ("a year" if trading.periods_per_year else "a step"), partial(say.number, places=2)
    measures: dict[str, tuple[str, Callable[[Any], str]]] = {
        "sharpe": (f"Sharpe ratio, {per}", ratio),
        "hedged_sharpe": ("Sharpe ratio, market hedged out", ratio),
        "sortino": (f"Sortino ratio, {per}", ratio),
        "total_return": ("Total return", say.percent),
        "max_drawdown": ("Deepest drawdown", say.percent),
        "hit_rate": ("Invested steps with a gain", say.percent),
        "turnover": (f"Turnover, times capital {per}", say.number),
        "break_even_bps": ("Break-even cost, bp", partial(say.number, places=1)),
        "beta": ("Beta to the market", ratio),
    }
    columns = {"Mean": "mean", "Lowest path": "min", "Highest path": "max"}
    columns = columns if len(table) > 1 else {"Value": "mean"}
    rows = [[name, *map(show, table[key].agg([*columns.values()]))] for key, (name, show) in measures.items()]
    reading = (
        f"Each position is traded {say.counted(trading.lag, 'step')} after its prediction and held for "
        f"{trading.hold:,}, at a cost of {trading.cost_bps:g} bp."
    )
    if run.facts.headline.method != "single":
        reading += (
            " These are the winner's figures on all its test rows, which are selection-biased; "
            "the Sharpe ratio at the top is not."
        )
    return Table("Trading figures", reading, ["After costs", *columns], rows, range(1, 1 + len(columns)))


@sections.chart("costs", "Paths", 30, needs="`trading`, with some trades", half_width=True)
def cost_chart(run: SavedRun) -> Chart | None:
    if not (trading := run.facts.trading):
        return None
    rows = median_path(run)
    gross, turnover, paid = rows["gross"].to_numpy(), rows["turnover"].to_numpy(), trading.cost_bps
    if not (turnover.any() and gross.std() > 0):
        return None
    even = 1e4 * gross.sum() / turnover.sum()
    costs = np.r_[np.linspace(0, max(min(1.25 * even, 200), 2 * paid, 5), 41), paid]
    weights, per_year = np.array([np.ones_like(costs), -costs / 1e4]), trading.periods_per_year
    deviations = np.sqrt(np.sum(weights * (np.cov(gross, turnover) @ weights), axis=0))
    sharpe = (gross.mean() - costs / 1e4 * turnover.mean()) / deviations * (per_year or 1) ** 0.5
    tip = kit.hover("%{y:.2f} at %{x:.3g} bp")
    traces = [
        kit.line("At other costs", kit.numbers(costs[:-1]), sharpe[:-1], kit.BLUE, **tip),
        kit.dots(f"This study, {paid:g} bp", [paid], sharpe[-1:], kit.INK, 10, **tip),
    ]
    y = kit.axis(f"Sharpe ratio, {'annual' if per_year else 'per step'}", **kit.ZERO_LINE)
    ending = f"It breaks even at {say.number(even)} bp." if even > 0 else "It loses money even with no costs."
    reading = f"The {_median_name(run)}'s Sharpe ratio if trading cost more, or less. {ending}"
    return Chart("Costs", reading, [kit.panel(traces, kit.axis("Cost of a trade, in basis points"), y, 300)])


@sections.chart("exposure", "Paths", 40, needs="`trading`", half_width=True)
def exposure_chart(run: SavedRun) -> Chart | None:
    if not run.facts.trading:
        return None
    rows = median_path(run)
    starts = np.unique(np.arange(_WINDOWS) * len(rows) // _WINDOWS)
    sizes, x = np.diff(starts, append=len(rows)), kit.times(kit.wall_times(rows["time"].iloc[starts]))
    styles = {
        "exposure": ("Gross", kit.BLUE, "solid"),
        "net_exposure": ("Net", kit.GREEN, "dot"),
        "turnover": ("Turnover a step", kit.AMBER, "solid"),
    }
    traces = [
        kit.line(name, x, np.add.reduceat(rows[column].to_numpy(), starts) / sizes, colour, 1.6, dash)
        | kit.hover(f"{name}: %{{y:.0%}}<br>%{{x}}")
        for column, (name, colour, dash) in styles.items()
    ]
    y = kit.axis("Share of capital", tickformat=".1~%", **kit.ZERO_LINE, rangemode="tozero")
    reading = (
        f"On the {_median_name(run)}, averaged over {say.counted(int(sizes.max()), 'step')}. "
        "Gross is long plus short. Net is long minus short: far from 0, it is a bet on the market."
    )
    return Chart("Exposure and turnover", reading, [kit.panel(traces, kit.time_axis(rows["time"]), y, 300)])


@sections.chart("entities", "Paths", 50, needs="`trading` and several entities")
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
    names, profits = list(shown["entity"]), shown["profit"]
    colours = [kit.BLUE if profit >= 0 else kit.RED for profit in profits]
    trace = kit.bars("Profit", kit.numbers(profits), list(range(len(names))), colours, orientation="h")
    trace |= kit.hover("%{hovertext}: %{x:.2%}", names)
    x = kit.axis("Profit, as a share of capital", tickformat=".2~%", showgrid=True)
    panel = kit.panel([trace], x, kit.named_axis(names), kit.rows_height(len(names)))
    return Chart("Profit by entity", reading, [panel])


@sections.METHOD.add(90)
def trading_method(run: SavedRun) -> str | None:
    if not (trading := run.facts.trading):
        return None
    per_year, rule = trading.periods_per_year, run.facts.study["trading"].get("position", "sign")
    lag, hold = say.counted(trading.lag, "step"), say.counted(trading.hold, "step")
    return (
        f"Predictions became positions by the rule “{rule}”, traded with a lag of {lag} and held for {hold}, "
        f"at {trading.cost_bps:g} bp of the amount traded; "
        + (f"ratios are annualised at {per_year:,g} periods a year." if per_year else "ratios are per step.")
    )


def _median_name(run: SavedRun) -> str:
    return "median path" if run.facts.paths > 1 else "backtest"
