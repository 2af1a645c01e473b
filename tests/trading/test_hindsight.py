"""No holding depends on a later row."""

import numpy as np
import pandas as pd
import pytest

import backfold as bf
from trading.markets import KINDS, drawn, holdings, trade, with_bars


@pytest.mark.parametrize("seed", range(3 * len(KINDS)))
def test_later_rows_change_no_earlier_holding(seed):
    random, table, trading = drawn(seed)
    keys = {}
    if seed % 3:
        label = {"kind": "forward_return", "column": "price", "when": "event"}
        table, barriers = with_bars(random, table, within_bars=True)
        if seed % 3 == 2:
            label, table["view"] = barriers, np.where(table["view"] < 0, -1, 1)
            trading = {key: value for key, value in trading.items() if key not in ("hold", "rebalance")}
        table, keys = table.drop(columns="y"), {"label": label, "horizon": 1 + seed % 4}
    times = table["time"].unique()
    # A day's end, since only the calendar says that a step is its period's last.
    cut = times[int(len(times) * random.uniform(0.5, 0.9))].normalize() + pd.Timedelta("23h")
    later = table["time"] > cut
    changed = table.copy()
    others = table.columns.drop(["time", "entity", "index"])
    shuffled = table.loc[later, others].sample(frac=1, random_state=random)
    changed.loc[later, others] = shuffled.set_axis(table.index[later])
    delisted = table[~later | (table["entity"] == "e0")]

    def held(rows):
        found = holdings(trade(rows, trading, bf.Holdout("3W"), **keys))
        return found.reindex(times[times <= cut], columns=table["entity"].unique()).fillna(0)

    whole = held(table)
    assert whole.to_numpy().any()
    for other in (changed, delisted, table[~later]):
        np.testing.assert_allclose(held(other), whole, rtol=1e-9, atol=1e-12)
