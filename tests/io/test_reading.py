import bz2
import gzip
import lzma
import socket
import zipfile
from decimal import Decimal
from functools import partial

import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from backfold.errors import InputError
from backfold.io import pieces
from backfold.io.fixes import OptionNeeded
from backfold.io.reading import as_frame, check_values, find_column, read_table
from backfold.io.times import parse_times
from backfold.study.reading import ReadOptions

TABLE = pd.DataFrame(
    {
        "date": pd.date_range("2021-01-10", periods=8, unit="us"),
        "close": [999.5, 1000.25, 1234.5, 998.75, 1001.5, 997.25, 1002.5, 1003.75],
        "y": [0.5, -0.25, 1.5, -1.75, 0.125, 2.5, -0.5, 0.75],
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


def load(path, columns=None, **keys):
    options = ReadOptions.checked(keys)
    frame = read_table(str(path), options, columns)
    frame["date"] = parse_times(frame[find_column(frame, "date", "time")], options)
    check_values(frame, options)
    return frame


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def with_close(write, **csv):
    return TABLE.assign(close=TABLE["close"].map(write)).to_csv(index=False, **csv)


LAYOUTS = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in (";", "\t", "|", " ", ", ")},
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "titles": "Daily prices; in dollars\n\n" + CLEAN,
    "dated title": "2024-05-31,,\n" + CLEAN,
    "titles as wide as the table": 'Series,Close price,Signal\n"Multiplier:",1,1\nUnit:,USD,x\n' + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n2021-01-13", "\n  \n,,\n2021-01-13") + ",,\n\n",
    "saved index": TABLE.set_axis([7, 3, 9, 1, 0, 2, 20, 5]).to_csv(),
    "index saved twice": TABLE.reset_index(names="Unnamed: 0").to_csv(),
    "row names": TABLE.to_csv(index_label=False),
    "rows end in a separator": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "header ends in a separator": HEADER + ",\n" + BODY,
    "several header rows": "Price,close,y\nTicker,ABC,ABC\ndate,,\n" + BODY,
    "day first": TABLE.to_csv(index=False, date_format="%d/%m/%Y"),
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "accounting": TABLE.assign(y=[f"({-y})" if y < 0 else y for y in TABLE["y"]]).to_csv(index=False),
}


@pytest.mark.parametrize("columns", [None, ["Y", "date", " close"]])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_that_need_no_option(saved, layout, columns):
    assert_frame_equal(load(saved(LAYOUTS[layout]), columns), TABLE)


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        (TABLE.to_csv(index=False, sep=";", decimal=","), {"decimal": ","}),
        (with_close("${:.2f}".format), {"strip": ["$"]}),
        (with_close("{:.2f} EUR".format), {"strip": ["EUR"]}),
        (with_close("-${:,.2f}".format).replace("-$", "$"), {"thousands": ",", "strip": ["$"]}),
        (with_close(lambda x: f"{x:,.2f}".replace(",", "\u00a0")), {"thousands": " "}),
        (
            with_close(lambda x: f"{x:,.2f}".translate({44: ".", 46: ","}), sep=";", decimal=","),
            {"decimal": ",", "thousands": "."},
        ),
        (CLEAN + "\nSource: us\nAll rights reserved\n", {"skip_footer": 2}),
        (CLEAN + "Total,8137,2.875\n", {"skip_footer": 1}),
        (f"{HEADER}\nYYYY-MM-DD,USD,%\n{BODY}", {"header_rows": 2}),
    ],
)
def test_the_message_names_the_option_that_gives_the_clean_table(saved, content, fix):
    with pytest.raises(OptionNeeded, match=next(iter(fix))) as caught:
        load(saved(content))
    assert caught.value.options == fix
    assert_frame_equal(load(saved(content), **fix), TABLE)


def test_a_second_footer_is_added_to_the_first(saved):
    with pytest.raises(InputError, match="skip_footer: 2"):
        load(saved(CLEAN + "Total,1,2\nSource: us\n"), skip_footer=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no table"),
        (HEADER, "no rows"),
        (BODY, "no header.*names"),
        (CLEAN.replace("close", "y"), "2 columns named 'y'"),
        (CLEAN.replace("998.75,", ""), "line 5.*2 field"),
        (CLEAN.removesuffix(",0.75\n"), "line 9.*Mend"),
        (CLEAN.replace("998.75", "void"), r"'close'.*row 4.*'void'.*missing: \[\"void\"\]"),
        (CLEAN.replace("998.75", "1.2K"), "'close'.*'1.2K'"),
        (with_close(lambda x: f"1,{int(x) % 1000:03}"), "`thousands.* or `decimal"),
        ("date;y\n2021-01-01;1.234\n2021-01-02;987\n", "1.234.*thousands.* or `decimal"),
        (CLEAN.replace("-1.75", '"-1.75'), "quote"),
        (CLEAN + CLEAN, "'date' in row 9"),
        (CLEAN.replace("y", "é").encode("cp1252"), "line 1.*encoding"),
        (CLEAN.encode("utf-16"), "encoding"),
        (CLEAN.encode("utf-16-le"), "encoding"),
    ],
)
def test_faults_are_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        load(saved(content))


