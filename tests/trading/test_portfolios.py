"""Portfolios that can be worked out by hand, on the calendars that markets really have."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import backfold as bf
from backfold.trading.calendars import periods_per_year
from trading.markets import holdings, trade


def walks(entities, days, seed=0):
    """Prices, (times, entities)."""
    moves = np.random.default_rng(seed).normal(0.0005, 0.02, (len(days), entities))
    return pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), days, [f"e{one}" for one in range(entities)])


def as_rows(prices, views=1.0):
    table = prices.rename_axis(index="time", columns="entity").stack().dropna().rename("price").to_frame()
    table["view"] = views.stack() if isinstance(views, pd.DataFrame) else views
    return table.reset_index().assign(y=np.random.default_rng(1).normal(size=len(table)))


def value(result, column="net"):
    return (1 + result.returns.set_index("time")[column]).cumprod()


def monthly_value(prices, weights):
    """Buys the weights at each of their times, and keeps the shares until the next."""
    curve = pd.Series(1.0, prices.index[prices.index >= weights.index[0]])
    for time, weight in weights.iterrows():
        curve[time:] = curve[time] * (1 + (prices[time:] / prices.loc[time] - 1) @ weight)
    return curve


@pytest.fixture(scope="module")
def stocks():
    prices = walks(10, pd.bdate_range("2019-01-01", "2020-12-31"))
    views = walks(10, prices.index, seed=2).diff().fillna(0)
    return prices, views, views.groupby(prices.index.to_period("M")).tail(1).rank(axis=1)


def test_month_end_decisions_are_fully_invested_and_show_the_daily_drawdown(stocks):
    prices, views, ranks = stocks
    table = as_rows(prices, views)
    table["y"] = table["y"].where(table["time"].isin(ranks.index))
    result = trade(table, {"position": {"top": "20%"}, "rebalance": "1mo", "lag": 0})
    curve = monthly_value(prices, (ranks[1:] > 8) / 2)
    assert value(result).to_numpy() == pytest.approx(curve.to_numpy())
    assert result.returns["exposure"].to_numpy() == pytest.approx(1)
    assert result.trading["max_drawdown"][0] == pytest.approx((1 - curve / curve.cummax()).max())


def test_steps_without_a_decision_do_not_dilute_a_position(stocks):
    prices, views, ranks = stocks
    table = as_rows(prices, views)
    table["y"] = table["y"].where(table["time"].isin(ranks.index))
    result = trade(table, {"position": {"top": "20%"}, "hold": 23})
    assert result.returns["exposure"][1:].to_numpy() == pytest.approx(1)


def test_a_monthly_long_short_portfolio_drifts_between_its_trades(stocks):
    prices, views, ranks = stocks
    trading = {"position": {"top": 2, "bottom": 2}, "rebalance": "1mo", "lag": 0}
    result = trade(as_rows(prices, views), trading)
    curve = monthly_value(prices, (ranks > 8) / 4 - (ranks < 3) / 4)
    assert value(result)[curve.index].to_numpy() == pytest.approx(curve.to_numpy())
    assert list(result.returns.query("turnover > 0")["time"]) == list(ranks.index)


def test_a_delisting_leaves_cash_and_trades_nothing_else(stocks):
    prices = stocks[0].copy()
    prices.loc["2019-03-06":, "e0"] = np.nan
    result = trade(as_rows(prices), {"rebalance": "1mo", "lag": 0})
    weights = prices.loc[stocks[2].index].notna()
    curve = monthly_value(prices.ffill(), weights.div(weights.sum(axis=1), axis=0))
    assert value(result)[curve.index].to_numpy() == pytest.approx(curve.to_numpy())
    assert list(result.returns.query("turnover > 0")["time"]) == list(weights.index)


def test_a_stock_that_is_halted_for_a_day_is_not_given_the_whole_account():
    prices = walks(10, pd.bdate_range("2021-01-04", periods=60)) * 0 + 100
    prices.loc["2021-02-09", "e0"] = np.nan
    table = as_rows(prices)
    table["y"] = table["y"].where(table["time"].dt.day_of_week == 4)
    assert holdings(trade(table, {"hold": 2})).to_numpy().max() == pytest.approx(0.1)


def test_the_benchmark_buys_once_and_holds(stocks):
    prices = stocks[0]
    result = trade(as_rows(prices), {"hold": 1})
    held = (prices[1:] / prices.iloc[1]).mean(axis=1)
    assert value(result, "benchmark").to_numpy() == pytest.approx(held.to_numpy())
    assert result.returns["market"].to_numpy() == pytest.approx(prices.pct_change()[1:].mean(axis=1))


def equal_weights(rows):
    return 1 / rows.groupby("time")["signal"].transform("size")


@pytest.mark.parametrize("position", ["sign", {"top": "100%"}, equal_weights])
@pytest.mark.parametrize("hours", [0, 16])
@pytest.mark.parametrize("holding", [{"hold": 1}, {"hold": 5}, {"rebalance": "1W"}])
def test_a_coin_and_a_stock_are_held_through_the_weekend(position, hours, holding):
    prices = walks(2, pd.date_range("2021-01-04", periods=200)) * 0 + 100
    prices.loc[prices.index.day_of_week > 4, "e1"] = np.nan
    table = as_rows(prices)
    table.loc[table["entity"] == "e1", "time"] += pd.Timedelta(hours=hours)
    returns = trade(table, {"position": position} | holding, bf.Holdout(4)).returns[30:]
    assert returns["exposure"].to_numpy() == pytest.approx(1)
    assert returns["turnover"].sum() == pytest.approx(0, abs=1e-9)


def test_hourly_currencies_trade_120_hours_a_week():
    hours = pd.date_range("2021-01-03 22:00", periods=168 * 30, freq="h")
    assert periods_per_year(hours[np.arange(len(hours)) % 168 < 120]) == pytest.approx(120 * 365.25 / 7)


def test_a_model_of_when_the_primary_rule_is_right_sizes_the_bet_and_does_not_sign_it():
    prices = walks(1, pd.bdate_range("2021-01-04", periods=200))
    table = as_rows(prices).assign(primary=np.resize([1, -1, -1], 200))
    move = table["price"].pct_change().shift(-1).fillna(0)
    table["y"] = (table["primary"] * move > 0).astype(int)
    table["view"] = 0.2 + 0.7 * table["y"]
    result = trade(table, {"position": "proportional", "side": "primary", "hold": 1, "lag": 0})
    bets = (0.8 * table["y"] * table["primary"])[1:]
    assert result.returns["net_exposure"].to_numpy() == pytest.approx(bets)
    assert result.returns["gross"][1:].to_numpy() == pytest.approx((0.8 * table["y"] * move.abs())[1:-1])


def test_costs_take_no_more_than_is_left():
    prices = pd.DataFrame({"e0": [100] * 10 + [199.9] * 10}, pd.bdate_range("2021-01-04", periods=20))
    assert trade(as_rows(prices, -1.0), {"hold": 1, "cost_bps": 50}).returns["net"].min() == pytest.approx(-1)


def test_memory_follows_the_rows_and_not_steps_times_entities():
    random, entities, life, steps = np.random.default_rng(0), 4000, 25, 10_000
    step = (random.integers(steps, size=(entities, 1)) + np.arange(life)).ravel()
    table = pd.DataFrame(random.normal(size=(len(step), 2)), columns=["view", "y"])
    table = table.assign(time=step, entity=np.repeat(range(entities), life), price=100 + table["y"])
    trade(table[:500], {"hold": 5})
    tracemalloc.start()
    try:
        result = trade(table, {"position": "long_short", "hold": 5, "cost_bps": 5})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(result.entities) == entities
    # One array of steps x entities would take 320 MB.
    assert peak < 120e6


@pytest.mark.parametrize(
    ("trading", "message"),
    [
        ({"side": "y"}, "reads the target 'y'"),
        ({"position": equal_weights, "columns": ["y"]}, "reads the target 'y'"),
        ({"position": equal_weights, "columns": ["time"]}, "Rename yours"),
        ({"side": "empty"}, "missing in every row"),
        ({"side": "entity"}, "must hold numbers"),
        ({"cost_bps": "view"}, "negative or infinite at 2019-01-02"),
        ({"borrow_bps": "empty"}, "no value yet"),
        ({"benchmark": "price"}, "differs between entities"),
        ({"position": {"top": True}}, "not True"),
        ({"position": {"top": "x%"}}, "a count such as 10"),
        ({"position": {"top": "60%", "bottom": "10%"}}, "at most 50%"),
        ({"target_volatility": 10}, "Write it as 10%"),
        ({"target_volatility": True}, "not True"),
        ({"rebalance": "1mo"}, "not both"),
        ({"hold": None, "rebalance": 1000}, "No decision falls"),
    ],
)
def test_bad_input_is_refused(stocks, trading, message):
    with pytest.raises(bf.InputError, match=message):
        trade(as_rows(*stocks[:2]).assign(empty=np.nan), {"hold": 1} | trading)
