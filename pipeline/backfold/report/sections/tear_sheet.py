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
_DATES = {"peak": "Peak", "trough": "Trough", "recovery": "Recovery"}
_ratio, _percent = partial(say.number, places=2), partial(say.percent, places=2)


@sections.table("trading", "Paths", 20)
def figures_table(run: SavedRun) -> Table | None:
    if not (shown := records(run)):
        return None
    assert run.facts.trading
    first, several = shown[0], run.facts.paths > 1
    per, rate = _rate(first)
    sharpe = partial(say.number, places=say.places_for(run.facts.trading.headline))
    measures: dict[str, tuple[str, Callable[[Any], str]]] = {
        "total_return": ("Total return", _percent),
        "annual_return": (f"Return {per}, compounded", rate),
        "annual_volatility": (f"Volatility {per}", rate),
        "sharpe": (f"Sharpe ratio {per}{', this path' * several}", sharpe),
        **({"mean_sharpe": (f"Sharpe ratio, mean of {run.facts.paths:,} paths", sharpe)} if several else {}),
        "hedged_sharpe": (f"Sharpe ratio{', this path' * several}, market hedged out", sharpe),
        "sortino": (f"Sortino ratio {per}", _ratio),
        "calmar": ("Calmar ratio", _ratio if first.per_year else partial(say.number, places=4)),
        "max_drawdown": ("Deepest drawdown", _percent),
        "peak": ("It began after", say.moment),
        "trough": ("It was deepest at", say.moment),
        "value_at_risk": (f"Value at risk a step, {1 - TAIL:.0%}", _percent),
        "expected_shortfall": (f"Expected shortfall a step, {1 - TAIL:.0%}", _percent),
        "hit_rate": ("Invested steps with a gain", _percent),
        "beta": ("Beta to the market", _ratio),
        "turnover": (f"Turnover, times capital {per}", _ratio),
        "break_even_bps": ("Break-even cost, bp", lambda cost: "none" if cost <= 0 else _ratio(cost)),
    }
    columns = [
        (
            one.name + f", path {one.path}" * several,
            one.figures | {"mean_sharpe": one.sharpe.mean()} | _dates(one, one.rows["net"].to_numpy()),
        )
        for one in shown
    ]
    benchmark = return_figures(first.benchmark, first.per_year or 1) | _dates(first, first.benchmark)
    columns.insert(1, (first.benchmark_name, benchmark))
    rows = [
        [name, *(show(figures[key]) if key in figures else "" for _, figures in columns)]
        for key, (name, show) in measures.items()
    ]
    names = ["After costs", *(name for name, _ in columns)]
    headings = {key: name for key, (name, _) in measures.items()}
    data = kit.data(pd.DataFrame([figures | {"of": name} for name, figures in columns]), of="Of", **headings)
    return Table(
        first.titled("Trading figures"), _about_figures(shown), names, rows, range(1, len(names)), data=data
    )


def _dates(record: Record, returns: np.ndarray) -> dict[str, Any]:
    """Of the deepest drawdown, if there is one."""
    deepest = worst_drawdowns(record.rows["time"], returns, 1)
    return {key: deepest[key].iloc[0] for key in ("peak", "trough") if len(deepest)}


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
    return ("a year", _percent) if record.per_year else ("a step", partial(say.percent, places=3))


@sections.table("drawdowns", "Paths", 22)
def drawdown_table(run: SavedRun) -> Table | None:
    if not (shown := records(run)):
        return None
    record, time = shown[0], shown[0].rows["time"]
    own = worst_drawdowns(time, record.rows["net"].to_numpy()).assign(of="Strategy")
    others = worst_drawdowns(time, record.benchmark, _BENCHMARK_DRAWDOWNS).assign(of=record.benchmark_name)
    if own.empty:
        return None
    falls = pd.concat([own, others])
    rows = [[name, *row] for name, row in zip(falls["of"], _drawdown_rows(falls), strict=True)]
    reading = (
        f"The deepest losses from a peak on {record.path_name}. "
        "The length runs from the peak until it is regained, or until the record ends."
    )
    styles = [""] * len(own) + ["benchmark"] * len(others)
    columns = ["Of", "Depth", "Peak", "Trough", "Recovery", "Length"]
    data = kit.data(falls, of="Of", depth="Depth", **_DATES, steps="Steps")
    return Table(
        record.titled("Worst drawdowns"), reading, columns, rows, (1, 5), row_styles=styles, data=data
    )


