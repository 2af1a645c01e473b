"""The tear sheet is the headline's, and agrees with the summary and the saved tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold
from backfold.report import wording as say
from backfold.report.page import render_page
from backfold.report.sections import figures
from backfold.store.run_folder import SavedRun

LABEL = {"kind": "forward_return", "column": "close"}


def backtest(frame, models, cv, trading=(), **keys):
    keys |= {"time": "time", "target": "y", "label": LABEL, "horizon": 1, "workers": 0, "checks": []}
    return backfold.backtest(frame, models, cv, trading={"price": "close", **dict(trading)}, **keys)


def series(close, view, time=None, **trading):
    time = pd.bdate_range("2020", periods=len(close)) if time is None else time
    frame = pd.DataFrame({"time": time, "close": close, "view": view, "spread": 3.0})
    return backtest(frame, {"given": {"column": "view"}}, backfold.Holdout("25%"), trading)


def table(run, name):
    return figures()[name].draw(run)


@pytest.fixture(scope="module")
def noise():
    """Useless candidates, so that the headline picks others than the winner."""
    random = np.random.default_rng(2)
    index = pd.MultiIndex.from_product(
        [pd.bdate_range("2020", periods=300), list("abc")], names=["time", "entity"]
    )
    close = 100 * np.exp(random.normal(0, 0.02, (300, 3)).cumsum(axis=0)).ravel()
    frame = index.to_frame(index=False).assign(close=close, x=random.normal(size=900))
    frame = frame.assign(**{name: random.normal(0, 0.01, 900) for name in "pqrstu"})
    models = {"ridge": Ridge()} | {name: {"column": name} for name in "pqrstu"}
    cv = backfold.CPCV(5, 2, embargo=2)
    return backtest(frame, models, cv, {"cost_bps": 1}, entity="entity", metrics=["net_sharpe"])


def test_the_headline_comes_first_and_its_sharpe_ratio_is_the_one_at_the_top(noise):
    sheet, trading = table(noise, "trading"), noise.summary["trading"]
    assert sheet.columns[1:3] == [f"Strategy, path {trading['tear_sheet']['path']}", "Buy and hold"]
    assert "selection-biased" in sheet.columns[3]
    assert "selection-biased" in noise.plot("winner_paths").layout.title.text
    rows, places = {row[0]: row[1:] for row in sheet.rows}, say.places_for(noise.facts.trading.headline)
    top = [say.number(noise.summary[key]["value"], places) for key in ("headline", "winner")]
    assert rows["Sharpe ratio, mean of 4 paths"] == [top[0], "", top[1]]
    own = [trading["tear_sheet"][key]["max_drawdown"] for key in ("strategy", "benchmark")]
    assert rows["Deepest drawdown"][:2] == [say.percent(one, 2) for one in own]


def test_the_saved_tables_follow_from_the_headlines_returns(noise):
    sheet = noise.summary["trading"]["tear_sheet"]
    rows, months, falls = (
        one[one["path"] == sheet["path"]]
        for one in (noise.headline_returns, noise.headline_months, noise.headline_drawdowns)
    )
    for key, column in {"strategy": "net", "benchmark": "benchmark"}.items():
        grown = (1 + rows.set_index("time")[column]).resample("ME").prod()
        np.testing.assert_allclose(months[column], grown - 1)
        assert sheet[key]["annual_return"] == pytest.approx(grown.prod() ** (252 / len(rows)) - 1)
        assert falls[falls["series"] == column]["depth"].iloc[0] == sheet[key]["max_drawdown"]
    own = sheet["strategy"]
    assert own["long_return"] + own["short_return"] - own["cost"] == pytest.approx(252 * rows["net"].mean())
    assert noise.plot("paths").data[0].y[-1] == pytest.approx(
        1 + sheet["benchmark"]["total_return"], rel=1e-5
    )


@pytest.mark.parametrize("prefix", ["", "headline_"])
def test_the_holdings_add_up_to_the_exposure(noise, prefix):
    holdings, returns = noise.tables[f"{prefix}holdings"], noise.tables[f"{prefix}returns"]
    assert list(holdings) == ["time", "path", "entity", "weight"]
    returns = returns.set_index(["path", "time"])
    summed = holdings.groupby(["path", "time"])["weight"].sum().reindex(returns.index, fill_value=0)
    np.testing.assert_allclose(summed, returns["net_exposure"], atol=1e-12)


def test_zero_costs_are_a_reason_with_the_cost_that_ends_the_profit():
    close = 100 * np.exp(np.random.default_rng(0).normal(0.01, 0.01, 80).cumsum())
    view = np.resize([1.0, 1, 1, -1], 80)
    free = series(close, view)
    (reason,) = [one for one in free.summary["reasons"] if "costs are 0" in one]
    even = free.summary["trading"]["tear_sheet"]["strategy"]["break_even_bps"]
    assert f"vanish at {say.number(even)} bp" in reason
    assert "headline_holdings" not in free.tables
    paid = series(close, view, cost_bps=even)
    assert paid.headline_returns["net"].sum() == pytest.approx(0, abs=1e-12)
    assert "costs are 0" not in str(paid.summary["reasons"])
    assert "loses money even so" in str(series(close, -view).summary["reasons"])


def test_ruin_on_numbered_times_is_shown_and_saved(tmp_path):
    close = np.r_[np.linspace(100, 90, 30), np.full(10, 300.0)]
    run = series(close, -1 - np.arange(40) % 2, np.arange(40), cost_bps="spread", rebalance=5)
    run.save(tmp_path)
    loaded = backfold.Result.load(tmp_path)
    for name in ("holdings", "headline_drawdowns"):
        pd.testing.assert_frame_equal(loaded.tables[name], run.tables[name])
    assert "lost everything at 30" in table(loaded, "trading").reading
    assert table(loaded, "drawdowns").rows[0][1:5] == ["100.00%", "29", "30", "not yet"]
    assert table(loaded, "months") is None
    assert "rebalanced every 5 time steps, with costs from the column “spread”" in render_page(loaded)


def test_a_strategy_that_never_trades_has_a_page():
    run = series(np.linspace(100, 90, 12), np.zeros(12), hold="2D", position="long_only")
    assert run.holdings.empty
    assert "shorter than a year" in render_page(run)


def test_an_earlier_releases_returns_are_not_called_buy_and_hold(noise):
    tables = {
        name: one for name, one in noise.tables.items() if not name.startswith(("headline_", "winner_"))
    }
    tables["returns"] = tables["returns"].drop(columns=["benchmark", "long", "short"])
    earlier = SavedRun(noise.summary, tables)
    assert "Buy and hold" not in render_page(earlier)
    assert "selection-biased" in table(earlier, "months").title
