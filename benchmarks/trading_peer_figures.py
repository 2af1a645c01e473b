"""What bt, empyrical and alphalens make of the prices and signals in a folder.

`benchmarks.trading_peers` runs this file in the peers' own environment. It shares no code with backfold.
"""

import json
import sys
from pathlib import Path

import bt
import empyrical
import pandas as pd
from alphalens import performance, utils


def equity(prices, signals, top, bottom, lag):
    """Of equal weights in the highest and lowest signals at each month end, traded `lag` days later."""
    months = signals.index.month
    ranks = signals[:-1][months[:-1] != months[1:]].rank(axis=1)
    sides = 2 if bottom else 1
    weights = (ranks > len(ranks.columns) - top) / top / sides
    if bottom:
        weights -= (ranks <= bottom) / bottom / sides
    weights.index = prices.index[prices.index.get_indexer(weights.index) + lag]
    strategy = bt.Strategy("peer", [bt.algos.WeighTarget(weights), bt.algos.Rebalance()])
    test = bt.Backtest(strategy, prices, integer_positions=False, progress_bar=False)
    test.run()
    return test.strategy.values[prices.index] / test.initial_capital


def ratios(returns):
    return {
        "annual_return": empyrical.annual_return(returns),
        "annual_volatility": empyrical.annual_volatility(returns),
        "sharpe": empyrical.sharpe_ratio(returns),
        "sortino": empyrical.sortino_ratio(returns),
        "calmar": empyrical.calmar_ratio(returns),
        "total_return": empyrical.cum_returns_final(returns),
        "max_drawdown": -empyrical.max_drawdown(returns),
        "value_at_risk": empyrical.value_at_risk(returns),
        "expected_shortfall": empyrical.conditional_value_at_risk(returns),
    }


def factor_figures(prices, signals, horizons):
    """In the layout of backfold's tables."""
    factor, ics, quantiles, summaries = signals.stack().rename_axis(["date", "asset"]), {}, {}, {}
    # One horizon at a time, since alphalens drops a row that lacks any of its returns.
    for horizon in sorted(horizons, reverse=True):
        rows = utils.get_clean_factor_and_forward_returns(
            factor, prices, periods=[horizon], filter_zscore=None
        )
        ic = ics[horizon] = performance.factor_information_coefficient(rows).iloc[:, 0].dropna()
        quantiles[horizon] = performance.mean_return_by_quantile(rows)[0].iloc[:, 0]
        by_date = performance.mean_return_by_quantile(rows, by_date=True)[0]
        # alphalens halves the spread, as for a portfolio with half of its capital on each side.
        spread = 2 * performance.compute_mean_returns_spread(by_date, 5, 1)[0].iloc[:, 0].mean()
        summaries[horizon] = {"ic": ic.mean(), "ic_ratio": ic.mean() / ic.std(), "spread": spread}
    rows = factor.to_frame("factor")
    quantile = utils.quantize_factor(rows)
    turnover = {f"quantile_{one}": performance.quantile_turnover(quantile, one) for one in range(1, 6)}
    turnover["rank_autocorrelation"] = performance.factor_rank_autocorrelation(rows)
    return {
        "factor_ic": pd.concat(ics, names=["horizon", "time"]).to_frame("ic"),
        "factor_quantiles": pd.concat(quantiles, names=["horizon", "quantile"]).to_frame("mean"),
        "factor_horizons": pd.DataFrame(summaries).T.rename_axis("horizon"),
        "factor_turnover": pd.DataFrame(turnover).dropna().rename_axis("time"),
    }


def main(folder):
    prices, signals = (pd.read_parquet(folder / f"{name}.parquet") for name in ("prices", "signals"))
    task = json.loads((folder / "task.json").read_text())
    curves = pd.DataFrame(
        {name: equity(prices, signals, **rule) for name, rule in task["portfolios"].items()}
    )
    returns = curves.pct_change().fillna(0)
    tables = {
        "equity": curves,
        "ratios": pd.DataFrame({name: ratios(returns[name]) for name in returns}),
        **factor_figures(prices, signals, task["horizons"]),
    }
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
