from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest

from backfold.errors import InputError
from backfold.io.times import join_times, parse_times
from backfold.study.reading import ReadOptions


def parse(values, **keys):
    return parse_times(pd.Series(values, name="when"), ReadOptions(**keys))


DAYS = pd.date_range("2021-01-04", periods=200, freq="3D")
MOMENTS = pd.date_range("2021-01-04", periods=200, freq="421min")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y.%m.%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%a, %d %b %Y",
        "%m/%d/%y",
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", "T%H:%M:%S.%f", " %I:%M:%S %p"])
def test_written_times(form, clock):
    expected = MOMENTS if clock else DAYS
    assert parse(expected.strftime(form + clock)).tolist() == expected.tolist()


def test_dates_that_fit_both_orders_are_asked_about():
    firsts = ["01/02/2021", "01/03/2021 10:00"]
    with pytest.raises(InputError, match=r"%d/%m/%Y.*%m/%d/%Y"):
        parse(firsts)
    assert parse(firsts, date_format="%d/%m/%Y").dt.month.tolist() == [2, 3]
    assert parse(firsts, date_format="%m/%d/%Y").dt.day.tolist() == [2, 3]
    assert parse(["01/01/2020", "01/01/2021"]).dt.year.tolist() == [2020, 2021]


@pytest.mark.parametrize(
    ("values", "keys", "message"),
    [
        (["13/01/2021", "14/01/2021", "01/15/2021"], {}, "'01/15/2021' in row 3"),
        (["2021-02-28", "2021-02-30", "2021-03-01"], {}, "'2021-02-30' in row 2"),
        (["2021-01-01 10:00Z", "2021-01-01 11:00"], {}, "UTC offset"),
        (["2021-01-01 25:00"], {}, "time of day"),
        (["12/31/68", "01/13/69"], {"date_format": "%m/%d/%y"}, "two centuries"),
        (["1", "x", "3"], {}, "'x' in row 2"),
        (["soon", "later"], {}, "'soon'"),
        ([1.0, np.inf], {}, "finite"),
        ([True, False], {}, "not times"),
        ([1609718400000], {"time_unit": "s"}, "time_unit"),
        ([1, 2], {"timezone": "UTC"}, "plain numbers"),
        (["2021-11-07 01:30"], {"timezone": "America/New_York"}, "clock change"),
        (["2021-01-01"], {"date_format": "%Q"}, "strptime"),
    ],
)
def test_faults_are_named(values, keys, message):
    with pytest.raises(InputError, match=message):
        parse(values, **keys)


@pytest.mark.parametrize(
    ("value", "keys"),
    [
        (20210401, {"date_format": "%Y%m%d"}),
        ("2021-01-04", {"date_format": "%Y-%d-%m"}),
        ("01.04.2021 00h", {"date_format": "%d.%m.%Y %Hh"}),
        (1617235200000, {"time_unit": "ms"}),
        (44287, {"time_unit": "excel"}),
        (date(2021, 4, 1), {}),
        (datetime(2021, 4, 1), {}),
        (pd.Period("2021-04"), {}),
        ("2021-04", {}),
        ("2021Q2", {}),
        ("Apr 2021", {}),
    ],
)
def test_other_forms_and_missing_values(value, keys):
    times = parse([value, None], **keys)
    assert times[0] == pd.Timestamp("2021-04-01")
    assert times[1] is pd.NaT


def test_numbers_stay_numbers():
    assert parse([2**60 + 1]).tolist() == [2**60 + 1]
    assert parse(["1", "2"]).dtype == np.int64
    assert parse(pd.array([1, None])).dtype == np.float64
    assert parse(pd.Categorical([3, 1])).tolist() == [3, 1]


def test_nanoseconds_are_kept():
    assert parse(["2021/01/01 00:00:00.000000001"])[0].nanosecond == 1


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Paris", "Asia/Kolkata"])
def test_offsets_keep_both_the_instant_and_the_wall_clock(zone):
    expected = pd.date_range("2021-01-01", periods=2000, freq="5h", tz=zone)
    times = parse(expected.astype(str))
    assert times.tolist() == expected.tolist()
    assert times.dt.hour.tolist() == expected.hour.tolist()


def test_offsets_of_no_one_zone_give_utc():
    times = parse(["2021-01-01 10:00+09:00", "2021-01-01 10:00-03:30"])
    assert times.astype(str).tolist() == ["2021-01-01 01:00:00+00:00", "2021-01-01 13:30:00+00:00"]


def test_a_stated_zone():
    for value, keys in (
        ("2021-07-01 02:00", {}),
        ("2021-07-01 00:00Z", {}),
        (1625097600, {"time_unit": "s"}),
    ):
        assert str(parse([value], timezone="Europe/Paris", **keys)[0]) == "2021-07-01 02:00:00+02:00"


@pytest.mark.parametrize("clock", [13, 13.0, "13", "13:00", "1:00 PM", time(13), pd.Timedelta("13h")])
def test_a_date_and_a_time_of_day(clock):
    day = pd.Series(pd.DatetimeIndex(["2021-03-28"] * 2, tz="Europe/Paris"))
    times = join_times(day, pd.Series([clock, None]), ReadOptions())
    assert str(times[0]) == "2021-03-28 13:00:00+02:00"
    assert times[1] is pd.NaT


@pytest.mark.parametrize(("day", "clock"), [("2021-01-01", 930), ("2021-01-01", "noon"), (5, 1)])
def test_pairs_that_are_no_time(day, clock):
    with pytest.raises(InputError, match="Column"):
        join_times(pd.Series([day]), pd.Series([clock]), ReadOptions())
