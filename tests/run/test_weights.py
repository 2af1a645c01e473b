"""The saved model's weights are those that the backtest trades to."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from typer.testing import CliRunner

import backfold
from backfold.cli import app
from backfold.errors import InputError

DAYS = pd.bdate_range("2021-01-04", periods=260)
RETURN = {"kind": "forward_return", "column": "close"}


def panel(times=DAYS, entities=5):
    random = np.random.default_rng(1)
    frame = pd.MultiIndex.from_product([times, list("abcde")[:entities]], names=["time", "entity"])
    frame = frame.to_frame(index=False)
    moves = random.normal(0, 0.02, (len(times), entities))
    numbers = {name: random.normal(size=len(frame)) for name in ("view", "direction")}
    return frame.assign(
        close=100 * np.exp(moves.cumsum(axis=0)).ravel(), risk=random.uniform(1, 2, len(frame)), **numbers
    )


def run(tmp_path, frame, model=None, trading=(), **keys):
    keys = {"label": RETURN, "horizon": 4, "features": ["view"]} | keys
    return backfold.backtest(
        frame,
        model or {"given": {"column": "view"}},
        backfold.Holdout("25%"),
        **{"time": "time", "entity": "entity", "target": "y", "workers": 0, "out": tmp_path / "run"},
        trading={"price": "close", **dict(trading)},
        **keys,
    )


def held(result, time):
    return result.holdings.query("time == @time").set_index("entity")["weight"].to_dict()


def today(result, rows):
    last = result.predict(rows, weights=True).query("time == time.max() and weight != 0")
    return last.set_index("entity")["weight"].to_dict()


def inverse_risk(rows):
    return np.sign(rows["signal"]) / rows["risk"] / 5


CASES = {
    "sign": {},
    "no lag": {"lag": 0, "position": "long_short"},
    "long lag": {"lag": 3, "hold": 7, "position": {"top": 2, "bottom": "20%"}},
    "duration": {"hold": "10D", "position": "long_only"},
    "side": {"side": "direction"},
    "function": {"position": inverse_risk, "columns": ["risk"]},
    "volatility": {"target_volatility": "10%", "position": "long_short"},
}


@pytest.mark.parametrize("case", CASES)
def test_todays_weights_are_those_that_the_backtest_trades_to(tmp_path, case):
    frame, lag = panel(), CASES[case].get("lag", 1)
    result = run(tmp_path, frame, trading=CASES[case])
    for day in range(200, 206):
        rows = frame[frame["time"].between(DAYS[day - 70], DAYS[day])]
        assert today(result, rows) == pytest.approx(held(result, DAYS[day + lag]), abs=1e-12)


HOURS = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in DAYS[:50] for hour in range(10, 15)])
MONTHS = pd.date_range("2000", periods=260, freq="BME")


@pytest.mark.parametrize(
    ("times", "period"),
    [(DAYS, "1mo"), (DAYS, "1W"), (DAYS, 7), (HOURS, "1D"), (MONTHS, "3mo"), (pd.RangeIndex(260), 7)],
)
def test_weights_change_at_a_rebalancing_and_drift_between(tmp_path, times, period):
    frame = panel(times)
    result = run(tmp_path, frame, trading={"rebalance": period, "position": {"top": 2}})
    traded = 0
    for day in range(200, 224):
        following = held(result, times[day + 1])
        trades = np.allclose(list(following.values()), 0.5, rtol=0, atol=1e-12)
        rows = frame[frame["time"].between(times[170], times[day])]
        assert today(result, rows) == pytest.approx(following if trades else held(result, times[day]))
        traded += trades
    assert 0 < traded < 12


def test_halts_and_delistings_are_traded_as_in_the_backtest(tmp_path):
    frame = panel()
    gone = (frame["entity"] == "a") & (frame["time"] > DAYS[190])
    frame = frame[~gone & ~((frame["entity"] == "b") & frame["time"].isin(DAYS[201:203]))]
    result = run(tmp_path, frame)
    for day in range(203, 208):
        rows = frame[frame["time"].between(DAYS[180], DAYS[day])]
        assert today(result, rows) == pytest.approx(held(result, DAYS[day + 1]))


@pytest.mark.parametrize("classes", [False, True])
def test_a_fitted_models_weight_is_the_mean_of_its_open_positions(tmp_path, classes):
    frame = panel()
    frame["y"] = np.where(frame["direction"] > 0, "buy", "sell") if classes else frame["direction"]
    model = LogisticRegression() if classes else Ridge()
    result = run(tmp_path, frame, model, {"position": "proportional"}, label=None)
    scored = result.predict(frame.drop(columns="y").tail(100))
    prediction = scored["prediction"]
    size = 1 - 2 * prediction if classes else prediction / np.sqrt(np.mean(frame["y"] ** 2))
    expected = (size / 5).groupby(scored["entity"]).transform(lambda own: own.rolling(4).mean())
    np.testing.assert_allclose(scored["weight"], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("trading", "enough", "need"),
    [
        ({}, 4, "open for 4 time steps"),
        ({"target_volatility": 0.1}, 65, "61 time steps more"),
        ({"rebalance": "1mo"}, 22, "last rebalancing"),
    ],
)
def test_too_few_rows_get_scores_and_no_weights(tmp_path, caplog, trading, enough, need):
    frame = panel()
    result, frame = run(tmp_path, frame, trading=trading), frame[frame["time"] <= "2021-11-29"]
    assert today(result, frame.tail(5 * enough)) == pytest.approx(today(result, frame))
    few = frame.tail(5 * (enough - 1))
    with pytest.raises(InputError, match=f"{need}.*Add the earlier rows"):
        result.predict(few, weights=True)
    assert list(result.predict(few)) == [
        "row",
        "time",
        "entity",
        "prediction",
        "after_cutoff",
        "is_forecast",
        "label_end",
    ]
    assert need in caplog.text


def test_weights_are_refused_where_only_the_target_marked_the_decisions(tmp_path):
    frame = panel()
    frame["y"] = frame["direction"].where(frame["time"].dt.day_of_week == 4)
    with pytest.raises(InputError, match="only the rows that have a target"):
        run(tmp_path, frame, label=None).predict(frame, weights=True)
    weekly = run(tmp_path, frame, trading={"rebalance": "1W"}, label=None)
    assert today(weekly, frame[frame["time"] <= DAYS[204]]) == pytest.approx(held(weekly, DAYS[205]))


def test_the_command_writes_weights_or_refuses(tmp_path):
    frame = panel()
    run(tmp_path, frame, Ridge())

    def predict(rows, *options):
        rows.to_csv(file := tmp_path / "new.csv", index=False)
        return CliRunner().invoke(app, ["predict", str(tmp_path / "run"), str(file), "--trust", *options])

    assert ",weight," in predict(frame).stdout
    assert ",weight," not in predict(frame, "--no-weights").stdout
    assert "too few" in str(predict(frame.tail(5), "--weights").exception)
    assert "'close'" in str(predict(frame.drop(columns="close"), "--weights").exception)


@pytest.mark.parametrize(
    "width", [{"upper": 0.03, "lower": 0.03}, {"upper": 1, "lower": 1, "volatility": 10}]
)
def test_events_are_held_until_their_barriers(tmp_path, width):
    frame = panel()
    frame = frame.assign(event=frame["risk"] > 1.5, view=1 / (1 + np.exp(frame["view"])))
    label = {"kind": "triple_barrier", "column": "close", "when": "event", "at_horizon": "sign", **width}
    result = run(tmp_path, frame, label=label, horizon=8)
    for day in range(200, 212):
        rows = frame[frame["time"].between(DAYS[day - 20], DAYS[day])]
        assert today(result, rows) == pytest.approx(held(result, DAYS[day + 1]))


def test_an_entity_that_leaves_the_universe_is_wound_down(tmp_path):
    frame = panel()
    frame["member"] = (frame["entity"] != "a") | (frame["time"] < DAYS[200])
    frame.loc[frame["entity"] == "a", "view"] = 1
    result = run(tmp_path, frame, universe="member")
    for day in range(199, 205):
        rows = frame[frame["time"].between(DAYS[190], DAYS[day])]
        assert today(result, rows) == pytest.approx(held(result, DAYS[day + 1]))
    leaving = result.predict(frame).query("entity == 'a'").tail(4)
    assert list(leaving["weight"]) == pytest.approx([0.15, 0.1, 0.05, 0])
    assert leaving["prediction"].isna().all()
