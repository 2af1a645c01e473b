"""Forms that real downloads have: each is read rightly, or refused with the option that reads it."""

import json

import numpy as np
import pandas as pd
import pytest

from backfold.errors import InputError
from backfold.io.fixes import OptionNeeded
from backfold.io.reading import check_values, given_table, read_table
from backfold.io.times import join_times, parse_times
from backfold.study.reading import ReadOptions

TABLE = pd.DataFrame({"date": pd.date_range("2021-01-10", periods=3, unit="us"), "x": [0.1, np.nan, 1 / 3]})
ROWS = [{"date": "2021-01-10", "x": 0.1}, {"date": "2021-01-11"}, {"date": "2021-01-12", "x": 1 / 3}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", identifiers=(), **keys):
        if content is not None:
            (tmp_path / name).write_text(content)
        options = ReadOptions.checked(keys)
        frame = read_table(str(tmp_path / name), options, identifiers=identifiers)
        check_values(frame, options)
        return frame

    return read


def as_advised(read, *arguments, **keys):
    """The result under the options that the errors name, and those options."""
    for _ in range(4):
        try:
            return read(*arguments, **keys), keys
        except OptionNeeded as fault:
            keys |= fault.options
    raise AssertionError(keys)


def column(*values):
    return "t|v\n" + "".join(f"{t}|{value}\n" for t, value in enumerate(values))


@pytest.mark.parametrize(
    ("content", "name", "keys"),
    [
        (json.dumps(ROWS, indent=2), "a.json", {}),
        ("\ufeff" + json.dumps(ROWS), "a.json", {}),
        (json.dumps({"date": [row["date"] for row in ROWS], "x": [0.1, None, 1 / 3]}), "a.json", {}),
        (json.dumps(pd.DataFrame(ROWS).to_dict()), "a.json", {}),
        (LINES, "a.jsonl", {}),
        (LINES, "a.json", {"format": "jsonl"}),
        (LINES, "a.txt", {"format": "jsonl"}),
        (json.dumps(ROWS), "download", {"format": "json"}),
        (json.dumps({"count": 3, "data": ROWS}), "a.json", {"records": "data"}),
    ],
)
def test_json(read, content, name, keys):
    frame, advised = as_advised(read, content, name)
    pd.testing.assert_frame_equal(frame, TABLE)
    assert advised == keys


def test_json_that_is_no_table_is_refused(read):
    with pytest.raises(InputError, match="line 2 is not JSON"):
        read(LINES.replace('11"}', '11"'), "a.jsonl")
    with pytest.raises(InputError, match='orient="records"'):
        read(TABLE.to_json(orient="split", date_format="iso"), "a.json")
    nested = json.dumps({"result": {"rows": [{"t": 1, "price": {"bid": 2.5}}]}})
    assert read(nested, "a.json", records="result.rows").to_dict("list") == {"t": [1], "price.bid": [2.5]}


def test_json_beside_other_tables_is_passed_over(read, tmp_path):
    (tmp_path / "rows.jsonl").write_text(LINES)
    assert list(read(None, "")) == ["date", "x"]
    (tmp_path / "rows.csv").write_text(column(1, 2))
    assert list(read(None, "")) == ["t", "v"]


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (["12.40M", "105.76K", "950", "-"], {}),
        (["12.40 M", "105.76 K", "950", ""], {}),
        (["$12.40M", "$105.76K", "$950", ""], {}),
        (["12,40M", "105,76K", "950", ""], {}),
        (["12.40M", "105.76K", "950", ""], {"strip": ["K", "M"]}),
        (["12.40M", "105760", "950", ""], {"strip": ["M"]}),
    ],
)
def test_multipliers_are_applied_and_never_stripped(read, values, keys):
    frame, advised = as_advised(read, column(*values, 1), **keys)
    assert frame["v"].dropna().tolist() == [12_400_000, 105_760, 950, 1]
    assert advised["multipliers"]["M"] == 10**6


def test_letters_that_may_be_no_multipliers(read):
    with pytest.raises(OptionNeeded) as fault:
        read(column("1.5 m", "2 m"))
    assert fault.value.rival == {"multipliers": {"m": 1}}
    assert read(column("1.5 m", "2 m"), strip="m")["v"].tolist() == [1.5, 2]
    assert read(column("1M", "3M", "6M"))["v"].tolist() == ["1M", "3M", "6M"]
    for strip in ([], ["kg", "g"]):
        with pytest.raises(InputError, match="several units: g, kg"):
            read(column("1.5 kg", "300 g"), strip=strip)
    assert read(column("(1.5 kg)", "300 g"), multipliers={"kg": 1000, "g": 1})["v"].tolist() == [-1500, 300]


