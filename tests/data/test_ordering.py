"""The order of rows that share a time says nothing about their outcomes."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.data.preparing.prepare import prepare_rows
from backfold.study.spec import Data


class Counter(RegressorMixin, BaseEstimator):
    """Predicts from each row's position among those of its day, which is the first feature."""

    def fit(self, X, y):
        self.model_ = Ridge().fit(self._positions(X), y)
        return self

    def predict(self, X):
        return self.model_.predict(self._positions(X))

    def _positions(self, X):
        day = pd.Series(np.asarray(X)[:, 0])
        return day.groupby(day).cumcount().to_frame().to_numpy()


def noise(size=8, days=300):
    """It comes sorted by the target within each date."""
    y, x = np.random.default_rng(0).normal(size=(2, days * size))
    table = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=days).repeat(size), "y": y, "x": x})
    return table.sort_values(["date", "y"], ignore_index=True)


def counted(rows):
    return rows.assign(n=rows.groupby("date").cumcount())


def study(**keys):
    return Data.checked({"time": "date", "target": "y", "horizon": 0} | keys)


def positions(rows, name="x"):
    return rows.column(name).tolist()


@pytest.mark.parametrize(
    ("change", "prepare"),
    [
        (lambda table: table, counted),
        (lambda table: table.drop(columns="x"), counted),
        (lambda table: table.drop(columns="x").assign(y=table["y"] > 0), counted),
        (lambda table: table.rename(columns={"y": "a"}), lambda rows: counted(rows.assign(y=rows["a"]))),
        (
            lambda table: table.rename(columns={"date": "d"}),
            lambda rows: counted(rows.assign(date=rows["d"])),
        ),
        (
            lambda table: table.rename(columns={"date": "d"}),
            lambda rows: counted(rows.assign(date=rows["d"]))[rows["x"] > -1],
        ),
    ],
    ids=["target", "no other column", "two values", "made target", "made time", "made time and dropped rows"],
)
def test_counting_rows_in_prepare_finds_nothing(change, prepare):
    table = change(noise())
    keys = {"time": "date", "target": "y", "horizon": 0, "features": ["n"], "checks": [], "workers": 0}
    result = bf.backtest(table, Ridge(), bf.PurgedKFold(3), prepare=prepare, metrics=["r2"], **keys)
    assert result.scores["value"].max() < 0.01
    outcome = table["y" if "y" in table else "a"].to_numpy()
    assert (outcome[result.predictions["row"]] == result.predictions["target"]).all()


@pytest.mark.parametrize("size", [2, 8])
@pytest.mark.parametrize("prepare", [None, counted, lambda rows: rows.sort_values("y")])
def test_counting_rows_in_a_model_finds_nothing(size, prepare):
    table = noise(size, 1000).drop(columns="x").assign(day=np.arange(1000).repeat(size))
    keys = {"time": "date", "target": "y", "horizon": 0, "features": ["day"], "checks": [], "workers": 0}
    result = bf.backtest(table, Counter(), bf.PurgedKFold(3), prepare=prepare, metrics=["r2"], **keys)
    assert result.scores["value"].max() < 0.01


@pytest.mark.parametrize(
    "kind", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.csr_array, np.ndarray.tolist]
)
def test_a_splitter_orders_ties_by_neither_the_input_nor_the_target(kind):
    table = noise()

    def tested(rows, y):
        cv = bf.PurgedKFold(3, horizon=0, time=rows["date"].to_numpy())
        found = np.concatenate([test for _, test in cv.split(kind(rows[["x"]].to_numpy()), y)])
        return rows.index[found]

    order, shuffled = tested(table, table["y"]), table.sample(frac=1, random_state=0)
    assert order.equals(tested(shuffled, -shuffled["y"]))
    assert abs(np.corrcoef(np.arange(len(table)) % 8, table["y"][order])[0, 1]) < 0.06


def test_out_of_fold_predictions_cannot_count_rows():
    table = noise()
    X, cv = np.arange(300).repeat(8)[:, None], bf.PurgedKFold(3, horizon=0, time=table["date"])
    found = bf.out_of_fold_predict(Counter(), X, table["y"], cv)
    assert abs(np.corrcoef(found["prediction"], table["y"][found["row"]])[0, 1]) < 0.06


