"""No holding depends on a later row."""

import numpy as np
import pandas as pd
import pytest

import backfold as bf
from trading.markets import KINDS, drawn, holdings, trade

N = int(__import__("os").environ.get("N", 1))


@pytest.mark.parametrize("seed", range(N * 4 * len(KINDS)))
def test_later_rows_change_no_earlier_holding(seed):
    random, table, trading = drawn(seed)
    keys, columns = {}, ["price", "view", "y", "spread", "fee", "primary", "size"]
    if seed % 3 and table["y"].notna().all():
        table, columns = table.drop(columns="y"), [name for name in columns if name != "y"]
        keys = {"label": {"kind": "forward_return", "column": "price"}, "horizon": 1 + seed % 4}
    times = table["time"].unique()
    # A day's end, since only the calendar says that a step is its period's last.
    cut = times[int(len(times) * random.uniform(0.5, 0.9))].normalize() + pd.Timedelta("23h")
    later = table["time"] > cut
    changed = table.copy()
    for name in [*columns, "universe"]:
        changed.loc[later, name] = random.permutation(table.loc[later, name])
    delisted = table[~later | (table["entity"] == "e0")]

    def held(rows):
        found = holdings(trade(rows, trading, bf.Holdout("3W"), **keys))
        return found.reindex(times[times <= cut], columns=table["entity"].unique()).fillna(0)

    whole = held(table)
    assert whole.to_numpy().any()
    for other in (changed, delisted, table[~later]):
        np.testing.assert_allclose(held(other), whole, rtol=1e-9, atol=1e-12)
