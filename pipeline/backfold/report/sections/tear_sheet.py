"""The tear sheet's tables. Each column or row is one real path, so no drawdown is an average."""

import calendar
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backfold.report import sections
from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.records import Record, records
from backfold.report.sections import Table
from backfold.store.lazy_tables import rows_of
from backfold.store.run_folder import SavedRun
from backfold.trading.performance import TAIL, equity, monthly_returns, return_figures, worst_drawdowns

_MOST_PATHS, _BENCHMARK_DRAWDOWNS = 25, 3
_ratio, _small = partial(say.number, places=2), partial(say.percent, places=2)


@sections.table("trading", "Paths", 20)
def figures_table(run: SavedRun) -> Table | None:
    if not (shown := records(run)):
        return None
    assert run.facts.trading
    first, several = shown[0], run.facts.paths > 1
    per, rate = _rate(first)
    sharpe = partial(say.number, places=say.places_for(run.facts.trading.headline))
    measures: dict[str, tuple[str, Callable[[Any], str]]] = {
        "total_return": ("Total return", say.percent),
        "annual_return": (f"Return {per}, compounded", rate),
        "annual_volatility": (f"Volatility {per}", rate),
        "sharpe": (f"Sharpe ratio {per}{', this path' * several}", sharpe),
        **({"mean_sharpe": (f"Sharpe ratio, mean of {run.facts.paths:,} paths", sharpe)} if several else {}),
        "hedged_sharpe": ("Sharpe ratio, market hedged out", sharpe),
        "sortino": (f"Sortino ratio {per}", _ratio),
        "calmar": ("Calmar ratio", _ratio if first.per_year else say.number),
        "max_drawdown": ("Deepest drawdown", say.percent),
        "value_at_risk": (f"Value at risk a step, {1 - TAIL:.0%}", _small),
        "expected_shortfall": (f"Expected shortfall a step, {1 - TAIL:.0%}", _small),
        "hit_rate": ("Invested steps with a gain", say.percent),
        "beta": ("Beta to the market", _ratio),
        "turnover": (f"Turnover, times capital {per}", say.number),
        "break_even_bps": ("Break-even cost, bp", lambda cost: "none" if cost <= 0 else say.number(cost)),
    }
    columns = [
        (one.name + f", path {one.path}" * several, one.figures | {"mean_sharpe": one.sharpe.mean()})
        for one in shown
    ]
    columns.insert(1, (first.benchmark_name, return_figures(first.benchmark, first.per_year or 1)))
    rows = [
        [name, *(show(figures[key]) if key in figures else "" for _, figures in columns)]
        for key, (name, show) in measures.items()
    ]
    names = ["After costs", *(name for name, _ in columns)]
    return Table(first.titled("Trading figures"), _about_figures(shown), names, rows, range(1, len(names)))


def _about_figures(shown: list[Record]) -> str:
    first, time = shown[0], shown[0].rows["time"]
    sentences = [f"{say.counted(len(time), 'step')}, from {say.period(time.iloc[0], time.iloc[-1])}."]
    if len(first.sharpe) > 1:
        sentences.append("Each column is one real path, the median by Sharpe ratio.")
        if not first.selection_biased:
            sentences.append("The Sharpe ratio at the top of the page is the strategy's mean over the paths.")
    sentences.append(f"The worst {TAIL:.0%} of steps begin at the value at risk, and average the shortfall.")
    if shown[-1].selection_biased:
        sentences.append("The best candidate was selected on these rows, so do not quote its figures.")
    if not first.per_year:
        sentences.append("The times are numbers, so yearly figures need periods_per_year in the study.")
    elif len(time) < first.per_year:
        sentences.append("The record is shorter than a year, so the yearly figures are extrapolated.")
    if len(ruined := np.flatnonzero(equity(first.rows["net"].to_numpy()) == 0)):
        sentences.append(f"The account lost everything at {say.moment(time.iloc[ruined[0]])}.")
    return " ".join(sentences)


def _rate(record: Record) -> tuple[str, Callable[[Any], str]]:
    return ("a year", say.percent) if record.per_year else ("a step", partial(say.percent, places=3))