def test_spaces_at_the_end_of_each_line_are_no_columns(read):
    rows, expected = "1 1 0.5  \n1 2 0.7  \n1 3 0.2  \n", {"a": [1] * 3, "b": [1, 2, 3], "c": [0.5, 0.7, 0.2]}
    with pytest.raises(InputError, match=r"`names: \[...\]` for its 3 columns"):
        read(rows)
    with pytest.raises(InputError, match="has 3 columns, but"):
        read(rows, names=["a", "b"])
    assert read(rows, names=["a", "b", "c"]).to_dict("list") == expected
    assert read("a b c\n" + rows).to_dict("list") == expected


@pytest.mark.parametrize("names", [["AA", "NA"], ["NA", "AA"], ["600000", "000001"]])
def test_an_entity_s_name_is_never_changed(read, names):
    frame, advised = as_advised(lambda **keys: read(column(*names), identifiers=["V"], **keys))
    assert (frame["v"].tolist(), advised) == (names, {"text": ["v"]})
    assert read(column(0, 10), identifiers=["v"])["v"].tolist() == [0, 10]


def test_nor_is_a_name_that_a_folder_gives(read, tmp_path):
    (tmp_path / "code=000001").mkdir()
    (tmp_path / "code=000001" / "rows.csv").write_text(column(1))
    frame, _ = as_advised(lambda **keys: read(None, "", ["code"], **keys))
    assert frame["code"].tolist() == ["000001"]


@pytest.mark.parametrize("marker", [-200, -200.0, "-200,0"])
def test_a_missing_code_is_a_number_however_it_is_written(read, tmp_path, marker):
    keys = {"missing": [marker], "decimal": ","}
    assert read(column("-200", "-200,0", "-200,00", "1,5"), **keys)["v"].dropna().tolist() == [1.5]
    table = pd.DataFrame({"t": [1, 2], "whole": [-200, 3], "v": [-200.0, 1.234], "text": ["-200,0", "1,5"]})
    table.to_parquet(tmp_path / "a.parquet")
    table.to_excel(tmp_path / "a.xlsx", index=False)
    for name in ("a.parquet", "a.xlsx"):
        frame = read(None, name, thousands=".", **keys)
        assert frame.isna().sum().tolist() == [0, 1, 1, 1]
        assert frame.iloc[1].tolist() == [2, 3, 1.234, 1.5]


def test_missing_codes_in_a_table_of_any_types():
    values = {
        "float32": [-999.9, 1],
        "Float32": [-999.9, 1],
        "uint8": [255, 1],
        "Int64": [255, 1],
        "int64[pyarrow]": [255, 1],
        "category": [255, 1],
        "object": ["255.0", "1"],
    }
    table = pd.DataFrame({kind: pd.Series(own, dtype=kind) for kind, own in values.items()})
    frame = given_table(table.assign(code=["001", "002"]), ReadOptions.checked({"missing": [-999.9, 255]}))
    assert frame.pop("code").tolist() == ["001", "002"]
    assert frame.iloc[0].isna().all()
    assert (frame.iloc[1] == 1).all()


def joined(clock, **keys):
    return join_times(pd.Series(["2004-03-10"] * 2), pd.Series(clock, name="at"), ReadOptions.checked(keys))


def test_times_of_day_in_a_format():
    expected = pd.to_datetime(["2004-03-10 01:30", "2004-03-10 18:00"]).tolist()
    times, advised = as_advised(joined, ["01.30.00", "18.00.00"])
    assert (times.tolist(), advised) == (expected, {"time_format": "%H.%M.%S"})
    assert joined([130, 1800], time_format="%H%M").tolist() == expected
    with pytest.raises(InputError, match="time_format"):
        joined([130, 1800])
    with pytest.raises(OptionNeeded, match=r'text: \["at"\]'):
        joined([1.3, 18.0], time_format="%H.%M")


def test_hours_with_am_and_pm():
    def parsed(**keys):
        return parse_times(pd.Series(["2020-09-05 11-AM", "2020-09-05 02-PM"]), ReadOptions.checked(keys))

    with pytest.raises(InputError, match=r"`date_format`.*%I-%p"):
        parsed()
    times, advised = as_advised(parsed, date_format="%Y-%m-%d %H-%p")
    assert (times.dt.hour.tolist(), advised) == ([11, 14], {"date_format": "%Y-%m-%d %I-%p"})


def test_a_quarter_is_not_taken_for_a_month(read):
    frame = read("Year,Quarter,v\n2020,1,5\n2020,2,6\n2020,4,7\n", date_parts=["Year", "Quarter"])
    assert frame["date"].astype(str).tolist() == ["2020-01-01", "2020-04-01", "2020-10-01"]


