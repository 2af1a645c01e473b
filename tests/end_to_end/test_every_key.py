"""Every key of a study, at a value other than its default, is run through to the report."""

import enum
import io
import json

import distributed
import numpy as np
import openpyxl
import pandas as pd
import pytest
from rich.console import Console
from sklearn.dummy import DummyRegressor

import backfold as bf
from backfold.data.synthetic import make_regression
from backfold.report.markdown import render_markdown
from backfold.report.page import render_page
from backfold.report.terminal import print_summary
from backfold.study.base import Section
from backfold.study.models import Distribution
from backfold.study.reading import ReadOptions
from backfold.study.spec import StudySpec
from tables import panel, run

RIDGE = {"m": {"steps": [{"class": "sklearn.linear_model.Ridge"}]}}
LOGISTIC = {"m": {"steps": [{"class": "sklearn.linear_model.LogisticRegression"}]}}
PRICES = {"target": "made", "horizon": 3}
IN_THREADS = {"processes": False, "n_workers": 1, "threads_per_worker": 1}


def study(data=None, **keys):
    columns = {"path": "rows.parquet", "time": "t", "entity": "e", "target": "y", "horizon": 1}
    return {
        "data": columns | {"features": ["x0", "x1"]} | (data or {}),
        "split": {"scheme": "purged_kfold", "splits": 3},
        "models": RIDGE,
        "checks": [],
        "cluster": {"workers": 0},
    } | keys


CASES = {
    "metrics": study(
        {"prepare": "own.py:classes"},
        models=LOGISTIC,
        metrics=[
            {
                "function": "own.py:cost",
                "greater_is_better": False,
                "columns": ["w"],
                "response_method": "predict_proba",
                "pos_label": "down",
                "params": {"power": 2},
                "total": True,
                "name": "squares",
            },
            "auc",
        ],
    ),
    "search": study(
        {"prepare": "own.py:prepare", "weight": "w", "half_life": "60D", "floor": -10, "cleared": ["x0"]},
        name="all keys",
        search="race",
        split={
            "groups": 5,
            "test_groups": 3,
            "paths": 3,
            "purge": 1,
            "embargo": "2%",
            "sealed": "10%",
            "inner": {"scheme": "holdout", "train": "60%"},
        },
        models={
            "grid": {
                "steps": [{"class": "sklearn.linear_model.Ridge", "params": {"tol": 0.01}}],
                "grid": {"ridge__alpha": [1, 10]},
            },
            "drawn": RIDGE["m"]
            | {
                "random": {
                    "samples": 2,
                    "seed": 3,
                    "params": {"ridge__alpha": {"distribution": "loguniform", "low": 1, "high": 9}},
                }
            },
        },
        baselines=["auto", "entity_mean", {"moving_average": 3}, {"seasonal": "1W"}, "drawn"],
        metrics=["neg_mean_absolute_error", "r2"],
        checks=["shuffled", "walk_forward", "nested", "permutation", "importance", "causality"],
        segments=["e", "weekday", "price"],
        permutations=20,
        store="elsewhere",
        store_limit="2GB",
        seed=7,
    ),
    "trading": study(
        PRICES | {"label": {"kind": "forward_return", "column": "price", "log": True}},
        split={"scheme": "rolling", "train": 40, "test": 20, "step": 25, "anchor": "2020-01-06"},
        trading={
            "price": "price",
            "position": "long_short",
            "hold": 2,
            "lag": 0,
            "cost_bps": 2.5,
            "periods_per_year": 250,
        },
        store_limit="10MiB",
        sharing=False,
        deploy=False,
    ),
    "portfolio": study(
        {"universe": "listed"},
        trading={
            "price": "price",
            "position": {"top": "50%", "bottom": 1},
            "rebalance": "1W",
            "cost_bps": "w",
            "borrow_bps": 50,
            "target_volatility": "10%",
            "max_leverage": 2,
            "benchmark": "index",
        },
        split={"scheme": "expanding", "splits": 3},
    ),
    "meta": study(
        {"target": "two"},
        models=LOGISTIC,
        trading={"price": "price", "side": "x1", "position": "own.py:position", "columns": ["w"]},
    ),
    "unfitted": study(
        models=RIDGE
        | {"made": {"column": "w"}, "rule": {"function": "own.py:rule", "grid": {"size": [1, 2]}}},
        baselines="made",
    ),
    "direction": study(
        PRICES | {"label": {"kind": "direction", "column": "price", "threshold": 0.001}},
        split={"scheme": "landmark", "start": "2020-01-15", "splits": 2, "unseen": ["b"]},
        models=LOGISTIC,
        store=None,
    ),
    "sides": study(
        {"target": "three"},
        models=LOGISTIC,
        trading={"price": "price", "long_class": "down", "short_class": "flat"},
    ),
    "barriers": study(
        PRICES
        | {
            "label": {
                "kind": "triple_barrier",
                "column": "price",
                "upper": 1,
                "lower": 1.5,
                "volatility": 10,
                "at_horizon": "sign",
            }
        },
        split={
            "scheme": "sliding_landmark",
            "landmarks": ["2020-01-01", "2020-03-02", "2020-05-01"],
            "test": 15,
        },
        models=LOGISTIC,
    ),
    "events": study(
        PRICES
        | {
            "label": {
                "kind": "triple_barrier",
                "column": "price",
                "upper": 1,
                "lower": 1,
                "width": "width",
                "high": "high",
                "low": "low",
                "open": "open",
                "side": "x1",
                "when": "two",
            }
        },
        split={"scheme": "purged_kfold", "splits": 3, "embargo": 2},
        models=LOGISTIC,
        trading={"price": "price", "side": "x1"},
    ),
    "relative": study(
        PRICES | {"label": {"kind": "forward_return", "column": "price", "relative_to": "cross_section"}},
        schedule={"predict": True, "keep": 3},
    ),
    "text": study(
        {
            "path": "rows.data",
            "read": {
                "format": "csv",
                "encoding": "cp1252",
                "separator": ";",
                "skip_rows": 1,
                "names": ["t", "e", "x0", "x1", "y"],
                "skip_footer": 1,
                "decimal": ",",
                "thousands": ".",
                "strip": ["€"],
                "missing": ["gone"],
                "text": ["e"],
                "file_column": "file",
                "date_format": "%d/%m/%Y",
                "timezone": "Europe/Paris",
                "storage_options": {"auto_mkdir": False},
            },
        }
    ),
    "workbook": study(
        {
            "path": "rows.xlsx",
            "time": "date",
            "read": {"sheet": "rows", "header_rows": 2, "date_parts": ["year", "month", "day"]},
        }
    ),
    "json": study(
        {
            "path": "rows.json",
            "time": ["day", "at"],
            "read": {"records": "rows", "time_format": "%H.%M.%S", "multipliers": {"K": 1000}},
        }
    ),
    "months": study(
        {
            "path": "months.csv",
            "time": "date",
            "entity": None,
            "target": "value",
            "features": ["month"],
            "read": {"month_columns": [f"m{one}" for one in range(12)], "date_parts": ["year", "month"]},
        }
    ),
    "weeks": study(
        {"path": "weeks.csv", "time": "date", "read": {"date_parts": ["year", "w"], "week_start": "sunday"}}
    ),
    "epoch": study({"time": "seconds", "horizon": None, "label_end": "known", "read": {"time_unit": "s"}}),
    "local": study(cluster={"workers": 1, "fit_timeout": "2minutes", "worker_timeout": 300}),
    "launched": study(
        cluster={
            "class": "distributed.LocalCluster",
            "params": IN_THREADS,
            "adapt": {"minimum": 1, "maximum": 2},
            "idle_timeout": "5minutes",
        }
    ),
}
# Only a large table is staged.
REMOTE = study(
    {"path": "large.parquet", "time": "time", "entity": None, "features": None},
    cluster={
        "address": "tls://127.0.0.1:1",
        "tls": {"ca_file": "cert.pem", "cert": "cert.pem", "key": "key.pem"},
        "staging": "staged",
    },
)
PYTHON = study(models={"m": {"estimator": DummyRegressor()}})