def _drawdown_rows(table: pd.DataFrame) -> list[list[str]]:
    return [
        [
            _percent(depth),
            say.moment(peak),
            say.moment(trough),
            "not yet" if pd.isna(recovery) else say.moment(recovery),
            say.counted(steps, "step") + " so far" * pd.isna(recovery),
        ]
        for depth, peak, trough, recovery, steps in table[["depth", *_DATES, "steps"]].itertuples(index=False)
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
    data = kit.data(months, year="Year", month="Month", net="Strategy", benchmark=record.benchmark_name)
    return Table(
        record.titled("Returns by year and month"), reading, columns, rows, range(1, len(columns)), data=data
    )


@sections.table("sides", "Paths", 26)
def side_table(run: SavedRun) -> Table | None:
    if not (shown := records(run)) or "long" not in shown[0].rows:
        return None
    record, figures, (per, rate) = shown[0], shown[0].figures, _rate(shown[0])
    long, short, cost = figures["long_return"], figures["short_return"], figures["cost"]
    gross, net = figures["exposure"], figures["net_exposure"]
    parts = [
        ("Long side", long, (gross + net) / 2),
        ("Short side", short, (net - gross) / 2),
        ("Costs", -cost, np.nan),
        ("Net", long + short - cost, net),
    ]
    rows = [[name, rate(gain), _percent(share) if say.known(share) else ""] for name, gain, share in parts]
    reading = (
        f"Shares of the account on {record.path_name}. "
        "These returns are not compounded, so that they add up, and the net one differs from that above."
    )
    columns = ["Part", f"Mean return {per}", "Mean exposure"]
    return Table(
        record.titled("Long and short sides"),
        reading,
        columns,
        rows,
        (1, 2),
        data=pd.DataFrame(parts, columns=columns),
    )


@sections.table("each_path", "Paths", 60)
def path_table(run: SavedRun) -> Table | None:
    if not (trading := run.facts.trading) or run.facts.paths < 2:
        return None
    record, rows, exact = records(run)[0], [], []
    ranked, (per, rate) = record.sharpe.sort_values(kind="stable").index, _rate(record)
    for path in ranked[kit.evenly(len(ranked), _MOST_PATHS)]:
        own = rows_of(record.table, path, ["time", "net"])
        figures = return_figures(net := own["net"].to_numpy(), record.per_year or 1)
        fall = worst_drawdowns(own["time"], net, 1)
        (deepest,) = _drawdown_rows(fall) or [[_percent(0), *[""] * 4]]
        dates = fall[list(_DATES)].iloc[0].tolist() if len(fall) else [None] * len(_DATES)
        exact.append([path, figures["sharpe"], figures["annual_return"], figures["max_drawdown"], *dates])
        sharpe = say.number(figures["sharpe"], say.places_for(trading.headline))
        rows.append([str(path), sharpe, rate(figures["annual_return"]), *deepest[:4]])
    columns = ["Path", "Sharpe ratio", f"Return {per}", "Deepest drawdown", "Peak", "Trough", "Recovery"]
    reading = "From the lowest Sharpe ratio to the highest. The paths cover the same rows with other models."
    reading += " The Sharpe ratio at the top of the page is the mean of all paths." * (
        not record.selection_biased
    )
    reading += f" {len(rows)} of the {len(ranked):,} are shown." * (len(rows) < len(ranked))
    return Table(
        record.titled("Each path"),
        reading,
        columns,
        rows,
        (1, 2, 3),
        data=pd.DataFrame(exact, columns=columns),
    )
