"""What trading the predictions earned, and what it cost."""

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.records import records
from backfold.report.sections import Card
from backfold.store.run_folder import SavedRun
from backfold.store.summary import Summary, TradingFacts
from backfold.trading.performance import equity

_MOST_ENTITIES, _WINDOWS = 24, 100


@sections.CARDS.add(40)
def trading_card(summary: Summary) -> Card | None:
    if not (trading := summary.trading):
        return None
    honest = trading.headline
    places = say.places_for(honest)
    unit = "Annual" if trading.periods_per_year else "Per step"
    detail = f"{unit}, {f'mean of {summary.paths:,} paths, ' * (summary.paths > 1)}with {_costs(trading)}"
    if bounds := say.interval(honest, places):
        detail += f"; 95% interval {bounds}"
    detail += ". A bp is 0.01%" * (" bp" in detail)
    return Card(
        "Trading",
        f"Sharpe {say.number(honest.value, places)}",
        detail,
        "neutral" if trading.cost_bps else "warn",
    )


@sections.chart("costs", "Paths", 30, needs="`trading`, with some trades", half_width=True)
def cost_chart(run: SavedRun) -> Chart | None:
    if not (trading := run.facts.trading):
        return None
    record = records(run)[0]
    gross, turnover = record.rows["gross"].to_numpy(), record.rows["turnover"].to_numpy()
    if not (turnover.any() and gross.std() > 0):
        return None
    even, paid = record.figures["break_even_bps"], 1e4 * record.figures["cost"] / record.figures["turnover"]
    costs = np.linspace(0, max(min(1.25 * even, 200), 2 * paid, 5), 41)
    weights, per_year = np.array([np.ones_like(costs), -costs / 1e4]), trading.periods_per_year
    deviations = np.sqrt(np.sum(weights * (np.cov(gross, turnover) @ weights), axis=0))
    sharpe = (gross.mean() - costs / 1e4 * turnover.mean()) / deviations * (per_year or 1) ** 0.5
    tip = kit.hover("%{y:.2f} at %{x:.3g} bp")
    traces = [
        kit.line("At other costs", kit.numbers(costs), sharpe, kit.BLUE, **tip),
        kit.dots(
            f"This study, {paid:.3g} bp", kit.numbers([paid]), [record.figures["sharpe"]], kit.INK, 10, **tip
        ),
    ]
    y = kit.axis(f"Sharpe ratio, {'annual' if per_year else 'per step'}", **kit.ZERO_LINE)
    ending = "It loses money even with no costs."
    if even > 0 and equity(gross)[-1] > 1:
        ending = f"Its mean return is 0 at {say.number(even, 2)} bp."
    reading = f"The Sharpe ratio of {record.path_name} if trading cost more, or less. {ending}"
    reading += " Borrowing is counted as a cost of the trades." * bool(trading.borrow_bps)
    x = kit.axis("Cost of a trade, in basis points")
    data = pd.DataFrame({"Cost, bp": costs, f"Sharpe ratio of {record.path_name}": sharpe})
    return Chart(record.titled("Costs"), reading, [kit.panel(traces, x, y, 300)], data)


@sections.chart("exposure", "Paths", 40, needs="`trading`", half_width=True)
def exposure_chart(run: SavedRun) -> Chart | None:
    if not run.facts.trading:
        return None
    record = records(run)[0]
    rows = record.rows
    starts = np.unique(np.arange(_WINDOWS) * len(rows) // _WINDOWS)
    sizes, x = np.diff(starts, append=len(rows)), kit.times(kit.wall_times(rows["time"].iloc[starts]))
    styles = {
        "exposure": ("Gross", kit.BLUE, "solid"),
        "net_exposure": ("Net", kit.GREEN, "dot"),
        "turnover": ("Turnover a step", kit.AMBER, "solid"),
    }
    means = {
        name: np.add.reduceat(rows[column].to_numpy(), starts) / sizes
        for column, (name, *_) in styles.items()
    }
    traces = [
        kit.line(name, x, means[name], colour, 1.6, dash) | kit.hover(f"{name}: %{{y:.0%}}<br>%{{x}}")
        for name, colour, dash in styles.values()
    ]
    y = kit.axis("Share of capital", tickformat=".1~%", **kit.ZERO_LINE, rangemode="tozero")
    reading = (
        f"On {record.path_name}, averaged over {say.counted(int(sizes.max()), 'step')}. "
        "Gross is long plus short. Net is long minus short: far from 0, it is a bet on the market."
    )
    return Chart(
        record.titled("Exposure and turnover"),
        reading,
        [kit.panel(traces, kit.time_axis(rows["time"]), y, 300)],
        pd.DataFrame({"From": rows["time"].array[starts], **means}),
    )


@sections.chart("entities", "Paths", 50, needs="`trading` and several entities")
def entity_chart(run: SavedRun) -> Chart | None:
    table = run.tables.get("headline_entities", run.tables.get("entities"))
    if table is None or len(table) < 2:
        return None
    shown = table = table.sort_values("profit", ascending=False)
    reading = "Each entity's net returns, added up and averaged over the paths."
    if "headline_entities" not in run.tables and run.facts.headline.method != "single":
        reading += " These are the selected candidate's, and so selection-biased."
    if (total := table["profit"].sum()) > 0:
        best = table.iloc[0]
        reading += (
            f" The best, {say.clipped(best['entity'], 40)}, made {best['profit'] / total:,.0%} of the profit"
            f"{', as others lost money' * bool(best['profit'] > total)}."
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
    return Chart(
        "Profit by entity",
        reading,
        [panel],
        kit.data(table, entity="Entity", profit="Profit, as a share of capital"),
    )


_VARIED_RULES = (
    " The trading rules were part of the search. The headline trades each period by the rules of the "
    "candidate that was chosen without it, in one account that pays for every change."
)


@sections.METHOD.add(90)
def trading_method(run: SavedRun) -> str | None:
    if not (trading := run.facts.trading):
        return None
    stated = trading.as_dict() if trading.varied else run.facts.study["trading"]
    per_year, rule = trading.periods_per_year, stated.get("position", "sign")
    if isinstance(rule, dict):
        sizes = {side: f"{100 * size:g}%" if isinstance(size, float) else size for side, size in rule.items()}
        rule = ", ".join(f"{side} {size}" for side, size in sizes.items() if size)
    held = "held until the label's barrier"
    if trading.rebalance or trading.hold:
        held = (
            f"rebalanced every {say.span(trading.rebalance)}"
            if trading.rebalance
            else f"held for {say.span(trading.hold)}"
        )
    volatility = stated.get("target_volatility")
    whose = "The best candidate's predictions" if trading.varied else "Predictions"
    return (
        f"{whose} became positions by the rule “{rule}”, traded with a lag of "
        f"{say.counted(trading.lag, 'step')} and {held}, with {_costs(trading)}; "
        + (f"they were scaled to a volatility of {100 * volatility:g}% a year; " if volatility else "")
        + (f"ratios are annualised at {per_year:,g} periods a year." if per_year else "ratios are per step.")
        + _VARIED_RULES * bool(trading.varied)
    )


def _costs(trading: TradingFacts) -> str:
    def rate(given: float | str, unit: str) -> str:
        return (
            f"from the column “{say.clipped(given, 40)}”"
            if isinstance(given, str)
            else f"of {given:g} {unit}"
        )

    borrowing = f" and borrowing fees {rate(trading.borrow_bps, 'bp a year')}" * bool(trading.borrow_bps)
    return (f"costs {rate(trading.cost_bps, 'bp')}" if trading.cost_bps else "no trading costs") + borrowing