@pytest.mark.parametrize("prepare", [None, counted])
@pytest.mark.parametrize("entity", [None, "shop"])
def test_only_what_is_known_in_time_decides_a_rows_position(prepare, entity):
    random, table = np.random.default_rng(1), noise(days=40)
    table["shop"] = random.choice(["a", "b"], len(table))
    data = study(entity=entity, target="a", horizon=None, label_end="b", weight="c")

    def with_outcomes(rows):
        return rows.assign(**dict(zip("abcd", random.random((4, len(rows))), strict=True)))

    table = table.drop(columns="y")
    wanted = positions(prepare_rows(with_outcomes(table), data, prepare, "d"))
    for rows in (
        with_outcomes(table),
        with_outcomes(table).sample(frac=1, random_state=0),
        table,
        table[table.columns[::-1]].astype({"date": "datetime64[ns]", "shop": "category"}),
    ):
        assert positions(prepare_rows(rows, data, prepare, "d")) == wanted
    later = table[table["date"] > "2020-01-20"]
    assert positions(prepare_rows(later, data, prepare, "d")) == wanted[-len(later) :]


def test_listed_features_come_before_columns_that_may_hold_the_future():
    table, data = noise(days=40), study(features=["x"])
    first, second = (prepare_rows(table.assign(a=sign * table["y"]), data, None) for sign in (1, -1))
    assert positions(first) == positions(second)


def test_rows_that_differ_only_in_their_labels_have_one_order():
    table = noise(days=40).assign(x=1)
    first, second = (prepare_rows(rows, study(), counted) for rows in (table, table[::-1]))
    assert positions(first, "y") == positions(second, "y")


def test_a_date_that_is_filled_down_keeps_its_rows():
    table = noise(days=40)
    given = table.assign(d=table["date"].mask(table["date"].duplicated())).drop(columns="date")
    rows = prepare_rows(given, study(), lambda rows: rows.assign(date=rows["d"].ffill()))
    assert rows.times.tolist() == table["date"][rows.row].tolist()


@pytest.mark.parametrize("by", ["date", "shop"])
def test_a_row_counter_is_named_among_tied_rows(by):
    table = noise(days=100).assign(shop=np.tile(np.arange(8), 100)).sort_values(by, kind="stable")
    table = table.assign(number=np.arange(len(table)))
    keys = {
        "time": "date",
        "target": "y",
        "horizon": 0,
        "features": ["number", "x"],
        "checks": [],
        "workers": 0,
    }
    audit = bf.backtest(table, Ridge(), bf.PurgedKFold(3), **keys).summary["audit"]
    assert "counter" in {finding["kind"] for finding in audit}


@pytest.mark.parametrize("keys", [{}, {"features": ["x", "n"]}, {"horizon": None, "label_end": "b"}])
def test_the_saved_model_orders_ties_as_in_training(keys, tmp_path):
    table = noise(days=60).rename(columns={"y": "a"})
    table = table.assign(b=table["date"]) if "label_end" in keys else table
    keys = {"time": "date", "target": "a", "horizon": 0} | keys
    model = bf.backtest(
        table, Ridge(), bf.Holdout(), prepare=counted, out=tmp_path, checks=[], workers=0, **keys
    ).model()
    wanted = prepare_rows(table, Data.checked(keys), counted).row.tolist()
    assert model.predict(table)["row"].tolist() == wanted
    assert model.predict(table[["x", "date"]])["row"].tolist() == wanted


def test_a_model_with_a_built_in_label_predicts(tmp_path):
    table = noise(1).rename(columns={"y": "v"})
    keys = {
        "time": "date",
        "target": "y",
        "horizon": "1mo",
        "label": {"kind": "forward_value", "column": "v"},
    }
    model = bf.backtest(table, Ridge(), bf.Holdout(), out=tmp_path, checks=[], workers=0, **keys).model()
    assert model.predict(table.drop(columns="v"))["row"].tolist() == list(range(len(table)))
