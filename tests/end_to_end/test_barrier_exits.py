"""A trade on a triple-barrier label leaves at the barrier."""

import numpy as np
import pandas as pd
import pytest

import backfold as bf


def traded(side, bar, keys):
    """Every tenth bar is an event, at a price of 100. Two bars after every other event comes `bar`."""
    frame = pd.DataFrame({"t": pd.bdate_range("2020-01-01", periods=400), "side": side, "p": 0.9})
    frame[["open", "high", "low", "close"]] = 100.0
    frame.loc[frame.index % 20 == 2, ["open", "high", "low", "close"]] = bar
    label = {"kind": "triple_barrier", "column": "close", "high": "high", "low": "low", "when": "event"}
    study = {
        "data": {
            "time": "t",
            "target": "y",
            "horizon": 5,
            "label": label | {"upper": 0.02, "lower": 0.02} | keys,
        },
        "models": {"m": {"column": "p"}},
        "split": {"scheme": "purged_kfold", "splits": 3},
        "trading": {"price": "close", "lag": 0, "side": "side"},
        "checks": [],
        "cluster": {"workers": 0},
        "store": None,
    }
    return frame.assign(event=frame.index % 10 == 0), study


@pytest.mark.parametrize(
    ("side", "bar", "keys", "earned"),
    [
        (1, [100, 105, 99, 101], {}, 0.02),
        (-1, [100, 105, 99, 101], {}, -0.02),
        (-1, [100, 101, 95, 99], {"side": "side"}, 0.02),
        (1, [104, 106, 103, 105], {}, 0.03),
        (-1, [104, 106, 103, 105], {"open": "open"}, -0.04),
    ],
)
def test_a_trade_earns_its_barrier(tmp_path, side, bar, keys, earned):
    frame, study = traded(side, bar, keys)
    net = bf.Study(study, frame).run(tmp_path / "out").returns["net"]
    assert (net != 0).sum() == 20
    np.testing.assert_allclose(net[net != 0], earned)