def test_stated_layouts(saved):
    assert_frame_equal(load(saved(BODY), names=list(TABLE)), TABLE)
    assert_frame_equal(load(saved("a,b,c\n" + BODY), names=list(TABLE), skip_rows=1), TABLE)
    assert_frame_equal(load(saved(CLEAN.encode("utf-16")), encoding="utf-16"), TABLE)
    assert_frame_equal(load(saved(CLEAN.replace(",", "~")), separator="~"), TABLE)


def test_header_rows_tell_repeated_names_apart(saved):
    frame = load(saved("Price,Close,Close\nTicker,A,B\ndate,,\n" + BODY))
    assert list(frame) == ["date", "Close_A", "Close_B"]


@pytest.mark.parametrize(
    ("marker", "keys"),
    [("ND", {}), (".", {}), ("void", {"missing": "void"}), ("-999.0", {"missing": [-999]})],
)
def test_missing_value_markers(saved, marker, keys):
    frame = load(saved(CLEAN.replace("999.5", marker)), **keys)
    assert_frame_equal(frame, TABLE.replace(999.5, np.nan))


def test_text_stays_text(saved):
    text = TABLE.assign(state=["ND", "NY"] * 4, code=["007", "NA"] * 4, note=["a|b|c", "x\ny; z"] * 4)
    assert_frame_equal(load(saved(text.to_csv(index=False)), text=["code"]), text)


def test_a_row_that_lacks_the_chosen_columns_is_kept(saved):
    frame = read_table(str(saved(CLEAN + ",5,\n,,\n")), ReadOptions(), ["date", "y"])
    assert frame.shape == (9, 2)


def test_an_unknown_column_reads_them_all(saved):
    assert list(read_table(str(saved(CLEAN)), ReadOptions(), ["date", "typo"])) == list(TABLE)


@pytest.mark.parametrize("keys", [{}, {"strip": "$"}])
def test_floats_survive_exactly(saved, keys):
    values = np.random.default_rng(0).standard_normal(500) * 10.0 ** np.arange(-250, 250)
    content = "t,x\n" + "".join(f"{t},{keys.get('strip', '')}{x!r}\n" for t, x in enumerate(values.tolist()))
    assert (read_table(str(saved(content)), ReadOptions.checked(keys))["x"] == values).all()


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(saved, suffix, module):
    assert_frame_equal(load(saved(module.compress(CLEAN.encode()), f"table.csv.{suffix}")), TABLE)


def test_an_archive_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert_frame_equal(load(tmp_path / "a.zip"), TABLE)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match="2 files"):
        load(tmp_path / "a.zip")
    assert len(load(f"zip://*.csv::{tmp_path}/a.zip")) == 16


def test_binary_formats(tmp_path):
    TABLE.set_index("date").to_parquet(tmp_path / "a.parquet")
    TABLE.to_feather(tmp_path / "a.feather")
    for name in ("a.parquet", "a.feather"):
        assert_frame_equal(load(tmp_path / name), TABLE)
        assert_frame_equal(load(tmp_path / name, ["Date", "y"]), TABLE[["date", "y"]])
    with pytest.raises(InputError, match=r"separator.*no effect"):
        load(tmp_path / "a.parquet", separator=";")