def test_unnamed_numbers_are_years_only_where_nothing_else_is_the_time(read):
    numbered = TABLE.set_axis([1990, 1991, 1992])
    assert read(numbered[["x"]].to_csv())["index"].tolist() == [1990, 1991, 1992]
    assert list(read(numbered.to_csv(date_format="%d/%m/%Y"))) == ["date", "x"]
    assert list(read(numbered.to_csv(), date_format="%Y")) == ["index", "date", "x"]
    assert list(read(TABLE[["x"]].to_csv())) == ["x"]


def weeks(*pairs):
    return "year,week,x\n" + "".join(f"{year},{week},1\n" for year, week in pairs)


def weekly(first, last, store=1, year="iso", freq="7D"):
    days = pd.date_range(first, last, freq=freq, unit="us")
    iso = days.isocalendar().reset_index(drop=True)
    years = iso["year"] if year == "iso" else days.year
    sales = np.random.default_rng(store).poisson(500, len(days))
    return pd.DataFrame({"day": days, "year": years, "week": iso["week"], "store": store, "sales": sales})


PANEL = pd.concat(weekly("2018-01-01", "2022-12-19", store) for store in range(4))
YEAR = weekly("2018-12-31", "2019-12-23")
VALID = {
    **{str(keys): PANEL.sort_values(keys) for keys in ("sales", "day", ["store", "day"], ["week", "year"])},
    "falling": PANEL[::-1],
    "one year a store": pd.concat([YEAR, YEAR.assign(store=2)]),
    "stores of one row": pd.concat([YEAR[-1:].assign(store=0), YEAR, YEAR[:1].assign(store=2)]),
    "a row a year": PANEL[PANEL["week"] == 1],
    "sparse": PANEL.sample(frac=0.05, random_state=0).sort_values(["store", "day"]),
}


@pytest.mark.parametrize("case", VALID)
def test_iso_weeks_are_read_in_any_order(case):
    table = VALID[case]
    read = given_table(table.drop(columns="day"), ReadOptions(date_parts=("year", "week")))
    assert read["date"].tolist() == table["day"].tolist()


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("by", ["day", "store"])
@pytest.mark.parametrize("stores", [1, 3])
@pytest.mark.parametrize(
    ("first", "last", "freq", "named"),
    [
        ("2019-03-04", "2019-12-30", "7D", "week 1 of 2019"),
        ("2019-12-16", "2019-12-30", "7D", "week 1 of 2019"),
        ("2019-12-30", "2020-03-02", "7D", "week 1 of 2019"),
        ("2019-12-01", "2020-01-20", "D", "week 1 of 2019"),
        ("2016-10-02", "2017-01-01", "7D", "week 52 of 2017"),
    ],
)
def test_a_calendar_year_beside_an_iso_week_is_named(read, first, last, freq, named, stores, by, way):
    table = pd.concat(weekly(first, last, store, "calendar", freq) for store in range(stores))
    table = table.sort_values(by, kind="stable")[::way].drop(columns="day")
    with pytest.raises(InputError, match=f"{named}, beside the weeks of another year"):
        read(table.to_csv(index=False), date_parts=["year", "week"])


def test_a_table_in_memory_gets_its_months_and_dates_as_its_file_does(read):
    months = [f"m{one}" for one in range(12)]
    wide = pd.DataFrame({"year": [2019, 2020], **{month: [1.5, 2.5] for month in months}, "total": [18, 30]})
    keys = {"month_columns": months, "date_parts": ["year", "month"]}
    expected = read(wide.to_csv(index=False), **keys)
    assert expected["date"].tolist() == pd.date_range("2019", periods=24, freq="MS").tolist()
    for table in (wide, expected.drop(columns="date"), expected):
        pd.testing.assert_frame_equal(given_table(table, ReadOptions.checked(keys)), expected)


def test_week_53_tells_iso_weeks_from_epidemiological_ones(read):
    iso, keys = as_advised(read, weeks((2015, 53), (2016, 1)), date_parts=["year", "week"])
    assert (iso["date"].astype(str).tolist(), len(keys)) == (["2015-12-28", "2016-01-04"], 1)
    other, keys = as_advised(read, weeks((2014, 53), (2015, 1)), date_parts=["year", "week"])
    assert (other["date"].astype(str).tolist(), keys["week_start"]) == (
        ["2014-12-28", "2015-01-04"],
        "sunday",
    )


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(2021, 0), (2021, 1)], "Row 1 has week 0 of 2021, which is no ISO week"),
        ([(2021, 52), (2021, 53)], "Row 2 has week 53 of 2021, which is no ISO week"),
        ([(2019, 52), (2019, 1)], "Row 2 has week 1 of 2019, beside the weeks of another year"),
        ([(2019, 52), (2019, 1), (2020, 2)], "Row 2 has week 1 of 2019, beside the weeks of another year"),
    ],
)
def test_a_week_that_is_not_its_years_is_refused(read, pairs, message):
    with pytest.raises(InputError, match=message):
        read(weeks(*pairs), date_parts=["year", "week"])