def keys_set(value):
    if isinstance(value, Section):
        yield from ((type(value), key) for key in value.changed())
        value = dict(value)
    elif isinstance(value, dict) and "distribution" in value:
        yield from keys_set(Distribution.checked(value))
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from keys_set(item)


def test_every_key_has_a_case():
    covered = set(keys_set([StudySpec.checked(case) for case in (*CASES.values(), REMOTE, PYTHON)]))
    keys = {(section, key) for section in Section.__subclasses__() for key in section.model_fields}
    assert keys - covered == {
        (StudySpec, "folder"),
        (ReadOptions, "known_text"),
        (ReadOptions, "known_order"),
        (ReadOptions, "known_header"),
        (ReadOptions, "known_value_column"),
    }


@pytest.fixture
def folder(tmp_path):
    table = panel()
    price = table["price"]
    table = table.assign(open=price * 1.001, high=price * 1.004, low=price * 0.996, width=table["w"] / 50)
    seconds = table["t"].dt.as_unit("s").astype("int64")
    table = table.assign(listed=np.where(table["w"] > 0.3, "yes", "no"), index=seconds / 1e7)
    table.assign(seconds=seconds, known=seconds + 2 * 86_400).to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "own.py").write_text(
        "def prepare(rows):\n    return rows.assign(x1=rows['x1'] * 2)\n"
        "def classes(rows):\n    return rows.assign(y=(rows['y'] > 0).map({True: 'up', False: 'down'}))\n"
        "def cost(y_true, y_pred, w, power):\n    return w @ ((y_true == 'down') - y_pred) ** power\n"
        "def rule(rows, size):\n    return size * (rows['x0'] - rows['x1'] / 2)\n"
        "def position(rows):\n    return rows['signal'] * rows['w'] / 4\n"
    )
    rows = table[["e", "x0", "y"]].assign(
        day=table["t"].astype(str), at="18.00.00", x1=table["x1"].map("{:.2f}K".format)
    )
    (tmp_path / "rows.json").write_text(json.dumps({"rows": rows.to_dict("records")}))
    months = pd.DataFrame(np.resize(table["y"], (20, 12)), range(2000, 2020)).add_prefix("m")
    months.to_csv(tmp_path / "months.csv", index_label="year")
    number = table["t"].factorize()[0]
    table.assign(year=2000 + number // 52, w=1 + number % 52).to_csv(tmp_path / "weeks.csv", index=False)
    marks = str.maketrans(",.", ".,")
    lines = [
        f"{row.t:%d/%m/%Y};{row.e};" + f"{1000 * row.x0:,.2f} €;{row.x1:.3f};{row.y:.3f}".translate(marks)
        for row in table.itertuples()
    ]
    text = "\n".join(["Export", *lines, "01/01/2021;a;1,0;1,0;gone", "End of export"])
    (tmp_path / "rows.data").write_text(text, "cp1252")
    return tmp_path


def write_workbook(file):
    table, book = panel(), openpyxl.Workbook()
    sheet = book.create_sheet("rows")
    sheet.append(["year", "month", "day", "e", "x0", "x1", "y"])
    sheet.append(["yyyy", "mm", "dd", "name", "kg", "kg", "kg"])
    for row in table.itertuples():
        sheet.append([row.t.year, row.t.month, row.t.day, row.e, row.x0, row.x1, row.y])
    book.save(file)


def assert_reported(result):
    loaded = bf.Result.load(result.folder)
    assert loaded.summary == result.summary
    assert (result.summary["fits"]["failed"], np.isfinite(result.headline["value"])) == (0, True)
    assert render_page(loaded) == (result.folder / "report.html").read_text("utf-8")
    print_summary(result, console := Console(file=io.StringIO()))
    assert console.file.getvalue()
    assert render_markdown(result) == render_markdown(loaded)


def run_file(folder, case):
    (folder / "study.yaml").write_text(json.dumps(case))
    result = bf.Study(folder / "study.yaml").run(folder / "out", open_sealed="sealed" in case["split"])
    assert_reported(result)
    assert {key for key in case if case[key] is not None} <= set(result.summary["study"])
    assert ("model" in result.summary) == case.get("deploy", True), result.summary["notes"]
    if "model" in result.summary:
        members = result.summary["rows"] - result.summary["data"].get("outside_universe", 0)
        # A row outside the universe that is still held has a weight, but no prediction.
        assert result.predict(folder / case["data"]["path"])["prediction"].count() == members
    return result


@pytest.mark.parametrize("name", CASES)
def test_a_study_runs_to_its_report(folder, name):
    if name == "workbook":
        write_workbook(folder / "rows.xlsx")
    rows = 240 if name == "months" else len(panel()) + (name == "text")
    assert run_file(folder, CASES[name]).summary["rows"] == rows


def test_a_study_runs_on_a_scheduler_with_tls_and_staging(tmp_path, caplog):
    make_regression(250_000, freq="min").to_parquet(tmp_path / "large.parquet")
    security = distributed.Security.temporary()
    (tmp_path / "cert.pem").write_text(security.tls_client_cert)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    options = {"host": "127.0.0.1", "protocol": "tls://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        security=security, local_directory=tmp_path, **options, **IN_THREADS
    ) as cluster:
        run_file(tmp_path, REMOTE | {"cluster": REMOTE["cluster"] | {"address": cluster.scheduler_address}})
    assert (tmp_path / "staged").is_dir()
    assert "Staging" not in caplog.text


def test_a_study_runs_with_an_estimator_object(folder):
    assert_reported(bf.Study(PYTHON | {"store": None}, panel()).run(folder / "out"))


class Holder(DummyRegressor):
    def __init__(self, anything=None):
        super().__init__()
        self.anything = anything


class Depth(enum.IntEnum):
    DEEP = 3


class Side(enum.StrEnum):
    LEFT = "left"


@pytest.mark.parametrize(
    "value",
    [
        Depth.DEEP,
        Side.LEFT,
        np.float32,
        np.timedelta64(1, "D"),
        np.array([1j]),
        np.array(2),
        np.longdouble(1),
        b"a",
    ],
    ids=repr,
)
def test_any_parameter_can_be_described(tmp_path, value):
    assert_reported(run(panel(), Holder(value), bf.PurgedKFold(2), out=tmp_path))


def test_a_study_that_cannot_be_described_is_refused_before_its_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(DummyRegressor, "fit", lambda *args: pytest.fail("A model was fitted."))
    with pytest.raises(bf.InputError, match=r"cannot be written to summary\.json"):
        run(panel(), Holder("caf\udce9"), out=tmp_path)
