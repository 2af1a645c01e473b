"""Running sums of hashes of what trading reads, so that the key of any stretch costs one subtraction."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.trading.market import Market

_ROWS_AT_ONCE = 2**17


def step_hashes(market: Market, times: np.ndarray, volatility: np.ndarray | None) -> np.ndarray:
    prices = market.prices
    before = np.roll(market.next_return, 1), np.roll(market.continues, 1)
    own = [prices.entity, prices.step, prices.price, *before, *prices.rates.values()]
    by_step = np.zeros(prices.steps + 2, np.uint64)
    np.add.at(by_step, prices.step + 1, _hashes(own))
    ended = np.flatnonzero(market.until < market.next_step)
    np.add.at(by_step, market.until[ended] + 1, _hashes([prices.entity[ended], market.until[ended]]))
    of_steps = [np.arange(prices.steps), market.returns]
    of_steps += [] if volatility is None else [volatility[:, 0]]
    by_step[1:-1] += _hashes(of_steps)
    by_step[1 : len(times) + 1] += _hashes([np.arange(len(times)), times])
    return np.cumsum(by_step)


def row_hashes(table: Table, closing_steps: np.ndarray) -> np.ndarray:
    frames = [one for one in (table.trading_columns, table.exits) if one is not None]
    columns = [np.arange(len(table)), table.timeline.step, closing_steps]
    columns += [column for frame in frames for _, column in frame.items()]
    return np.r_[np.uint64(0), np.cumsum(_hashes(columns))]


def _hashes(columns: list[Any]) -> np.ndarray:
    """Of each row. A few rows at a time stay in cache."""
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    parts = (
        frame.iloc[first : first + _ROWS_AT_ONCE] for first in range(0, max(1, len(frame)), _ROWS_AT_ONCE)
    )
    return np.concatenate([pd.util.hash_pandas_object(part, index=False).to_numpy() for part in parts])
