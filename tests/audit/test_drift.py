import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import ks_2samp

from backfold.audit.drift import drift_table
from backfold.data.intervals import timeline_of
from backfold.data.table import Features, Table

ROWS = 1200
LATE = np.arange(ROWS) >= 720


def drift(columns):
    frame = pd.DataFrame(columns).rename(columns=str)
    rows = np.arange(len(frame))
    timeline, _ = timeline_of(frame, None, pd.date_range("2020", periods=len(rows), freq="h"), 0, None, None)
    return drift_table(Table(timeline, Features.of(frame, rows), np.zeros(len(rows)), None, rows))


def stationary(rho, count):
    return lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(ROWS + 500, count)), axis=0)[500:]


@pytest.mark.parametrize("rho", [0, 0.5, 0.9, 0.99])
def test_stationary_features_seldom_drift(rho):
    assert drift(stationary(rho, 200))["drifted"].mean() <= 0.02


def test_each_kind_of_change_is_found():
    x = stationary(0.3, 1)[:, 0]
    table = drift(
        {
            "steady": x,
            "flat": 1.0,
            "empty": np.nan,
            "kinds": np.where(x > 0, "a", "b"),
            "step": x + LATE,
            "trend": x + np.linspace(0, 2, ROWS),
            "spread": x * (1 + 2 * LATE),
            "gaps": np.where(LATE & (x[::-1] > 0), np.nan, x),
            "flag": x > 2 - 2 * LATE,
            "mix": np.where(x > LATE, "a", "b"),
        }
    )
    drifted = table["feature"][table["drifted"]].unique().tolist()
    assert drifted == ["step", "trend", "spread", "gaps", "flag", "mix"]


def test_distance_is_kolmogorov_smirnov_from_the_first_window():
    x = stationary(0, 1)[:, 0] + LATE
    table = drift({"x": x})
    expected = [ks_2samp(x[:120], window).statistic for window in np.split(x, 10)]
    np.testing.assert_allclose(table["distance"], expected, atol=0.05)
    assert table["start"][1] - table["end"][0] == pd.Timedelta("1h")


@pytest.mark.parametrize("rows", [1, 4, 9, 39])
@pytest.mark.filterwarnings("error")
def test_a_short_table_shows_no_drift(rows):
    table = drift({"x": np.arange(rows)})
    assert table.columns.tolist() == ["feature", "start", "end", "distance", "drifted"]
    assert not table["drifted"].any()
