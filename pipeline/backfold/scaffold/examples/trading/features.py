"""Next month's return of a stock index, from its trend and volatility."""

import pandas as pd


def build(prices: pd.DataFrame) -> pd.DataFrame:
    """Gets the rows in time order. Every feature looks back only."""
    close = prices.groupby("index")["close"]
    moves = close.pct_change().groupby(prices["index"])
    table = prices[["date", "index", "close"]].copy()
    for days in (20, 60, 120):
        table[f"trend_{days}d"] = close.pct_change(days)
        table[f"volatility_{days}d"] = moves.rolling(days).std().droplevel(0)
    return table.dropna()
