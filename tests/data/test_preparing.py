"""`prepare`, label ends, and where each row came from."""

import sys

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from tables import panel, run, scores


def lagged(rows):
    return rows.assign(x1=rows.groupby("e")["x0"].shift()).dropna().reset_index(drop=True)


def test_prepare_gets_time_order_and_rows_keep_their_input_positions():
    table = panel()
    shuffled = table.sample(frac=1, random_state=0)
    result = run(shuffled, Ridge(), prepare=lagged)
    assert scores(result) == pytest.approx(scores(run(lagged(table), Ridge())))
    assert (shuffled["y"].to_numpy()[result.predictions["row"]] == result.predictions["target"]).all()


@pytest.mark.parametrize("sorts", [False, True])
def test_a_time_column_made_from_unordered_rows_is_refused(sorts):
    def make_time(rows):
        made = rows.assign(t=pd.to_datetime(rows["day"]), x1=rows["x0"].rolling(3, min_periods=1).mean())
        return made.sort_values("t") if sorts else made

    table = panel(entities="a").rename(columns={"t": "day"})
    assert run(table, Ridge(), prepare=make_time).verdict == "skill"
    with pytest.raises(bf.InputError, match="read the future"):
        run(table[::-1], Ridge(), prepare=make_time)


def test_a_wide_table_can_be_melted():
    def melt(wide):
        long = wide.melt("day", var_name="e", value_name="x0").rename(columns={"day": "t"}).dropna()
        return long.assign(x1=1.0, y=long.groupby("e")["x0"].shift(-2))

    wide = panel().pivot(index="t", columns="e", values="x0").rename_axis("day").reset_index()
    assert run(wide, Ridge(), prepare=melt).summary["data"]["entities"] == 2


def test_a_failing_prepare_names_its_line():
    with pytest.raises(bf.InputError, match=r"test_preparing.py, line \d+: KeyError"):
        run(panel(), Ridge(), prepare=lambda rows: rows["absent"])


def test_stated_label_ends_equal_the_horizon():
    table = panel(entities="a")
    table["known"] = table["t"] + pd.Timedelta("3D")
    stated = run(table, Ridge(), horizon=None, label_end="known")
    assert (scores(stated) == scores(run(table, Ridge(), horizon="3D"))).all()
    with pytest.raises(bf.InputError, match="before the row's time"):
        run(table.assign(known=table["t"].min()), Ridge(), horizon=None, label_end="known")


def test_default_features_are_the_columns_with_no_role():
    table = panel().drop(columns=["two", "three"])
    result = run(table, Ridge(), features=None, weight="w", trading={"price": "price"}, cv=bf.CPCV(embargo=1))
    assert result.summary["data"]["features"] == ["x0", "x1"]


RESHAPED = {
    "new index": lambda rows: rows[rows["x0"] > -1].reset_index(drop=True),
    "resorted": lambda rows: rows.sort_values("x1", ignore_index=True),
    "time as index": lambda rows: rows.iloc[5:].set_index("t").iloc[::-1],
    "zone added": lambda rows: rows.assign(t=rows["t"].dt.tz_localize("UTC")),
    "published later": lambda rows: rows.assign(t=rows["t"] + pd.Timedelta("7D")).iloc[:-20],
    "lagged in place": lambda rows: rows.assign(x0=rows["x0"].shift()).dropna().reset_index(drop=True),
}


@pytest.mark.parametrize("entity", ["e", None])
@pytest.mark.parametrize("how", RESHAPED)
def test_rows_are_traced_through_prepare(how, entity):
    table = panel(40).sample(frac=1, random_state=0)
    table = pd.concat([table, table[:3]]) if entity is None else table
    found = run(table, Ridge(), bf.PurgedKFold(2), prepare=RESHAPED[how], entity=entity).predictions
    assert (table["y"].to_numpy()[found["row"]] == found["target"]).all()
    assert found["row"].is_unique


@pytest.mark.parametrize(
    "tidy",
    [lambda made: made.sort_values("t", ignore_index=True), lambda made: made.set_index("t").sort_index()],
)
def test_a_new_index_does_not_hide_that_windows_read_the_future(tidy):
    def make_time(rows):
        return tidy(rows.assign(t=pd.to_datetime(rows["day"]), x1=rows["y"].shift().fillna(0)))

    with pytest.raises(bf.InputError, match="read the future"):
        run(panel(entities="a").rename(columns={"t": "day"})[::-1], Ridge(), prepare=make_time)


def test_a_prepare_that_exits_is_a_failure():
    with pytest.raises(bf.InputError, match="SystemExit"):
        run(panel(), Ridge(), prepare=lambda rows: sys.exit(0))
