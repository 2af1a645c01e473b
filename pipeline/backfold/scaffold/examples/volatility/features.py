"""Next week's volatility of a stock index, from its recent moves."""

import numpy as np
import pandas as pd


def build(prices: pd.DataFrame) -> pd.DataFrame:
    """Gets the rows in time order. Features look back only; the target looks 5 trading days ahead."""
    index = prices["index"]
    returns = np.log(prices["close"]).groupby(index).diff()
    ranges = np.log(prices["high"] / prices["low"])

    def recent(values: pd.Series, days: int) -> pd.Series:
        return values.groupby(index).transform(lambda own: own.rolling(days).mean())

    table = prices[["date", "index"]].copy()
    for days in (1, 5, 22, 66):
        table[f"range_{days}d"] = np.log(recent(ranges, days))
    table["return_5d"] = recent(returns, 5)
    table["return_22d"] = recent(returns, 22)
    table = table.dropna()
    table["next_week_volatility"] = (np.log(252 * recent(returns**2, 5)) / 2).groupby(index).shift(-5)
    return table
