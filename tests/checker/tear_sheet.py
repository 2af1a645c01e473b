"""Each path's figures, drawdowns, months and holdings, from its returns."""

from itertools import groupby

import numpy as np
import pandas as pd

from checker.metrics import hedged, sharpe


def median_path(figures):
    return figures["sharpe"].sort_values(kind="stable").index[(len(figures) - 1) // 2]


def check_paths(run, compare, result):
    """Returns the figures of each path."""
    prefix, returns = "" if result == "selected" else f"{result}_", run.returns(result)
    figures = pd.DataFrame([_of_path(rows, run.per_year) for _, rows in returns.groupby("path")])
    compare.table(f"{prefix}trading", run.tables[f"{prefix}trading"], figures)
    if (entities := run.tables.get(f"{prefix}entities")) is not None:
        profit = returns["net"].sum() / len(figures)
        compare.value(f"{prefix}entities.parquet, all profit", entities["profit"].sum(), profit)
    name = f"{prefix}holdings" if f"{prefix}holdings" in run.tables else "holdings"
    held = run.tables[name].assign(exposure=lambda rows: rows["weight"].abs())
    held = held.groupby(["path", "time"])[["exposure", "weight"]].sum()
    held = held.reindex(pd.MultiIndex.from_frame(returns[["path", "time"]]), fill_value=0)
    compare.column(f"{name}.parquet, exposure", held["exposure"], returns["exposure"])
    compare.column(f"{name}.parquet, net exposure", held["weight"], returns["net_exposure"])
    return figures


def check(run, compare):
    if (returns := run.returns("headline")) is None:
        return
    figures = check_paths(run, compare, "headline")
    path = median_path(figures)
    benchmark = _of_series(returns.loc[returns["path"] == path, "benchmark"].to_numpy(), run.per_year)
    found = {"path": path, "strategy": figures.loc[path].to_dict(), "benchmark": benchmark}
    compare.summary("trading.tear_sheet", found)
    said = run.tables["headline_drawdowns"]
    for path, rows in returns.groupby("path"):
        for series in ("net", "benchmark"):
            own = said[(said["path"] == path) & (said["series"] == series)]
            compare.table("headline_drawdowns", own, _worst_drawdowns(rows[series], list(rows["time"])))
    if returns["time"].dtype.kind == "M":
        keys = [
            returns["path"],
            returns["time"].dt.year.rename("year"),
            returns["time"].dt.month.rename("month"),
        ]
        months = (1 + returns[["net", "benchmark"]]).clip(0).groupby(keys).prod() - 1
        compare.table("headline_months", run.tables["headline_months"], months.reset_index())


def _equity(returns):
    return np.r_[1, (1 + returns).clip(0).cumprod()]


def _drawdown(returns):
    equity = _equity(returns)
    return (1 - equity / np.maximum.accumulate(equity))[1:]


def _worst_drawdowns(returns, times):
    depth, found = _drawdown(returns), []
    for below, places in groupby(range(len(times)), lambda place: depth[place] > 1e-12):
        if below:
            places = list(places)
            peak, trough, after = max(places[0] - 1, 0), max(places, key=depth.__getitem__), places[-1] + 1
            recovery = times[after] if after < len(times) else None
            found.append(
                (depth[trough], times[peak], times[trough], recovery, min(after, len(times) - 1) - peak)
            )
    found.sort(key=lambda one: -one[0])
    return pd.DataFrame(found[:5], columns=["depth", "peak", "trough", "recovery", "steps"], dtype=object)


def _finite(figures):
    return {name: value if np.isfinite(value) else np.nan for name, value in figures.items()}


def _of_series(returns, per_year):
    value, drawdown = _equity(returns)[-1], _drawdown(returns).max()
    annual = value ** (per_year / len(returns)) - 1
    figures = {
        "total_return": value - 1,
        "annual_return": annual,
        "annual_volatility": returns.std(ddof=1) * np.sqrt(per_year),
        "sharpe": sharpe(returns, per_year),
        "sortino": returns.mean() / np.sqrt(np.mean(returns.clip(None, 0) ** 2) / per_year),
        "max_drawdown": drawdown,
        "calmar": annual / drawdown,
        "value_at_risk": np.percentile(returns, 5),
        "expected_shortfall": np.sort(returns)[: (len(returns) - 1) // 20 + 1].mean(),
    }
    return _finite(figures)


def _of_path(rows, per_year):
    net, means = rows["net"].to_numpy(), rows.drop(columns="time").mean()
    beta, rest = hedged(net, rows["market"].to_numpy())
    figures = {
        "hedged_sharpe": sharpe(rest, per_year) if rest.std() > 1e-9 * net.std() else np.nan,
        "hit_rate": np.mean(net[rows["exposure"].shift() > 1e-12] > 0),
        "break_even_bps": 1e4 * means["gross"] / means["turnover"],
        "beta": beta,
        **means[["exposure", "net_exposure"]],
        **means[["turnover", "cost"]] * per_year,
        **means[["long", "short"]].add_suffix("_return") * per_year,
    }
    return _of_series(net, per_year) | _finite(figures)
