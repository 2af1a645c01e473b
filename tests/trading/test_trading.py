"""Returns of fitted models, with known answers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from account import Simulation
from backfold.trading.calendars import periods_per_year
from backfold.trading.performance import drawdowns, equity
from tables import panel, run


class Echo(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X["x0"]


def series(returns, views):
    prices = 100 * np.cumprod(1 + np.asarray(returns))
    return pd.DataFrame(
        {"t": range(len(prices)), "e": "a", "price": prices, "x0": views, "x1": 0.0, "y": 0.0}
    )


def test_drawdown_and_total_compound():
    assert drawdowns(np.array([-0.2, 0.1])).max() == pytest.approx(0.2)
    assert equity(np.array([1.5, -0.5]))[-1] == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (
            [
                day + pd.Timedelta(minutes=570 + 15 * bar)
                for day in pd.bdate_range("2021", periods=252)
                for bar in range(26)
            ],
            6552,
        ),
        (pd.bdate_range("2021", periods=10), 252),
        (pd.date_range("2021", periods=2000, freq="h"), 8760),
        (pd.date_range("2021", periods=100, freq="W"), 52),
        (pd.date_range("2021", periods=30, freq="ME"), 12),
    ],
)
def test_periods_a_year_come_from_the_timestamps(times, expected):
    assert periods_per_year(times) == expected


def test_overlapping_labels_are_not_taken_as_returns():
    table = series([0.01] * 60, [1.0 * (20 <= step < 30) for step in range(60)])
    result = run(table, Echo(), bf.PurgedKFold(3), horizon=5, trading={"price": "price"})
    assert result.trading["total_return"][0] == pytest.approx(0.1046, abs=3e-4)
    held_outright = run(table, Echo(), bf.PurgedKFold(3), horizon=5, trading={"price": "price", "hold": 1})
    assert held_outright.trading["total_return"][0] == pytest.approx(1.01**10 - 1)


def test_following_the_last_return_loses_on_every_traded_step():
    returns = [0.01, -0.01] * 20
    result = run(
        series(returns, returns), Echo(), bf.PurgedKFold(2), horizon=1, trading={"price": "price", "lag": 0}
    )
    assert result.returns["net"].tolist() == pytest.approx([0] + [-0.01] * 39)
    assert result.trading["hit_rate"][0] == 0


@pytest.mark.parametrize(("position", "hold", "lag"), [("sign", 2, 1), ("long_short", 3, 0)])
def test_each_path_of_a_fitted_model_equals_the_account(position, hold, lag):
    table = panel(60, "abcd")
    trading = {"price": "price", "position": position, "hold": hold, "lag": lag, "cost_bps": 7}
    result = run(table, Ridge(), bf.CPCV(4, 2, embargo=1), trading=trading)
    table = table.rename(columns={"t": "time", "e": "entity"})
    for path, rows in result.predictions.groupby("path"):
        signals = rows[["time", "entity"]].assign(signal=rows["prediction"])
        expected = Simulation(table.merge(signals), trading | {"periods_per_year": 252}).returns
        found = result.returns[result.returns["path"] == path]
        assert found[expected.columns].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-12)
        assert result.trading["sharpe"][path] == pytest.approx(
            found["net"].mean() / found["net"].std() * 252**0.5
        )
    assert result.entities["profit"].sum() == pytest.approx(result.returns["net"].sum() / 3)
    assert result.summary["trading"]["headline"]["value"] == pytest.approx(result.trading["sharpe"].mean())


def test_probabilities_trade_round_one_half():
    table = panel(60, "a")
    trading = {"price": "price", "position": "proportional", "hold": 1, "lag": 0}
    result = run(table, LogisticRegression(), bf.PurgedKFold(3), target="two", trading=trading)
    assert result.returns["net_exposure"].to_numpy() == pytest.approx(
        2 * result.predictions["prediction"] - 1
    )


def test_a_proportional_position_is_scaled_by_the_training_rows():
    table, trading = panel(100, "a"), {"price": "price", "position": "proportional", "hold": 1, "lag": 0}
    result = run(table, Echo(), bf.Holdout(50), horizon=0, trading=trading)
    scale = np.sqrt((table["y"][:50] ** 2).mean())
    assert result.returns["net_exposure"].to_numpy() == pytest.approx((table["x0"][50:] / scale).clip(-1, 1))


def test_at_the_break_even_cost_nothing_is_left():
    table = panel(200, "a").assign(x0=lambda rows: rows["price"].pct_change().shift(-2).fillna(0))
    free = run(table, Echo(), bf.PurgedKFold(3), trading={"price": "price"})
    costly = run(
        table,
        Echo(),
        bf.PurgedKFold(3),
        trading={"price": "price", "cost_bps": free.trading["break_even_bps"][0]},
    )
    assert costly.returns["net"].sum() == pytest.approx(0, abs=1e-12)


def test_holding_a_rising_market_is_no_skill():
    returns = np.random.default_rng(0).normal(0.003, 0.01, 800)
    keys = {"trading": {"price": "price", "periods_per_year": 252}, "metrics": ["net_sharpe"]}
    result = run(series(returns, 1.0), Echo(), horizon=1, **keys)
    assert result.headline["low"] > 1
    assert result.trading["beta"].mean() == pytest.approx(1, abs=0.01)
    assert result.verdict == "no_evidence"


@pytest.mark.parametrize(
    ("trading", "message"),
    [
        ({"hold": 10}, "outlasts the purge and the embargo.*by 8 steps"),
        ({"position": lambda rows: rows["prediction"] / rows["prediction"].std()}, "looks ahead"),
        ({"position": lambda rows: 1}, "for each row"),
        ({"price": "y"}, "not a positive number"),
    ],
)
def test_trading_that_would_mislead_is_refused(trading, message):
    with pytest.raises(bf.InputError, match=message):
        run(panel(entities="a"), Ridge(), trading={"price": "price"} | trading)