def test_numbers_stored_as_text_are_no_categories(tmp_path):
    TABLE.astype({"y": str}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'y' holds numbers as text"):
        load(tmp_path / "a.parquet")
    assert_frame_equal(load(tmp_path / "a.parquet", decimal="."), TABLE)


def test_workbooks(tmp_path):
    path = tmp_path / "book.xlsx"
    TABLE.to_excel(path, sheet_name="prices", index=False, startrow=2, startcol=1)
    assert_frame_equal(load(path), TABLE)
    with pd.ExcelWriter(path, mode="a") as book:
        TABLE.head(2).to_excel(book, sheet_name="other")
    with pytest.raises(InputError, match="'prices', 'other'"):
        load(path)
    assert_frame_equal(load(path, sheet="other"), TABLE.head(2))


def test_folders_and_globs(saved, tmp_path):
    saved(TABLE[4:].to_csv(index=False), "in [1]/b.csv")
    saved(TABLE[:4].to_csv(index=False, sep=";"), "in [1]/a.csv")
    for name in ("_SUCCESS", ".hidden.csv", "README.md"):
        saved("notes", f"in [1]/{name}")
    assert_frame_equal(load(tmp_path / "in [1]"), TABLE)
    named = load(tmp_path / "*" / "?.csv", ["date", "Ticker"], file_column="ticker")
    assert named["ticker"].tolist() == ["a"] * 4 + ["b"] * 4
    saved(CLEAN.replace("close", "open"), "in [1]/c.csv")
    with pytest.raises(InputError, match=r"a\.csv and c\.csv.*'close'"):
        load(tmp_path / "in [1]")


def test_partitions_become_columns(tmp_path):
    table = TABLE.assign(year=[2020] * 4 + [2021] * 4, name="A/B")
    table.to_parquet(tmp_path / "parts", partition_cols=["year", "name"])
    assert_frame_equal(load(tmp_path / "parts"), table)


def test_a_date_in_parts(saved):
    parts = {"date_parts": ["Y", "M", "D"]}
    assert load(saved("Y,M,D\n2021,2,28\n"), ["date"], **parts)["date"][0] == pd.Timestamp("2021-02-28")
    with pytest.raises(InputError, match=r"Row 1.*no date"):
        load(saved("Y,M,D\n2021,2,30\n"), **parts)


def test_urls():
    fsspec.filesystem("memory").pipe("/reading/table.csv", CLEAN.encode())
    assert_frame_equal(load("memory://reading/table.csv"), TABLE)


def test_secrets_stay_out_of_messages():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        for url in (
            f"http://me:hunter2@{host}/a.csv",
            f"http://{host}/a.csv?token=hunter2",
            "no://me:hunter2@x/a",
        ):
            with pytest.raises(InputError) as caught:
                load(url)
            assert "hunter2" not in str(caught.value)
    options = ReadOptions(storage_options={"key": "hunter2"})
    assert "hunter2" not in repr(options) + options.model_dump_json()


def test_other_tables():
    indexed = TABLE.set_index("date")
    for table in (indexed, pa.Table.from_pandas(TABLE), pl.from_pandas(TABLE)):
        assert_frame_equal(as_frame(table), TABLE)
    assert list(indexed) == ["close", "y"]
    assert list(as_frame(indexed.rename_axis(None))) == ["index", "close", "y"]
    assert list(as_frame(TABLE.set_index(["date", "y"]))) == ["date", "y", "close"]
    assert as_frame(pa.table({"x": [Decimal("1.5")]}))["x"].dtype == float
    with pytest.raises(InputError, match="not list"):
        as_frame([1])


def test_columns_by_name():
    frame = pd.DataFrame(columns=["Close", "y", "Y"])
    assert [find_column(frame, name, "target") for name in ("close ", "Y")] == ["Close", "Y"]
    with pytest.raises(InputError, match="Did you mean 'Close'"):
        find_column(frame, "clse", "target")
    with pytest.raises(InputError, match="exactly"):
        find_column(frame, "y ", "target")


@pytest.mark.parametrize(
    "late",
    [
        "1.5,x,2020-01-02",
        ",,",
        "1,x,2020-01-02 03:04:05.678",
        "many,x,2020-01-02",
        '1,"a\n\n""b"",\nc",2020-01-02',
        '1,5" é,2020-01-02',
    ],
)
@pytest.mark.parametrize("columns", [None, ["n", "day"]])
def test_text_that_is_read_in_pieces_gives_the_same_table(tmp_path, monkeypatch, late, columns):
    rows = [f"{number},word {number % 3},2020-01-01" for number in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["A title", "n,text,day", *rows, *[late] * 9, *rows]), "utf-8")
    read = partial(read_table, str(tmp_path / "a.csv"), ReadOptions(), columns)
    whole = read()
    for size in (150, 157, 301):
        monkeypatch.setattr(pieces, "PIECE_BYTES", size)
        pd.testing.assert_frame_equal(read(), whole)


def test_a_fault_in_a_late_piece_is_told_by_its_line_in_the_file(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("a,b\n" + "1,2\n" * 100 + "1,2,3\n" + "1,2\n" * 100)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 64)
    with pytest.raises(InputError, match="line 102"):
        read_table(str(tmp_path / "a.csv"), ReadOptions())
