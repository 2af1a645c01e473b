import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from backfold.cli import app
from backfold.cli.init import schema
from backfold.data.build import prepare_input, read_input
from backfold.data.synthetic import make_classification, make_regression
from backfold.errors import InputError

DAYS = pd.bdate_range("2020-01-01", periods=400)


def walk(seed):
    return 100 * np.exp(0.01 * np.random.default_rng(seed).standard_normal(len(DAYS)).cumsum())


PRICES = pd.DataFrame({"day": DAYS, "it's: #1": walk(0), "b": walk(1), "c": walk(2), "gone": np.nan})
TABLE = make_regression(400, features=2)
GIVEN = {"target": "y", "label": "given"}


def answering(*answers):
    left = iter(answers)
    return lambda question, proposal: proposal or next(left)


def test_a_label_end_as_the_answer(start):
    data = start(TABLE.assign(end=TABLE["time"] + pd.Timedelta("3D")), ask=answering("y", "2", "end", "all"))[
        0
    ].data
    assert (data.time, data.label_end, data.features) == ("time", "end", ("x0", "x1"))


def test_roles_of_a_panel(start):
    table = make_classification(200, features=2, entities=3, horizon=4).sample(frac=1, random_state=0)
    study, _ = start(table, horizon=4, **GIVEN)
    assert (study.data.entity, study.data.target, study.split.scheme) == ("entity", "y", "cpcv")
    assert study.models["trees"].steps[0].path.endswith("Classifier")


def test_useless_and_leaking_columns_are_left_out_and_named(start):
    table = TABLE.assign(n=range(400), empty=np.nan, one=1, part=TABLE["x0"] ** 2, kind=["u", "v"] * 200)
    study, reasons = start(
        table.assign(rest=table["y"] - table["part"]), target="y", horizon=0, known=("all",)
    )
    assert study.data.features == ("x0", "x1", "kind")
    assert all(repr(name) in reasons for name in ("n", "empty", "one", "part", "rest"))


def test_other_labels_are_no_features(start):
    table = pd.DataFrame({"day": DAYS, "close": walk(0), "next_close": np.roll(walk(0), -1), "y": TABLE["y"]})
    data = start(table, target="close", horizon=1, label="direction")[0].data
    assert data.label.column == "close"
    assert all(name.startswith("close_") for name in data.features)


def test_reading_options_are_found(start):
    table = TABLE.assign(time=TABLE["time"].dt.strftime("%Y%m%d"))
    read = start(table.to_csv(index=False, sep=";", decimal=",") + "Source: us\n", horizon=1, **GIVEN)[
        0
    ].data.read
    assert (read.decimal, read.skip_footer, read.date_format) == (",", 1, "%Y%m%d")


def test_the_order_of_day_and_month_is_asked(start):
    table = TABLE.assign(time=pd.date_range("1980", periods=400, freq="MS").strftime("%m/%d/%Y"))
    with pytest.raises(InputError, match="--read date_format=%m/%d/%Y"):
        start(table, horizon=1)
    assert (
        start(table, horizon=1, **GIVEN, ask=answering("what", "2", "all"))[0].data.read.date_format
        == "%m/%d/%Y"
    )


@pytest.mark.parametrize("parts", [["date", "hour"], ["year", "month", "day", "hour"]])
def test_times_in_several_columns(start, parts):
    hours = pd.date_range("2020-01-25", periods=400, freq="h")
    study, _ = start(
        TABLE.drop(columns="time").assign(**{p: getattr(hours, p) for p in parts}), horizon=1, **GIVEN
    )
    assert prepare_input(study, read_input(study)).times.tolist() == hours.tolist()
    assert "hour" in study.data.features


SERIES = {
    "bare price": (PRICES.iloc[:, :2], {"price": True}, "forward_return"),
    "wide prices": (PRICES, {"target": "all", "price": True}, "forward_return"),
    "one of many prices": (PRICES, {"target": "B", "label": "triple_barrier"}, "triple_barrier"),
    "wide values": (PRICES, {"target": "all", "label": "forward_value"}, "forward_value"),
    "bare demand": (TABLE[["time", "y"]], {}, "forward_value"),
    "alarms": (make_classification(200, entities=2, signal=0), {"target": "y", "label": "event"}, "event"),
}


@pytest.mark.parametrize("case", SERIES)
def test_made_features_never_look_ahead(start, case):
    table, keys, kind = SERIES[case]
    study, _ = start(table, horizon=2, **keys)
    assert study.data.label.kind == kind
    whole = read_input(study)
    short, long = (prepare_input(study, rows) for rows in (whole[:100], whole))
    for name in study.data.features:
        assert short.column(name).notna().any()
        early = long.column(name)[: len(short.order)]
        np.testing.assert_allclose(short.column(name).astype(float), early.astype(float))


