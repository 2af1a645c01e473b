"""The saved model: the rows that it learns from, and the numbers that it gives for new ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import backfold as bf
from backfold.cli import app
from tables import run

DAYS = pd.date_range("2020-01-01", periods=400)


def drifting():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    return pd.DataFrame({"t": DAYS, "x": x, "y": np.linspace(-2, 2, 400) * x + noise / 2})


def run_series(table, model, cv=None, **keys):
    return run(table, model, cv, **({"entity": None, "features": ["x"], "horizon": 0} | keys))


@pytest.mark.parametrize(
    ("scheme", "first", "stop"),
    [
        ({"scheme": "rolling", "train": "90D"}, 310, 400),
        ({"scheme": "rolling", "train": 50}, 350, 400),
        ({"scheme": "rolling", "train": "25%"}, 300, 400),
        ({"scheme": "rolling", "train": "2mo"}, 338, 400),
        ({"scheme": "blocked", "train": 60, "embargo": 3}, 340, 400),
        ({"scheme": "landmark", "start": "2020-02-01"}, 31, 400),
        (
            {
                "scheme": "sliding_landmark",
                "landmarks": ["2020-02-01", "2020-06-01", "2020-08-01"],
                "test": 30,
            },
            339,
            400,
        ),
        ({"scheme": "expanding", "train": 50}, 0, 400),
        ({"scheme": "holdout", "train": 50}, 0, 400),
        ({"scheme": "rolling", "train": "25%", "sealed": 80}, 240, 320),
        ({"scheme": "rolling", "train": "25%", "sealed": 80}, 320, 400),
    ],
)
def test_the_model_learns_from_as_far_back_as_the_tested_ones(tmp_path, scheme, first, stop):
    table, opened = drifting(), "sealed" in scheme and stop == 400
    result = run_series(table, Ridge(), splitter(**scheme), out=tmp_path, open_sealed=opened)
    expected = Ridge().fit(table[["x"]][first:stop], table["y"][first:stop]).predict(table[["x"]])
    assert result.predict(table)["prediction"].to_numpy() == pytest.approx(expected)
    card = result.summary["model"]
    assert (card["rows"], card["first_time"]) == (stop - first, str(DAYS[first].date()))


def splitter(scheme, **keys):
    return getattr(bf, scheme.title().replace("_", ""))(**keys)


def test_an_earlier_file_is_reused_only_for_the_same_rows(tmp_path):
    table, keys = drifting(), {"out": tmp_path / "out", "store": tmp_path / "store"}
    cards = [
        run_series(table, Ridge(), bf.Rolling(train=train), **keys).summary["model"] for train in (50, 50, 90)
    ]
    assert cards[0] == cards[1]
    assert cards[2]["sha256"] != cards[1]["sha256"]


def test_a_window_of_one_class_gives_a_model_that_predicts_it(tmp_path):
    table = drifting().assign(y=lambda rows: np.where((rows["x"] > 0) & (rows.index < 340), "yes", "no"))
    result = run_series(table, LogisticRegression(), bf.Rolling(train=50), out=tmp_path)
    assert (result.predict(table)["prediction"] == 0).all()
    assert result.summary["model"]["classes"] == ["no"]


def test_the_model_is_fitted_on_one_thread(tmp_path):
    result = run_series(
        drifting(), LGBMRegressor(n_estimators=3, n_jobs=4, verbose=-1), bf.Holdout(), out=tmp_path
    )
    assert result.model().estimator.n_jobs == 1


SPELLINGS = {
    "int": lambda codes: codes.astype("Int64").astype(object).infer_objects(),
    "float": lambda codes: codes,
    "float32": lambda codes: codes.astype("float32"),
    "nullable": lambda codes: codes.astype("Int8"),
    "arrow": lambda codes: codes.astype("int64[pyarrow]"),
    "dictionary": lambda codes: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(codes).dictionary_encode())),
    "int categories": lambda codes: codes.astype("Int64").astype("category"),
    "numpy int categories": lambda codes: pd.Series(pd.Categorical(codes, [3, 1, 2])),
    "float categories": lambda codes: codes.astype("category"),
    "text": lambda codes: codes.astype("Int64").astype("str"),
    "float text": lambda codes: codes.astype("str"),
    "padded text": lambda codes: codes.astype("Int64").astype("str").str.zfill(3),
    "text categories": lambda codes: codes.astype("Int64").astype("str").astype("category"),
}
CODES = pd.Series([1, 2, 3, np.nan] * 100)


@pytest.mark.parametrize(
    "learned", [name for name in SPELLINGS if "categories" in name or name == "dictionary"]
)
def test_a_category_is_the_same_however_it_is_spelt(tmp_path, learned):
    table = pd.DataFrame({"t": DAYS, "x": SPELLINGS[learned](CODES), "y": 3 * CODES.fillna(7)})
    result = run_series(table, LinearRegression(), bf.Holdout(), out=tmp_path, read={"text": ["x"]})
    for name, spell in SPELLINGS.items():
        for rows in (slice(0, 4), slice(1, 3), slice(3, 4)):
            new = pd.DataFrame({"t": DAYS[rows], "x": spell(CODES[rows].reset_index(drop=True))})
            assert list(result.predict(new)["prediction"]) == pytest.approx([3, 6, 9, 21][rows]), name
    table[:4].to_csv(tmp_path / "new.csv", index=False)
    assert list(result.predict(tmp_path / "new.csv")["prediction"]) == pytest.approx([3, 6, 9, 21])


def test_a_number_that_fits_two_categories_is_refused(tmp_path):
    table = pd.DataFrame({"t": DAYS, "x": ["1", "01", "a", "b"] * 100, "y": [1, 2, 3, 4] * 100})
    result = run_series(table, LinearRegression(), bf.Holdout(), out=tmp_path, read={"text": ["x"]})
    assert list(result.predict(table[:2])["prediction"]) == pytest.approx([1, 2])
    with pytest.raises(bf.InputError, match="'01' or '1'"):
        result.predict(table.assign(x=1))


FLAGS = ["boolean", "bool[pyarrow]", object, "Float64", "float32", "Int8"]


@pytest.mark.parametrize("learned", FLAGS)
def test_a_flag_is_a_number_however_it_is_spelt(tmp_path, learned):
    flags = pd.Series([True, False, None, True] * 100, dtype="boolean")
    table = pd.DataFrame({"t": DAYS, "x": flags.astype(learned), "y": [5, 1, 5, 5] * 100})
    model = make_pipeline(SimpleImputer(strategy="median"), LinearRegression())
    result = run_series(table, model, bf.Holdout(), out=tmp_path)
    assert result.summary["model"]["features"]["x"].startswith("float")
    for dtype in [*FLAGS, "category"]:
        scored = result.predict(table.assign(x=flags.astype(dtype))[:3])
        assert list(scored["prediction"]) == pytest.approx([5, 1, 5], rel=1e-5)


class ByCode(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X["x"].cat.codes


def test_a_class_of_the_users_gets_the_codes_that_it_learned(tmp_path):
    table = drifting().assign(x=list("bcde") * 100)
    result = run_series(table, ByCode(), bf.Holdout(), out=tmp_path)
    assert list(result.predict(table[:2].assign(x=["e", "a"]))["prediction"]) == [3, 4]


def test_prepare_gets_the_zone_unit_and_types_that_it_was_written_for(tmp_path):
    def prepare(rows):
        shop = "shop " + rows["shop"].astype(str) + " east"
        return rows.assign(hour=rows["t"].dt.hour, age=rows["t"].astype("int64") / 1e15, shop=shop)

    times = pd.date_range("2020-01-01", periods=400, freq="h", tz="America/New_York", unit="us")
    table = pd.DataFrame({"t": times, "shop": [1, 2] * 200, "y": times.hour + np.arange(400) % 2})
    keys = {"features": ["hour", "age", "shop"], "prepare": prepare, "out": tmp_path}
    result = run_series(table, Ridge(), bf.Holdout(), **keys)
    expected = result.predict(table)
    assert result.summary["model"]["history_steps"] == 0
    utc = times.tz_convert("UTC")
    for spelt in (utc, utc.as_unit("s"), times.as_unit("ns"), utc.astype(str)):
        pd.testing.assert_frame_equal(
            result.predict(table.assign(t=spelt, shop=table["shop"] * 1.0)), expected
        )
    with pytest.raises(bf.InputError, match="unlike the model's"):
        result.predict(table.assign(t=times.tz_localize(None)))


def shops():
    table = pd.MultiIndex.from_product([DAYS, list("abc")], names=["t", "e"]).to_frame(index=False)
    walk = pd.Series(np.random.default_rng(0).normal(size=len(table))).groupby(table["e"]).cumsum()
    table = table.assign(v=50 + walk, y=50 + walk)
    return table[(table["e"] != "c") | (table["t"] >= DAYS[150])].reset_index(drop=True)


def run_shops(feature, folder, finish=lambda rows: rows, **keys):
    def prepare(rows):
        own = rows.set_index("t").groupby("e")["v"].transform(feature)
        return finish(rows.assign(x=own.to_numpy()))

    model = make_pipeline(SimpleImputer(), Ridge())
    return run(shops(), model, bf.Holdout(), features=["x"], prepare=prepare, out=folder, **keys)


@pytest.mark.parametrize(
    ("feature", "least", "most"),
    [
        (lambda v: v.shift(1), 1, 1),
        (lambda v: v.shift(7).fillna(0), 7, 7),
        (lambda v: v.shift(170), 170, 170),
        (lambda v: v.rolling(20, min_periods=1).mean(), 19, 19),
        (lambda v: v.rolling("10D").std(), 9, 9),
        (lambda v: v.ewm(span=5).mean(), 20, 40),
        (lambda v: v.groupby(v.index.to_period("M")).cumsum(), 30, 60),
        (lambda v: (v.shift(2) > 50).map({True: "high", False: "low"}), 2, 4),
    ],
)
def test_no_row_is_scored_without_the_history_that_prepare_needs(tmp_path, feature, least, most):
    table, result = shops(), run_shops(feature, tmp_path)
    need, whole = result.summary["model"]["history_steps"], result.predict(table)
    assert least <= need <= most
    assert len(whole) == len(table)
    enough = table[table["t"] >= DAYS[-1 - need]]
    for short in (table[-3:], enough[3:], enough[(enough["e"] != "b") | (enough["t"] == DAYS[-1])]):
        with pytest.raises(bf.InputError, match=f"lack history.* needs {need} earlier time step"):
            result.predict(short)
    for given, rows in ((enough, 3), (table[table["t"] >= DAYS[-10 - need]], 30)):
        scored = result.predict(given)
        assert scored["prediction"].to_numpy() == pytest.approx(whole["prediction"][-rows:], rel=1e-5)
        assert list(scored["row"]) == list(range(len(given) - rows, len(given)))


def test_a_running_total_needs_all_history(tmp_path):
    table, result = shops(), run_shops(lambda v: v.cumsum(), tmp_path)
    assert result.summary["model"]["history_steps"] == "all"
    listed = pd.concat([table, table[-1:].assign(e="new")])
    assert len(result.predict(listed)) == len(listed)
    with pytest.raises(bf.InputError, match=r"every time step since .* 2020-01-01"):
        result.predict(table[2:])


def test_rows_that_prepare_would_drop_are_refused_by_cause(tmp_path):
    table, result = shops(), run_shops(lambda v: v.shift(5), tmp_path, pd.DataFrame.dropna)
    with pytest.raises(bf.InputError, match="needs 5 earlier time steps of each entity"):
        result.predict(table[-3:])
    assert len(result.predict(table[-18:])) == 3


def test_history_is_measured_where_prepare_makes_the_time(tmp_path):
    def prepare(rows):
        return rows.assign(t=pd.to_datetime(rows["day"]), x=rows["x"].shift(3).fillna(0))

    table = drifting().rename(columns={"t": "day"})
    result = run_series(table, Ridge(), bf.Holdout(), prepare=prepare, out=tmp_path)
    assert list(result.predict(table[-4:])["prediction"]) == pytest.approx(
        list(result.predict(table)["prediction"][-1:])
    )
    with pytest.raises(bf.InputError, match="needs 3 earlier"):
        result.predict(table[-3:])


def test_the_command_says_how_many_rows_it_left_out(tmp_path):
    run_shops(lambda v: v.shift(2), tmp_path / "out")
    shops()[-9:].to_csv(tmp_path / "new.csv", index=False)
    done = CliRunner().invoke(app, ["predict", str(tmp_path / "out"), str(tmp_path / "new.csv"), "--trust"])
    assert "6 early rows lack the history" in done.stderr
    assert len(done.stdout.splitlines()) == 4


def test_a_model_without_the_later_fields_predicts_as_it_did(tmp_path):
    table = shops()
    model = run_shops(lambda v: (v.shift(1) > 50).map({True: "high", False: "low"}), tmp_path).model()
    expected = model.predict(table)
    for name in ("categories", "input_dtypes", "lookback"):
        del vars(model)[name]
    pd.testing.assert_frame_equal(model.predict(table), expected)


def test_tied_rows_need_no_history_of_themselves(tmp_path):
    table = drifting().assign(t=DAYS[:50].repeat(8))
    result = run_series(
        table, Ridge(), bf.Holdout(), prepare=lambda rows: rows.assign(x=rows["x"] * 2), out=tmp_path
    )
    assert result.summary["model"]["history_steps"] == 0


@pytest.mark.parametrize("months", [100, 98])
def test_a_window_of_months_holds_as_many_month_ends(tmp_path, months):
    table = drifting()[:months].assign(t=pd.date_range("2010-01-31", periods=months, freq="ME"))
    result = run_series(table, Ridge(), bf.Rolling(train="13mo", test=10), out=tmp_path)
    assert result.summary["model"]["rows"] == 13


@pytest.mark.parametrize(
    ("cv", "first"),
    [
        (bf.Rolling(train="90D", sealed=80), 230),
        (bf.Rolling(train="25%", sealed=80), 240),
        (bf.Landmark(start="2020-02-01", sealed=80), 31),
        (bf.CPCV(sealed=80), 0),
    ],
)
def test_the_sealed_period_is_tested_as_the_splits_were(cv, first):
    table = drifting()
    sealed = run_series(table, Ridge(), cv, open_sealed=True).tables["sealed"]
    expected = Ridge().fit(table[["x"]][first:320], table["y"][first:320]).predict(table[["x"]][320:])
    assert sealed["prediction"].to_numpy() == pytest.approx(expected)