@sections.table("drawdowns", "Paths", 22)
def drawdown_table(run: SavedRun) -> Table | None:
    if not (shown := records(run)):
        return None
    record, time = shown[0], shown[0].rows["time"]
    own = _drawdown_rows(worst_drawdowns(time, record.rows["net"].to_numpy()))
    others = _drawdown_rows(worst_drawdowns(time, record.benchmark, _BENCHMARK_DRAWDOWNS))
    if not own:
        return None
    rows = [["Strategy", *row] for row in own] + [[record.benchmark_name, *row] for row in others]
    reading = (
        f"The deepest losses from a peak on {record.path_name}. "
        "The length runs from the peak until it is regained, or until the record ends."
    )
    styles = [""] * len(own) + ["benchmark"] * len(others)
    columns = ["Of", "Depth", "Peak", "Trough", "Recovery", "Length"]
    return Table(record.titled("Worst drawdowns"), reading, columns, rows, (1, 5), row_styles=styles)


def _drawdown_rows(table: pd.DataFrame) -> list[list[str]]:
    return [
        [
            say.percent(depth),
            say.moment(peak),
            say.moment(trough),
            "not yet" if pd.isna(recovery) else say.moment(recovery),
            say.counted(steps, "step") + " so far" * pd.isna(recovery),
        ]
        for depth, peak, trough, recovery, steps in table.itertuples(index=False)
    ]


@sections.table("months", "Paths", 24)
def month_table(run: SavedRun) -> Table | None:
    if not (shown := records(run)) or not kit.is_dated(shown[0].rows["time"]):
        return None
    record, rows = shown[0], []
    months = monthly_returns(record.rows["time"], record.rows[["net"]].assign(benchmark=record.benchmark))
    for year, own in months.groupby("year"):
        cells = dict(zip(own["month"], map(say.percent, own["net"]), strict=True))
        totals = (say.percent(equity(own[name].to_numpy())[-1] - 1) for name in ("net", "benchmark"))
        rows.append([str(year), *totals, *(cells.get(month, "") for month in range(1, 13))])
    columns = ["Year", "Strategy", record.benchmark_name, *calendar.month_abbr[1:]]
    reading = f"After costs, on {record.path_name}. The first and last month and year may be partial."
    return Table(record.titled("Returns by year and month"), reading, columns, rows, range(1, len(columns)))


@sections.table("sides", "Paths", 26)
def side_table(run: SavedRun) -> Table | None:
    if not (shown := records(run)) or "long" not in shown[0].rows:
        return None
    record, figures, (per, rate) = shown[0], shown[0].figures, _rate(shown[0])
    long, short, cost = figures["long_return"], figures["short_return"], figures["cost"]
    gross, net = figures["exposure"], figures["net_exposure"]
    rows = [
        ["Long side", rate(long), say.percent((gross + net) / 2)],
        ["Short side", rate(short), say.percent((net - gross) / 2)],
        ["Costs", rate(-cost), ""],
        ["Net", rate(long + short - cost), say.percent(net)],
    ]
    reading = (
        f"Shares of the account on {record.path_name}. "
        "These returns are not compounded, so that they add up, and the net one differs from that above."
    )
    columns = ["Part", f"Mean return {per}", "Mean exposure"]
    return Table(record.titled("Long and short sides"), reading, columns, rows, (1, 2))


@sections.table("each_path", "Paths", 60)
def path_table(run: SavedRun) -> Table | None:
    if not (trading := run.facts.trading) or run.facts.paths < 2:
        return None
    record, rows = records(run)[0], []
    ranked, (per, rate) = record.sharpe.sort_values(kind="stable").index, _rate(record)
    for path in ranked[kit.evenly(len(ranked), _MOST_PATHS)]:
        own = rows_of(record.table, path, ["time", "net"])
        figures = return_figures(net := own["net"].to_numpy(), record.per_year or 1)
        (deepest,) = _drawdown_rows(worst_drawdowns(own["time"], net, 1)) or [[say.percent(0), *[""] * 4]]
        sharpe = say.number(figures["sharpe"], say.places_for(trading.headline))
        rows.append([str(path), sharpe, rate(figures["annual_return"]), *deepest[:4]])
    columns = ["Path", "Sharpe ratio", f"Return {per}", "Deepest drawdown", "Peak", "Trough", "Recovery"]
    reading = "From the lowest Sharpe ratio to the highest. The paths cover the same rows with other models."
    reading += f" {len(rows)} of the {len(ranked):,} are shown." * (len(rows) < len(ranked))
    return Table(record.titled("Each path"), reading, columns, rows, (1, 2, 3))