@pytest.mark.parametrize("count", [2, 30])
def test_names_stay_text_in_the_study(start, tmp_path, count):
    names = ["null", "1e4", "a: b", "- c", "#d", "[e]", "f, g", "?h", "*i", "2020-01-01", "j\nk: 1", "l\x85m"]
    names += [
        "n\u2028o",
        "'p",
        'q"',
        "é",
        "~",
        "<<",
        "=",
        "0x1F",
        "r #s",
        "{t}",
        "!u",
        "%v",
        "true",
        "w " * 70 + "x",
    ]
    for first in range(0, len(names), count):
        chosen = names[first : first + count]
        table = make_regression(60, features=len(chosen)).set_axis(["time", *chosen, "y"], axis=1)
        assert list(start(table, horizon=1, **GIVEN)[0].data.features) == chosen
        (tmp_path / "study.yaml").unlink()


def test_nothing_is_overwritten(start, tmp_path):
    (tmp_path / "features.py").write_text("mine")
    assert start(PRICES.iloc[:, :2], horizon=1)[0].data.prepare == "features_2.py:build"
    assert (tmp_path / "features.py").read_text() == "mine"
    with pytest.raises(InputError, match="exists"):
        start(PRICES.iloc[:, :2], horizon=1)


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (TABLE.head(10), {"horizon": 1}, "10 time steps"),
        (TABLE, {"horizon": 150, **GIVEN}, "Shorten --horizon"),
        (TABLE.drop(columns="time"), {"horizon": 1}, "--time"),
        (TABLE, {"horizon": 1, "target": "yy"}, "Did you mean 'y'"),
        (PRICES.iloc[:, :2], {"horizon": 0}, "above 0"),
        (TABLE, {"horizon": 0, "target": "y", "price": True}, "above 0"),
        (TABLE, {"horizon": 1, "label": "future"}, "--label takes one of"),
        (TABLE, {"horizon": 1, "price": True, **GIVEN}, "--price trades a return"),
        (TABLE, {"horizon": 1, "target": "y", "label": "forward_value", "known": ("all",)}, "Name each"),
        (TABLE, {"horizon": 1, "target": "y", "label": "forward_value", "known": ("y",)}, "cannot be known"),
        (TABLE, {"horizon": 0, "target": "y", "known": ("none",)}, "nothing is left"),
    ],
)
def test_a_study_that_cannot_run_is_not_written(start, tmp_path, table, keys, message):
    with pytest.raises(InputError, match=message):
        start(table, **keys)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (PRICES, "--target all --price"),
        (
            make_classification(150, features=2).assign(kind=["u", "v", None] * 50, gap=[1, 2, np.nan] * 50),
            "--target y --label given",
        ),
    ],
)
def test_the_study_runs_as_it_is(table, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("table.csv", index=False, sep="~")
    for command in (
        f"init table.csv {options} --horizon 1 --out work/study.yaml --read separator=~",
        "run work/study.yaml --out results --workers 0",
    ):
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, result.exception
    assert json.loads(Path("results/summary.json").read_text())["fits"]["failed"] == 0


def test_the_published_schema_has_every_key(capsys):
    def keys(text):
        whole = json.loads(text)
        return {part["title"]: set(part["properties"]) for part in (whole, *whole["$defs"].values())}

    schema()
    published = (Path(__file__).parents[2] / "docs" / "study.schema.json").read_text()
    assert keys(published) == keys(capsys.readouterr().out), "Run: backfold schema > docs/study.schema.json"


def test_a_mistyped_answer_is_asked_again(start):
    answers = iter(["tmie", "time", "why", "y", "3", "2", "five", "5", "x9", "1"])
    data = start(TABLE, ask=lambda question, proposal: next(answers))[0].data
    assert (data.time, str(data.horizon), data.target, data.features) == ("time", "5", "y", ("x0",))


@pytest.mark.parametrize("time", [None, "Year,Week"])
def test_a_year_and_a_week_make_the_time(start, time):
    mondays = pd.date_range("2019-06-03", periods=100, freq="7D")
    table = mondays.isocalendar().rename(columns=str.title).assign(Day=TABLE["y"][:100].to_numpy())
    study, reasons = start(table.rename(columns={"Day": "sales"}), horizon=2, time=time)
    assert "2 weeks ahead" in reasons
    assert prepare_input(study, read_input(study)).times.tolist() == mondays.tolist()


def test_what_a_short_file_could_leave_open_is_written_down(start):
    read = start(TABLE.to_csv(index=False, sep=";", date_format="%d.%m.%Y"), horizon=1, **GIVEN)[0].data.read
    assert (read.date_format, read.decimal, read.changed()) == ("%d.%m.%Y", ".", {"date_format", "decimal"})
