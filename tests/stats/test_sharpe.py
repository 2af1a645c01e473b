"""Published values of Bailey, López de Prado and others, recomputed from their formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from backfold import InputError, TrackRecord, minimum_backtest_years, overfitting_probability
from backfold.stats.sharpe import expected_maximum

MATRIX = np.array(
    [
        [3, 1, 0, -2],
        [1, 2, -1, 1],
        [2, -1, 1, 0],
        [4, 0, 3, -3],
        [-2, 1, 2, 1],
        [1, 3, 0, -1],
        [-1, -2, -4, 2],
        [-3, 2, 1, 0],
    ]
)


@pytest.mark.parametrize(
    ("skew", "kurtosis", "trials", "expected"),
    [(-3, 10, 100, 0.900397), (-3, 10, 46, 0.950502), (0, 3, 88, 0.950491)],
)
def test_deflated_sharpe(skew, kurtosis, trials, expected):
    record = TrackRecord(
        annual_sharpe=2.5, periods_per_year=250, observations=1250, skew=skew, kurtosis=kurtosis
    )
    assert record.deflated_sharpe(trials=trials, annual_variance=0.5) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("skew", "kurtosis", "expected"), [(0, 3, 0.981675), (-2.448, 10.164, 0.913361)])
def test_probabilistic_sharpe(skew, kurtosis, expected):
    record = TrackRecord(
        annual_sharpe=0.458 * 12**0.5, periods_per_year=12, observations=24, skew=skew, kurtosis=kurtosis
    )
    assert record.probabilistic_sharpe() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("per_year", "expected"), [(252, 2.7310), (52, 2.8288), (12, 3.2398)])
def test_minimum_track_record(per_year, expected):
    record = TrackRecord(annual_sharpe=2, periods_per_year=per_year, observations=100)
    assert record.minimum_years(annual_benchmark=1) == pytest.approx(expected, abs=1e-4)
    assert record.minimum_years(annual_benchmark=3) == np.inf


def test_expected_maximum_and_backtest_length():
    assert [expected_maximum(trials) for trials in (1, 10, 1000)] == pytest.approx(
        [0, 1.574598, 3.255122], abs=1e-6
    )
    assert minimum_backtest_years(trials=45, annual_sharpe=1) == pytest.approx(4.9981, abs=1e-4)


def test_a_record_from_returns_reads_its_calendar():
    returns = pd.Series(
        np.random.default_rng(0).standard_t(5, 500) / 100, pd.bdate_range("2020", periods=500)
    )
    record = TrackRecord.from_returns(returns)
    assert record.annual_sharpe == pytest.approx(returns.mean() / returns.std() * 252**0.5)
    assert (record.skew, record.kurtosis) == pytest.approx(
        (stats.skew(returns), stats.kurtosis(returns, fisher=False))
    )


def test_constant_returns_have_no_sharpe_ratio():
    record = TrackRecord.from_returns([0.001] * 250, periods_per_year=252)
    found = [
        record.probabilistic_sharpe(),
        record.deflated_sharpe(trials=5, annual_variance=1),
        record.minimum_years(),
    ]
    assert np.isnan([record.annual_sharpe, *found]).all()


def test_probability_of_overfitting():
    assert overfitting_probability(MATRIX, blocks=4) == pytest.approx(5 / 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: overfitting_probability(MATRIX.T, blocks=4), "transposed"),
        (lambda: overfitting_probability(MATRIX, blocks=3), "even"),
        (
            lambda: TrackRecord(annual_sharpe=1, periods_per_year=252, observations=99, kurtosis=0),
            "raw kurtosis",
        ),
        (lambda: TrackRecord.from_returns([0.01, 0.02, -0.01]), "periods_per_year"),
        (lambda: minimum_backtest_years(trials=1.2, annual_sharpe=1), "whole number"),
    ],
)
def test_wrong_units_and_shapes_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
