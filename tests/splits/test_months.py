"""Spans in months keep to the dates of monthly rows."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar
from sklearn.linear_model import Ridge

import backfold as bf
import brute
from tables import run

HOLIDAYS = USFederalHolidayCalendar()


def dates(freq, start="2019-02-01", **keys):
    return pd.date_range(start, periods=48, freq=freq, **keys)


LAST_TRADING_DAYS = dates(pd.offsets.CustomBusinessMonthEnd(calendar=HOLIDAYS))
MONTHLY = {
    "month ends": dates("ME"),
    "last trading days": LAST_TRADING_DAYS,
    "a long holiday": dates("BME").map(
        lambda day: day.replace(day=23) if str(day) < "2020-02" < str(day + pd.Timedelta("9D")) else day
    ),
    "month starts": dates("MS"),
    "first trading days": dates(pd.offsets.CustomBusinessMonthBegin(calendar=HOLIDAYS)),
    "third Fridays": dates("WOM-3FRI"),
    "closes in New York": dates("BME", "2019-02-01 16:00", tz="America/New_York"),
    "first days in Sydney, as UTC": dates("BMS", tz="Australia/Sydney").tz_convert("UTC"),
    "nanoseconds": dates("ME", unit="ns") + pd.Timedelta("1D") - pd.Timedelta("1ns"),
}
CALENDARS = {name: (index, 1) for name, index in MONTHLY.items()} | {
    "quarter ends": (dates("QE"), 3),
    "last trading days of quarters": (dates("BQE"), 3),
    "year ends": (dates("YE", "1970-01-01"), 12),
    "last trading days of years": (dates("BYE", "1970-01-01"), 12),
}
SCHEMES = {
    "horizon": lambda span, index: bf.Expanding(12, test=1, horizon=span(1)),
    "purge and embargo": lambda span, index: bf.CPCV(12, 1, horizon=span(2), purge=span(1), embargo=span(1)),
    "forward embargo": lambda span, index: bf.Expanding(24, test=1, horizon=span(1), embargo=span(2)),
    "training window": lambda span, index: bf.Rolling(span(5), 1, horizon=0),
    "test window": lambda span, index: bf.Rolling(span(3), span(1), horizon=0),
    "step": lambda span, index: bf.Rolling(span(4), 2, step=span(1), horizon=0),
    "anchor": lambda span, index: bf.Expanding(test=span(1), anchor=str(index[14]), horizon=0),
    "landmarks": lambda span, index: bf.SlidingLandmark(index[::5].map(str), span(2), horizon=0),
    **{f"holdout {n}": lambda span, index, n=n: bf.Holdout(span(n), horizon=0) for n in (1, 3, 4)},
    **{f"sealed {n}": lambda span, index, n=n: bf.Holdout(9, sealed=span(n), horizon=0) for n in (1, 2, 6)},
}


def sets(cv, table, y=None):
    return [(set(train), set(test)) for train, test in cv.split(table, y)]


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_months_cut_as_the_same_number_of_steps_does(calendar, scheme):
    index, months = CALENDARS[calendar]
    table = pd.DataFrame({"x": 0}, index)
    in_months = SCHEMES[scheme](lambda count: f"{count * months}mo", index)
    assert sets(in_months, table) == sets(SCHEMES[scheme](int, index), table)


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("label", [bf.forward_return, bf.direction, bf.event_within])
def test_a_label_ends_on_the_next_date(calendar, label):
    index, months = CALENDARS[calendar]
    table = pd.DataFrame({"t": index, "v": np.random.default_rng(0).uniform(0.5, 1.5, len(index))})
    keys = {"threshold": 1} if label is bf.event_within else {}
    found, wanted = (label(table, "v", time="t", horizon=span, **keys) for span in (f"{months}mo", 1))
    pd.testing.assert_frame_equal(found[:-1], wanted[:-1])
    assert np.isnan(found["target"].iloc[-1])


def two_markets():
    """Their months end on different days and at different hours."""
    closes = {"a": LAST_TRADING_DAYS + pd.Timedelta("16h"), "b": dates("ME") + pd.Timedelta("6h")}
    table = pd.concat([pd.DataFrame({"t": index, "e": name}) for name, index in closes.items()])
    return table.assign(v=np.arange(len(table)) + 1.0).reset_index(drop=True)


@pytest.mark.parametrize("months", [1, 3])
def test_each_entity_keeps_to_its_own_month_ends(months):
    table = two_markets()
    found = bf.forward_value(table, "v", time="t", entity="e", horizon=f"{months}mo")
    for _, rows in table.groupby("e"):
        wanted = [brute.months_on(rows["t"], time, months) for time in rows["t"]]
        assert found["label_end"][rows.index].tolist()[:-months] == wanted[:-months]
    assert found["target"].equals(table.groupby("e")["v"].shift(-months))


@pytest.mark.parametrize("forward", [False, True])
def test_a_panel_is_purged_by_whole_months(forward):
    table, keys = two_markets(), {"horizon": "2mo", "embargo": "1mo", "time": "t", "entity": "e"}
    splits = sets(bf.Expanding(20, test="1mo", **keys) if forward else bf.PurgedKFold(12, **keys), table)
    assert len(splits) == (20 if forward else 12)
    for train, test in splits:
        assert train == brute.monthly_training_rows(table["t"].tolist(), test, 2, 1, forward)


def test_a_last_month_that_is_cut_short_gives_no_label():
    table = pd.DataFrame({"t": [*LAST_TRADING_DAYS, pd.Timestamp("2023-02-17")], "v": np.arange(49.0)})
    found = bf.forward_value(table, "v", time="t", horizon="1mo")["target"]
    assert found.dropna().tolist() == list(range(1, 48))


def test_stray_rows_leave_the_other_labels_as_they_are():
    table = two_markets()
    strays = pd.DataFrame({"t": pd.to_datetime(["2021-01-18", "2021-06-10"]), "e": "a", "v": 0.0})
    found, wanted = (
        bf.forward_value(rows, "v", time="t", entity="e", horizon="1mo")
        for rows in (pd.concat([table, strays], ignore_index=True), table)
    )
    assert found[: len(table)].equals(wanted)


def test_daily_rows_keep_the_day_of_the_month():
    table = pd.DataFrame({"t": pd.date_range("2021-01-01", "2021-07-01"), "v": 1.0})
    ends = bf.forward_value(table, "v", time="t", horizon="1mo")["label_end"].set_axis(table["t"])
    assert ends[["2021-01-31", "2021-04-30"]].astype(str).tolist() == ["2021-02-28", "2021-05-30"]


@pytest.mark.parametrize("freq", ["BME", "B"])
def test_a_backtest_never_trains_on_a_label_that_ends_on_the_test_date(freq):
    """With daily rows, only the month ends have a label."""
    table = pd.DataFrame({"t": pd.date_range("2019-01-01", "2022-12-31", freq=freq), "e": "a"})
    x0, x1, y = np.random.default_rng(0).normal(size=(3, len(table)))
    table = table.assign(x0=x0, x1=x1, y=np.where(table["t"].isin(dates("BME", "2019")), y, np.nan))
    result = run(table, Ridge(), bf.Expanding(12, test=1), horizon="1mo")
    rows = table.dropna()
    for tested, prediction in zip(range(36, 48), result.predictions["prediction"], strict=True):
        model = Ridge().fit(rows[["x0", "x1"]][: tested - 1], rows["y"][: tested - 1])
        assert prediction == pytest.approx(model.predict(rows[["x0", "x1"]])[tested])


@pytest.mark.parametrize("months", [1, 2, 3, 5])
def test_the_saved_model_learns_from_whole_months(months, tmp_path):
    x0, x1, y = np.random.default_rng(0).normal(size=(3, 39))
    table = pd.DataFrame({"t": LAST_TRADING_DAYS[:39], "e": "a", "x0": x0, "x1": x1, "y": y})
    result = run(table, Ridge(), bf.Rolling(f"{months}mo", 6), horizon=0, out=tmp_path)
    assert result.summary["model"]["rows"] == months


def test_windows_within_a_day_stay_in_order_at_a_months_end():
    X = pd.DataFrame({"x": 0}, pd.date_range("2021-02-01", "2021-04-02", freq="h"))
    folds = bf.Rolling("1mo", "6h", horizon=0).folds(X)
    assert folds.split_table()["start"].is_monotonic_increasing
    assert (folds.paths >= 0).all()
