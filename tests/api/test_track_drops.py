"""A broken feature raises the alarm, also where the lead swings too much with the seasons to show it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

import backfold as bf

DAY, CUT, BREAK = 24, 300 * 24, 360 * 24


@pytest.fixture(scope="module")
def table():
    """The model does not know the season, which moves the target's level."""
    random, hour = np.random.default_rng(0), np.arange(420 * DAY)
    x = np.sin(2 * np.pi * hour / DAY) + random.normal(size=len(hour)) * 0.3
    y = x + random.normal(size=len(hour)) * 0.25 + np.sin(hour / 1000)
    return pd.DataFrame(
        {"t": pd.date_range("2020", periods=len(hour), freq="h"), "x": x, "y": y, "up": y > 0}
    )


def backtest(table, model, target):
    roles = {"time": "t", "target": target, "features": ["x"], "horizon": 0}
    return bf.backtest(table[:CUT], model, bf.Expanding(4), **roles, checks=[], workers=0)


def broken(table, stop=None):
    rows = table.index[BREAK:stop]
    return table.assign(x=table["x"].mask(table.index.isin(rows), table["x"].shift(3)))


@pytest.fixture(scope="module")
def result(table):
    return backtest(table, Ridge(), "y")


def last_window(found):
    rows, steps = found.predictions, found.facts.correlation.steps
    return rows[: len(rows) - len(rows) % (steps // 4)][-steps:]


def test_a_break_within_the_range_of_the_lead_is_found_and_dated(table, result):
    assert bf.track(result, table).status == "within_range"
    found = bf.track(result, broken(table))
    drop, rows = found.facts.correlation, last_window(found)
    assert (found.status, found.facts.stretches[0].status) == ("below_range", "within_range")
    assert abs(pd.Timestamp(drop.dropped_at) - table["t"][BREAK]) < pd.Timedelta(hours=drop.steps)
    assert drop.latest == pytest.approx(spearmanr(rows["prediction"], rows["target"]).statistic)
    assert drop.after < drop.lowest < drop.usual
    assert "a sudden drop in the window from" in str(found)


def test_the_alarm_ends_when_the_feature_is_mended(table, result):
    mended = broken(table, BREAK + 20 * DAY)
    assert bf.track(result, mended[: BREAK + 20 * DAY]).status == "below_range"
    assert bf.track(result, mended).status == "within_range"


def test_a_forecast_that_has_become_constant_is_a_drop(table, result):
    found = bf.track(result, table.assign(x=table["x"].where(table.index < BREAK, 0)))
    assert (found.status, found.facts.correlation.latest) == ("below_range", 0)


def test_classes_are_judged_by_their_auc(table):
    found = bf.track(backtest(table, LogisticRegression(), "up"), broken(table))
    rows = last_window(found)
    assert found.facts.correlation.dropped_at
    assert found.facts.correlation.latest == pytest.approx(
        2 * roc_auc_score(rows["target"], rows["prediction"]) - 1
    )
