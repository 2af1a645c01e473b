"""The performance figures, on returns whose answers can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from backfold.trading.performance import monthly_returns, return_figures, worst_drawdowns


def test_the_figures_of_four_half_years():
    figures = return_figures(np.array([0.1, -0.2, 0.25, 0.1]), 2)
    deviation = (0.106875 / 3) ** 0.5
    assert figures == pytest.approx(
        {
            "total_return": 0.21,
            "annual_return": 0.1,
            "annual_volatility": deviation * 2**0.5,
            "sharpe": 0.0625 / deviation * 2**0.5,
            "sortino": 0.625 * 2**0.5,
            "max_drawdown": 0.2,
            "calmar": 0.5,
            "value_at_risk": -0.155,
            "expected_shortfall": -0.2,
        }
    )


def test_the_shortfall_is_the_mean_of_the_tail():
    figures = return_figures(np.arange(-50, 51)[::-1] / 1000, 252)
    assert (figures["value_at_risk"], figures["expected_shortfall"]) == pytest.approx((-0.045, -0.0475))


def test_ruin_is_final_and_one_return_has_no_ratios():
    ruined = return_figures(np.array([0.1, -1.2, 0.5]), 252)
    assert [ruined[key] for key in ("total_return", "annual_return", "max_drawdown")] == [-1, -1, 1]
    alone = return_figures(np.array([0.01]), 252)
    assert np.isnan([alone[key] for key in ("annual_volatility", "sharpe", "sortino", "calmar")]).all()


@pytest.mark.parametrize("time", [pd.date_range("2020", periods=8, tz="Asia/Tokyo"), 2**60 + np.arange(8)])
def test_drawdowns_have_their_dates_and_lengths(time):
    value = np.array([100, 99, 110, 70, 55, 110, 121, 110, 115])
    table = worst_drawdowns(pd.Series(time), value[1:] / value[:-1] - 1)
    assert list(table["depth"]) == pytest.approx([0.5, 1 / 11, 0.01])
    assert list(table["peak"]) == list(time[[1, 5, 0]])
    assert list(table["trough"]) == list(time[[3, 6, 0]])
    assert list(table["recovery"].dropna().items()) == [(0, time[4]), (2, time[1])]
    assert list(table["steps"]) == [3, 2, 1]
    assert worst_drawdowns(pd.Series(time), np.full(8, 0.01)).empty


def test_months_follow_the_local_clock():
    time = pd.to_datetime(["1969-12-30 01:00", "1969-12-31 23:00", "1970-01-01 01:00"]).tz_localize(
        "Asia/Tokyo"
    )
    table = monthly_returns(pd.Series(time), pd.DataFrame({"net": [0.1, 0.1, -0.5]}))
    np.testing.assert_allclose(table, [[1969, 12, 0.21], [1970, 1, -0.5]])
