"""What makes ranking and trading quick gives the answers of the plain way."""

import pickle
import threading
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.metrics import scorer
from backfold.metrics.threads import in_threads
from backfold.store import lazy_tables
from backfold.trading import ranks, simulation
from backfold.trading.sums import Intervals

VALUES = {
    "spread": lambda random, size: random.normal(size=size),
    "tied": lambda random, size: random.choice([-1.5, -0.0, 0.0, 2.0], size),
    "last digits": lambda random, size: (
        random.choice([-3, 1], size) + random.integers(9, size=size) * 2.0**-51
    ),
    "extreme": lambda random, size: random.choice([-np.inf, -1e308, -5e-324, 0, 5e-324, 1e308, np.inf], size),
    "whole": lambda random, size: random.integers(-3, 3, size),
}


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("sizes", [[40] * 30, [1, 3, 700, 1, 1, 20, 2, 300, 17], [1] * 50, [900], []])
def test_ranks_equal_scipys(kind, sizes, monkeypatch):
    monkeypatch.setattr(ranks, "_RANKED_AT_ONCE", 500)
    monkeypatch.setattr(ranks, "_SORTED_AT_ONCE", 30)
    edges = np.cumsum([0, *sizes])
    values = VALUES[kind](np.random.default_rng(0), (edges[-1], 3)).T
    found = ranks.rank(values, edges[:-1])
    for start, stop in pairwise(edges):
        own = values[:, start:stop]
        mean, least, most = (rankdata(own, method, axis=1) for method in ("average", "min", "max"))
        assert (found.centred[:, start:stop] == mean - (stop - start + 1) / 2).all()
        assert (found.between(start, stop).tied == most - least + 1).all()
        assert stop - start == 1 or found.between(start + 1, stop) is None


@pytest.mark.parametrize("size", [1e-4, 1, 1e9])
def test_sums_of_open_intervals_lose_no_digits_and_end_at_zero(size):
    random = np.random.default_rng(0)
    first, values = np.arange(5000), size * random.uniform(0.5, 1, (5000, 2)) * [1, -1]
    stop = first + random.integers(300, size=5000)
    expected = [values[(first <= place) & (place < stop)].sum(axis=0) for place in range(0, 5400, 50)]
    np.testing.assert_allclose(Intervals.of(first, stop, 5400).sums(values, 300)[::50], expected, rtol=1e-11)


def test_threads_keep_the_order_and_the_error_handling_and_pass_on_a_fault():
    both = threading.Barrier(2, timeout=60)

    def reciprocal(number):
        both.wait()
        return np.float64(1) / number

    with np.errstate(divide="raise"):
        assert in_threads(reciprocal, [1, 2, 4, 8], 2) == [1, 0.5, 0.25, 0.125]
        for numbers in ([0, 1], [1, 0]):
            with pytest.raises(FloatingPointError):
                in_threads(reciprocal, numbers, 2)


def panel(ragged):
    """With `ragged`, prices are missing here and there, and one entity's stay away for a whole group."""
    random, steps, entities = np.random.default_rng(0), 120, 6
    frame = pd.DataFrame(random.normal(size=(steps * entities, 3)), columns=["x1", "x2", "y"])
    frame["time"], frame["entity"] = np.divmod(np.arange(len(frame)), entities)
    frame["price"] = np.exp(random.normal(0, 0.02, (steps, entities)).cumsum(axis=0)).ravel()
    away = (frame["entity"] == 0) & frame["time"].between(27, 65)
    return frame[~away & (random.random(len(frame)) > 0.05)] if ragged else frame


def run(frame, trading):
    return bf.backtest(
        frame,
        Ridge(),
        grid={"alpha": [1, 300, 1e4], "positive": [False, True]},
        time="time",
        entity="entity",
        target="y",
        features=["x1", "x2"],
        horizon=2,
        cv=bf.CPCV(4, 2, embargo=9),
        metrics=["net_sharpe", "rank_ic"],
        trading={"price": "price", "cost_bps": 5} | trading,
        checks=[],
        baselines=["constant"],
        deploy=False,
        workers=0,
    )


@pytest.mark.parametrize(
    ("ragged", "trading", "crash"),
    [
        (False, {"position": "long_short"}, False),
        (True, {"position": {"top": 2, "bottom": 1}}, False),
        (True, {"position": "proportional", "rebalance": 3}, False),
        (False, {"position": "sign", "hold": 1}, True),
    ],
)
def test_sharing_and_threads_change_no_score_and_no_table(ragged, trading, crash, monkeypatch):
    frame, scored, score = panel(ragged), [], scorer.Scorer.score
    if crash:
        frame.loc[frame["time"].between(12, 40), "price"] *= np.where(frame["entity"] == 1, 1000, 1)[72:246]

    def checked(self, test_set, train, forecasts):
        scores = score(self, test_set, train, forecasts)
        for column, rows in enumerate(test_set.choices, len(self.names)):
            places = test_set.rows.index(self.table.timeline).searchsorted(rows.index(self.table.timeline))
            if not len(places):
                continue
            alone = score(self, scorer.TestSet(rows), train, forecasts[..., places])
            np.testing.assert_allclose(scores[:, column], alone[:, 0], rtol=1e-9, atol=1e-12)
            scored.append(self)
        return scores

    plain = run(frame, trading)
    monkeypatch.setattr(scorer.Scorer, "score", checked)
    monkeypatch.setattr(scorer.Scorer, "_cores", 2)
    monkeypatch.setattr(scorer, "_FEWEST_THREADED_ROWS", 1)
    monkeypatch.setattr(scorer, "_SIGNALS_AT_ONCE", 1)
    monkeypatch.setattr(simulation, "_HELD_ROWS", 1)
    monkeypatch.setattr(lazy_tables, "PIECE_ROWS", 300)
    quick = run(frame, trading)
    assert len(scored) >= 8
    assert (quick.split_returns["gross"] == -1).any() == crash
    assert (scored[0].threads(100), pickle.loads(pickle.dumps(scored[0])).threads(100)) == (2, 1)
    for name in plain.summary["tables"]:
        pd.testing.assert_frame_equal(getattr(quick, name), getattr(plain, name), check_exact=True, obj=name)
