"""Scores by segment."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold as bf
from backfold.io.columns import IfPresent, to_read
from backfold.stats.diagnostics import segments
from checker import check, kinds
from tables import panel, run

COLUMNS = {"m": {"column": "model"}, "rival": {"column": "rival"}}
MAE = "neg_mean_absolute_error"


def stores(count=100, steps=80):
    """The model and its rival are equally good, except in store 7."""
    random = np.random.default_rng(1)
    y, own, other = random.normal(size=(3, count * steps))
    table = pd.DataFrame({"t": np.repeat(range(steps), count), "e": np.tile(range(count), steps), "y": y})
    return table.assign(model=y + own + 3 * (table["e"] == 7), rival=y + other)


def by_store(table, **keys):
    keys = {"features": None, "horizon": 0, "baselines": ["rival"], "metrics": MAE, "segments": "e"} | keys
    return run(table, COLUMNS, bf.PurgedKFold(2), **keys)


def test_a_real_failure_is_found_and_chance_is_not_called_one():
    table = stores()
    found = (result := by_store(table)).segments
    assert found["value"].tolist() == list(map(str, range(100)))
    assert found.query("finding != 'unclear'")[["value", "finding"]].to_numpy().tolist() == [["7", "behind"]]
    assert ((found["high"] < 0) | (found["low"] > 0)).sum() > 1
    for column, model in {"score": "model", "baseline": "rival"}.items():
        assert np.allclose(found[column], -(table[model] - table["y"]).abs().groupby(table["e"]).mean())
    assert result.plot("segments").layout.yaxis.ticktext[0] == "7"


def test_values_beyond_the_limit_are_scored_together(monkeypatch):
    monkeypatch.setattr(segments, "MOST_VALUES", 3)
    table = stores(8).query("t > 4 or e in (1, 5, 6)")
    found = by_store(table).segments
    assert found["value"].tolist() == ["1", "5", "6", "(5 other values)"]
    assert found["rows"].tolist() == [80, 80, 80, 5 * 75]


def test_a_metric_that_is_called_gets_intervals_for_the_largest_values(monkeypatch):
    monkeypatch.setattr(segments, "MOST_CALLED_INTERVALS", 1)
    found = by_store(stores(3).query("t > 4 or e == 1"), metrics="neg_median_absolute_error").segments
    assert found["low"].notna().tolist() == [False, True, False]
    assert found["lead"].notna().all()


def test_every_kind_of_column_gives_values_that_can_be_recovered(tmp_path):
    table = panel().sample(frac=1, random_state=0).reset_index(drop=True)
    table["size"] = table["w"].where(table.index % 9 > 0)
    table["mostly_zero"] = table["x0"].clip(1) - 1
    table["grade"] = pd.Categorical(np.where(table["x1"] > 0, "low", "high"), ["low", "high", "unused"])
    table["month"] = np.where(table.index < 5, "<b>own</b>", None)
    names = ["size", "mostly_zero", "grade", "month", "weekday", "t"]
    result = run(table, Ridge(), bf.PurgedKFold(3), segments=names, weight="w", out=tmp_path)
    values = result.segments.groupby("segment")["value"].agg(list)
    assert values["weekday"] == ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
    assert (values["grade"], values["month"]) == (["low", "high"], ["<b>own</b>", "(missing)"])
    assert (len(values["size"]), values["size"][-1], values["mostly_zero"][0]) == (11, "(missing)", "0")
    assert values["t"][0].startswith("2020-01-01 to 2020-01-")
    rows = bf.Result.load(tmp_path).segment_rows.join(table, on="row")
    assert (rows["segment_weekday"] == rows["t"].dt.day_name()).all()
    assert ((rows["segment_size"] == "(missing)") == rows["size"].isna()).all()
    ends = rows.groupby("segment_size")["size"].agg(["min", "max"]).dropna()
    assert np.allclose([list(map(float, name.split(" to "))) for name in ends.index], ends, rtol=5e-3)
    tiny = result.segments.set_index("value").loc["<b>own</b>"]
    assert (tiny["rows"], tiny["finding"], np.isnan(tiny["low"])) == (5, "untested", True)
    assert "<b>own" not in (tmp_path / "report.html").read_text()
    assert check(tmp_path) == []


def cost(y_true, y_pred, w):
    return np.sum(w * np.abs(y_true - y_pred))


@pytest.mark.parametrize(
    ("cv", "metric"),
    [
        (bf.CPCV(4, 2), "mase"),
        (bf.PurgedKFold(2), {"function": cost, "columns": ["w"], "greater_is_better": False}),
        (bf.ByEntity(2), "mae"),
    ],
)
def test_part_of_a_compound_entity_is_scored_by_any_metric(tmp_path, monkeypatch, cv, metric):
    monkeypatch.setitem(kinds.FUNCTIONS, "cost", cost)
    table = panel(30, "abcdefghi")
    table = pd.concat([table.assign(store=7), panel(30, "abcdefghi", seed=1).assign(store=12)])
    result = run(table, Ridge(), cv, entity=["store", "e"], metrics=[metric], segments="store", out=tmp_path)
    assert result.segments["value"].tolist() == ["7", "12"]
    assert result.segments["low"].notna().all()
    assert check(tmp_path) == []


def test_a_segment_changes_neither_the_features_nor_the_score():
    table = panel()[["t", "e", "y", "x0", "x1"]]
    plain, divided = (run(table, Ridge(), features=None, segments=names) for names in ([], ["x1", "e"]))
    assert divided.summary["data"]["features"] == ["x0", "x1"]
    assert divided.headline == plain.headline
    assert "segments" not in plain.tables


def test_a_calendar_part_does_not_make_every_column_be_read():
    assert to_read(["a", IfPresent("weekday"), IfPresent("hour")], ["a", "b", "Hour"]) == ["a", "Hour"]


@pytest.mark.parametrize(
    ("keys", "used"),
    [
        ({"metrics": "rank_ic"}, ["correlation", "rank_ic"]),
        ({"metrics": "net_sharpe", "trading": {"price": "price"}}, ["correlation", "correlation"]),
    ],
)
def test_the_correlation_stands_in_where_the_metric_cannot_be_taken(tmp_path, keys, used):
    table = panel(60, "abcdef").assign(sector=lambda rows: rows["e"] < "d")
    result = run(table, Ridge(), bf.PurgedKFold(2), segments=["e", "sector"], out=tmp_path, **keys)
    assert result.segments.groupby("segment")["metric"].first().tolist() == used
    own = result.headline_predictions.query("entity == 'a'")
    assert result.segments["score"][0] == pytest.approx(own["prediction"].corr(own["target"]))
    assert "correlation of forecasts with outcomes" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("weekdya", "neither a column nor a calendar part.*weekday"),
        ("hour", "plain numbers"),
        ("tags", "lists"),
    ],
)
def test_a_bad_segment_is_refused(name, message):
    with pytest.raises(bf.InputError, match=message):
        by_store(stores(2).assign(tags=[[1]] * 160), segments=name)
