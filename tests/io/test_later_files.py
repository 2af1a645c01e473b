"""A few later rows are read as the study's whole file was."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.io.reading import read_table
from backfold.io.settling import for_later_files
from backfold.io.times import parse_times
from backfold.study.reading import ReadOptions

DAYS = pd.date_range("2021-02-03", periods=120)
TABLE = pd.DataFrame({"date": DAYS, "x": np.r_[1.125, 2.375, np.arange(118) / 4], "note": "b"})


def text(first=None, column="note", **keys):
    table = TABLE.astype({column: object})
    if first:
        table.loc[:59, column] = first
    return table.to_csv(index=False, lineterminator="\n", **keys)


FILES = {
    **{form: text(date_format=form) for form in ("%d/%m/%Y", "%m-%d-%Y %H:%M", "%a %d.%m.%Y")},
    "semicolons and points": text(sep=";"),
    "another date beside": TABLE.assign(note=DAYS.astype(str)).to_csv(index=False, date_format="%d/%m/%Y"),
    **{f"category {first}": text(first) for first in ("none", "-", "007", "1.10", "true")},
    "marks among numbers": text("?", "x"),
    "titles": "Prices\nSource: us\nUnits: USD\nUpdated today\n" + text(),
    "titles as wide as the table": "Series,Close,Remark\nUnit,USD,text\nCode,A,B\n" + text(),
    "several header rows": text().replace("date,x,note", "Price,x,note\nTicker,A,A\ndate,,"),
    "another separator in a cell": text().replace(",b\n", ",a;b\n", 2),
}


@pytest.mark.parametrize("case", FILES)
def test_the_first_rows_alone_are_read_as_in_the_whole_file(tmp_path, case):
    def read(lines, options, found=None):
        (tmp_path / "a.csv").write_text("".join(lines))
        return read_table(str(tmp_path / "a.csv"), options, found=found)

    lines, found = FILES[case].splitlines(keepends=True), {}
    whole = read(lines, ReadOptions(), found)
    later = ReadOptions.checked(found | for_later_files(whole, ["date"], ReadOptions()))
    for count in (1, 2, 55):
        short = read(lines[: count - len(DAYS)], later)
        assert_frame_equal(short, whole[:count])
        assert parse_times(short["date"], later).tolist() == DAYS[:count].tolist()


@pytest.mark.parametrize("case", ["category none", "category 007", "marks among numbers", "titles"])
def test_a_folder_is_read_as_one_long_file(tmp_path, case):
    lines = FILES[case].splitlines(keepends=True)
    head, rows = lines[: -len(DAYS)], lines[-len(DAYS) :]
    parts = rows[60:], rows[:1], rows[1:60]
    (tmp_path / "days").mkdir()
    for number, part in enumerate(parts):
        (tmp_path / f"days/{number}.csv").write_text("".join(head + part))
    (tmp_path / "whole.csv").write_text("".join(head + rows[60:] + rows[:60]))
    assert_frame_equal(*(read_table(str(tmp_path / name), ReadOptions()) for name in ("days", "whole.csv")))


HEADER, BODY = text().split("\n", 1)
SURROUNDED = {
    "a source": (text() + "\nSource: us\n120 rows\n", {"skip_footer": 2}),
    "a total": (text() + "Total 2021,1729.25,\n", {"skip_footer": 1}),
    "titles": ("Prices\nExported,2021-06-03\n" + text(), {"skip_rows": 2}),
    "units": (f"{HEADER}\nday,USD,text\n{BODY}", {"header_rows": 2}),
    "a header that is replaced": ("Prices\nd,p,n\n" + BODY, {"skip_rows": 2, "names": list(TABLE)}),
}


@pytest.mark.parametrize("case", SURROUNDED)
def test_a_file_without_the_lines_that_the_study_skips_loses_no_row(tmp_path, case):
    content, stated = SURROUNDED[case]
    head = "" if "names" in stated else HEADER + "\n"
    options, found = ReadOptions.checked(stated), {}
    (tmp_path / "1.csv").write_text(content)
    whole = read_table(str(tmp_path / "1.csv"), options, found=found)
    assert whole["date"].tolist() == DAYS.tolist()
    later = ReadOptions.checked(found | for_later_files(whole, ["date"], options))
    assert_frame_equal(read_table(str(tmp_path / "1.csv"), later), whole)
    for count in (1, 2, 120):
        (tmp_path / "2.csv").write_text(head + "".join(BODY.splitlines(keepends=True)[:count]))
        assert_frame_equal(read_table(str(tmp_path / "2.csv"), later), whole[:count])
    assert_frame_equal(read_table(str(tmp_path), options), pd.concat([whole] * 2, ignore_index=True))


@pytest.mark.parametrize(
    ("form", "stated"),
    [
        ("%a %d.%m.%Y", {}),
        ("Q1 %Y", {}),
        ("%Y-%m-%d %H:%M GMT", {}),
        ("%G-W%V-%u", {"date_format": "%G-W%V-%u"}),
        ("%YM%m", {"date_format": "%YM%m"}),
    ],
)
def test_a_date_in_any_form_tells_a_row_from_a_total(tmp_path, form, stated):
    (tmp_path / "1.csv").write_text(text(date_format=form) + "Total 2021,1729.25,\n")
    (tmp_path / "2.csv").write_text(text(date_format=form))
    assert len(read_table(str(tmp_path), ReadOptions(skip_footer=1, **stated))) == 2 * len(DAYS)


def test_a_folders_first_file_may_lack_the_footer(tmp_path):
    (tmp_path / "1.csv").write_text(text())
    (tmp_path / "2.csv").write_text(text() + "Total,1729.25,\n")
    assert read_table(str(tmp_path), ReadOptions(skip_footer=1))["date"].tolist() == DAYS.tolist() * 2


@pytest.mark.parametrize(
    ("content", "stated", "days"),
    [
        (text(), {"skip_footer": 1}, DAYS[:-1]),
        (f"{HEADER}\n1999-01-01,1,a\n" + text(), {"skip_rows": 2}, DAYS),
    ],
    ids=["an unfinished last row", "an earlier table"],
)
def test_rows_that_the_study_skips_are_skipped_in_later_files(tmp_path, content, stated, days):
    (tmp_path / "a.csv").write_text(content)
    options, found = ReadOptions.checked(stated), {}
    whole = read_table(str(tmp_path / "a.csv"), options, found=found)
    later = ReadOptions.checked(found | for_later_files(whole, ["date"], options))
    assert read_table(str(tmp_path / "a.csv"), later)["date"].tolist() == days.tolist()


def test_a_study_with_a_footer_predicts_every_row_of_a_later_file_in_any_format(tmp_path):
    table = TABLE[["x", "date"]].assign(y=np.sin(TABLE["x"]))[["y", "x", "date"]]
    (tmp_path / "study.csv").write_text(table[:-2].to_csv(index=False) + "Source: us\n")
    keys = {"time": "date", "target": "y", "horizon": 0, "checks": [], "workers": 0}
    result = bf.backtest(tmp_path / "study.csv", Ridge(), bf.Holdout(), read={"skip_footer": 1}, **keys)
    later = table[-2:].assign(y=np.nan)
    later.to_csv(tmp_path / "later.csv", index=False)
    later.to_parquet(tmp_path / "later.parquet")
    later.to_json(tmp_path / "later.json", orient="records", date_format="iso")
    for suffix in ("csv", "parquet", "json"):
        assert result.predict(tmp_path / f"later.{suffix}")["time"].tolist() == DAYS[-2:].tolist()


def test_the_saved_model_predicts_and_tracks_a_short_day_first_file(tmp_path):
    table = TABLE.assign(x=TABLE["x"][::-1].to_numpy(), note=["b", "none"] * 59 + ["none"] * 2)
    table["y"] = (table["note"] == "none") + np.random.default_rng(0).normal(0, 0.1, len(table))
    for name, rows in (("study.csv", table[:-2]), ("later.csv", table[-2:])):
        rows.to_csv(tmp_path / name, index=False, sep=";", date_format="%d/%m/%Y")
    keys = {"time": "date", "target": "y", "horizon": 0, "checks": [], "workers": 0}
    result = bf.backtest(tmp_path / "study.csv", Ridge(), bf.Holdout(), **keys)
    scored = result.predict(tmp_path / "later.csv")
    assert scored["time"].tolist() == DAYS[-2:].tolist()
    np.testing.assert_allclose(scored["prediction"], 1, atol=0.1)
    table[-2:].to_csv(tmp_path / "iso.csv", index=False)
    assert_frame_equal(result.predict(tmp_path / "iso.csv"), scored)
    assert bf.track(result, tmp_path / "later.csv").predictions["time"].tolist() == DAYS[-2:].tolist()


@pytest.mark.parametrize(
    ("study", "later", "count"),
    [
        ("%m/%d/%y", "%m/%d/%Y", 2),
        ("%d/%m/%Y", "%d.%m.%y", 2),
        ("%d/%m/%Y", "%d %b %Y", 2),
        ("%d/%m/%Y", "%m/%d/%Y", 55),
    ],
)
def test_the_studys_order_decides_only_where_several_fit(study, later, count):
    whole = pd.DataFrame({"date": DAYS.strftime(study)})
    options = ReadOptions.checked(for_later_files(whole, ["date"], ReadOptions()))
    assert parse_times(pd.Series(DAYS[:count].strftime(later)), options).tolist() == DAYS[:count].tolist()


def early_in_the_month(frame):
    return frame[frame["x"] <= 12]


def test_a_later_files_own_order_holds_for_the_rows_that_prepare_keeps():
    table = pd.DataFrame({"date": DAYS.strftime("%d/%m/%Y"), "x": 1, "y": TABLE["x"]})
    keys = {"time": "date", "target": "y", "horizon": 0, "checks": [], "workers": 0}
    result = bf.backtest(table, Ridge(), bf.Holdout(), prepare=early_in_the_month, **keys)
    days = pd.date_range("2022-07-01", periods=20)
    later = pd.DataFrame({"date": days.strftime("%m/%d/%Y"), "x": days.day, "y": 1.0})
    assert result.predict(later)["time"].tolist() == days[:12].tolist()
    assert bf.track(result, later).predictions["time"].tolist() == days[:12].tolist()


def test_a_frame_with_a_year_and_a_week_is_studied_predicted_and_tracked():
    weeks = pd.date_range("2018-01-01", periods=120, freq="7D")
    table = weeks.isocalendar()[["year", "week"]].reset_index(drop=True).assign(x=1.0, y=TABLE["x"])
    keys = {"time": "date", "target": "y", "horizon": 0, "checks": [], "workers": 0, "features": ["x"]}
    result = bf.backtest(table[:-2], Ridge(), bf.Holdout(), read={"date_parts": ["year", "week"]}, **keys)
    assert result.predict(table)["time"].tolist() == weeks.tolist()
    assert bf.track(result, table).predictions["time"].tolist() == weeks[-2:].tolist()
