"""The features, entities and baselines of a first study."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from backfold import Result
from backfold.cli import app
from backfold.data.build import prepare_input, read_input
from backfold.data.synthetic import make_regression
from backfold.errors import InputError

FORECAST = {"target": "sales", "label": "forward_value"}


def prepared(study):
    return prepare_input(study, read_input(study)).in_order()


def noise(count):
    return np.random.default_rng(0).normal(size=count)


def test_only_known_columns_are_read_at_the_time_that_is_forecast(start, sales):
    sales["holiday"] = np.where(sales["date"].dt.day == 1, "first", None)
    study, _ = start(sales, horizon=3, known=("promo,holiday",), **FORECAST)
    assert (study.data.entity, str(study.data.horizon)) == (("store", "item"), "3D")
    assert study.data.cleared == ("promo_ahead", "holiday_ahead")
    for key, rows in prepared(study).groupby(["store", "item"]):
        own = sales.set_index(["store", "item", "date"]).sort_index().loc[key]
        later = own.reindex(rows["date"] + pd.Timedelta("3D"), method="bfill")
        np.testing.assert_array_equal(rows["promo_ahead"], later["promo"])
        np.testing.assert_array_equal(rows["holiday_ahead"].isna(), later["holiday"].isna())
        np.testing.assert_allclose(rows["weather"], own["weather"])
        np.testing.assert_allclose(rows["sales_mean_7D"], own["sales"].rolling("7D").mean())


def test_the_audit_agrees_and_a_promotion_brings_skill(start, sales, tmp_path):
    start(sales, horizon=3, known=("promo",), **FORECAST)
    summary = summary_of_run(tmp_path)
    assert (summary["verdict"], summary["audit"]) == ("skill", [])
    days = pd.date_range(sales["date"].max(), periods=4)[1:]
    coming = pd.DataFrame({"date": days, "store": 1, "item": "a", "promo": [1, 0, 1]})
    own = sales.query("store == 1 and item == 'a'").set_index("date").sort_index().asfreq("D", "ffill")
    pd.concat([own.reset_index(), coming]).to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", str(tmp_path / "out"), str(tmp_path / "new.csv"), "--trust"]
    CliRunner().invoke(app, [*command, "--out", str(tmp_path / "scored.csv")], catch_exceptions=False)
    last = pd.read_csv(tmp_path / "scored.csv", parse_dates=["label_end"]).tail(3)
    assert last["label_end"].tolist() == days.tolist()
    np.testing.assert_allclose(last["prediction"], [80, 50, 80], atol=8)
    plan = pd.DataFrame({"date": pd.date_range(days[0], periods=10), "store": 1, "item": "a", "promo": 0})
    scored = Result.load(tmp_path / "out").predict(pd.concat([own.reset_index(), plan]), trust=True)
    assert scored.query("is_forecast")["label_end"].max() == days[-1]


def test_years_and_quarters_make_the_time(start):
    table = pd.DataFrame({"year": np.repeat(range(1980, 2000), 4), "quarter": [1, 2, 3, 4] * 20})
    study, reasons = start(table.assign(sales=noise(80)), horizon=2)
    assert study.data.entity is None
    assert "2 quarters ahead" in reasons


def test_a_trailing_mean_of_counts_is_no_interpolation(start, tmp_path):
    random, hours = np.random.default_rng(0), pd.date_range("2021", periods=3000, freq="h")
    table = pd.DataFrame({"time": hours, "sales": random.poisson(300, 3000)})
    start(table.drop([100, 101, 500, 900, 905]), horizon=1)
    shown = CliRunner().invoke(app, ["plan", str(tmp_path / "study.yaml")], catch_exceptions=False).stdout
    assert "Fits:" in shown
    assert "look ahead" not in shown


CALENDARS = {
    "hourly": (pd.date_range("2021-03-01", periods=900, freq="h", tz="Europe/Paris"), 24, "1D", "1D"),
    "daily": (pd.date_range("2021", periods=200), 7, "7D", "7D"),
    "business days": (pd.bdate_range("2021", periods=200), 5, "7D", "7D"),
    "closed on Sundays": (pd.bdate_range("2021", periods=200, freq="C", weekmask="1111110"), 6, "7D", "7D"),
    "weekly": (pd.date_range("2021", periods=220, freq="W"), 52, "364D", "364D"),
    "month ends": (pd.date_range("2001", periods=120, freq="BME"), 12, "365D", "1Y"),
    "quarters": (pd.date_range("2001", periods=120, freq="QS"), 4, "365D", "1Y"),
}


@pytest.mark.parametrize("case", CALENDARS)
def test_seasonal_lags_follow_the_calendar_across_a_gap(start, case):
    times, season, back, baseline = CALENDARS[case]
    whole = pd.DataFrame({"time": times, "sales": noise(len(times))})
    table = whole.drop(60)
    study, _ = start(table, horizon=2)
    assert {"seasonal": baseline} in [one.as_written() for one in study.baselines]
    lagged = prepared(study)[f"sales_{back}_before"].set_axis(table.index)
    expected = table["sales"].reindex(whole.index).shift(season - 2).drop(60).dropna()
    np.testing.assert_allclose(lagged[expected.index], expected)


def test_irregular_rows_have_no_season(start):
    times = pd.Timestamp("2021") + pd.to_timedelta((1e5 * noise(300) ** 2 + 1).cumsum().round(), "s")
    study, reasons = start(pd.DataFrame({"time": times, "sales": noise(300)}), horizon=2)
    assert "2 rows ahead" in reasons
    assert not any(name.endswith("_before") for name in study.data.features)


def test_a_trend_is_a_baseline(start):
    table = pd.DataFrame({"year": range(1900, 2000), "sales": (1 + noise(100)).cumsum()})
    study, _ = start(table, horizon=3)
    assert "drift" in [one.name for one in study.baselines]
    level = table["sales"]
    expected = level + 3 * (level - level[0]) / np.arange(100).clip(1)
    np.testing.assert_allclose(prepared(study)[study.models["drift"].column], expected)


def test_a_category_is_kept_and_an_identifier_is_not(start):
    random = np.random.default_rng(0)
    minutes = np.sort(random.integers(100_000, size=1000))
    table = pd.DataFrame({"time": pd.Timestamp("2021") + pd.to_timedelta(minutes, "min")}).assign(
        card_id=random.integers(5000, 5300, 1000),
        merchant=[f"shop {number}" for number in random.integers(200, size=1000)],
        fraud=(random.random(1000) < 0.05).astype(int),
    )
    study, _ = start(table, target="fraud", horizon="1D", label="given")
    assert (study.data.entity, study.data.features) == (None, ("merchant",))
    assert len(study.metrics) == 3


@pytest.mark.parametrize(("mark", "expected"), [(-200, ("-200",)), (999.9, ("999.9",)), (0, ()), (100, ())])
def test_a_mark_for_missing_values_is_proposed(start, mark, expected):
    table = make_regression(200, features=1).assign(x0=np.where(noise(200) > 1, mark, 30 + noise(200)))
    assert start(table, target="y", horizon=1, label="given")[0].data.read.missing == expected


@pytest.mark.parametrize("names", [["NA", "AB"], ["000001", "000002"]])
def test_the_names_of_entities_are_read_as_written(start, names):
    table = pd.DataFrame({"day": np.repeat(range(60), 2), "ticker": names * 60, "sales": noise(120)})
    assert set(prepared(start(table, horizon=1)[0])["ticker"]) == set(names)


def test_three_columns_as_the_entity_and_a_repeated_row(start, sales):
    table = pd.concat([sales.assign(region="north"), sales.assign(region="south")])
    study, _ = start(pd.concat([table, table.tail(1)]), horizon=1, known=(), **FORECAST)
    assert study.data.entity == ("store", "item", "region")
    assert len(prepared(study)) == len(table)


@pytest.mark.parametrize(("rows", "search"), [(500, "grid"), (10_100, "race")])
def test_a_costly_grid_is_raced(start, rows, search):
    assert start(make_regression(rows, features=1), target="y", horizon=1, label="given")[0].search == search


def summary_of_run(tmp_path):
    command = ["run", str(tmp_path / "study.yaml"), "--out", str(tmp_path / "out"), "--workers", "0"]
    CliRunner().invoke(app, command, catch_exceptions=False)
    return json.loads((tmp_path / "out" / "summary.json").read_text())


@pytest.mark.parametrize(("horizon", "back"), [(3, 12), (12, 12), (13, 24)])
def test_a_level_with_a_season_is_a_baseline(start, horizon, back):
    table = pd.DataFrame({"month": pd.date_range("2001", periods=200, freq="ME"), "sales": noise(200)})
    study, _ = start(table, horizon=horizon)
    assert "seasonal_change" in [one.name for one in study.baselines]
    level = table["sales"]
    changes = [level.shift(one - horizon) - level.shift(one) for one in range(back, back + 48, 12)]
    expected = level + pd.concat(changes, axis=1).mean(axis=1).fillna(0)
    np.testing.assert_allclose(prepared(study)[study.models["seasonal_change"].column], expected)


def test_every_model_follows_a_trend_and_that_is_no_skill(start, tmp_path):
    level, people = (5 + noise(120)).cumsum(), (9 + noise(120)[::-1]).cumsum()
    table = pd.DataFrame({"year": range(1900, 2020), "sales": level, "people": people, "kind": [*"abc"] * 40})
    study, _ = start(table, horizon=1, known=(), **FORECAST)
    assert {"people", "people_change_5"} & set(study.data.features) == {"people_change_5"}
    recent = pd.Series(level).diff().rolling(3, min_periods=1).mean().fillna(0)
    np.testing.assert_allclose(prepared(study)[study.models["recent_drift"].column], level + recent)
    summary = summary_of_run(tmp_path)
    assert (summary["verdict"], summary["audit"], summary["fits"]["failed"]) == ("no_evidence", [], 0)
    # The last value misses by 5.
    assert pd.read_parquet(tmp_path / "out" / "candidates.parquet")["mean"].min() > -2


def test_named_classes_are_not_averaged(start):
    kinds = pd.Series(np.random.default_rng(0).choice(["fog", "rain", "sun"], 300))
    study, _ = start(pd.DataFrame({"date": pd.date_range("2021", periods=300), "kind": kinds}), horizon=1)
    rows = prepared(study)[list(study.data.features)]
    assert list(rows.select_dtypes("number")) == [f"kind_share_{one}_28D" for one in ("fog", "rain", "sun")]
    np.testing.assert_allclose(rows["kind_share_sun_28D"], (kinds == "sun").rolling(28, min_periods=1).mean())


@pytest.mark.parametrize(
    ("name", "form", "step", "unit"),
    [
        ("when", "{0:%b}-{0.day}-{0:%Y}", "MS", "month"),
        ("when", "{0:%Y %b}", "MS", "month"),
        ("when", "{0:%Y} Q{0.quarter}", "QS", "quarter"),
        ("", "{0:%Y%m}", "MS", "month"),
        ("", "{0:%Y}", "YS", "year"),
        ("YEAR", "{0:%Y}.0", "YS", "year"),
    ],
)
def test_times_as_statistical_offices_write_them(start, name, form, step, unit):
    times = pd.date_range("1950", periods=60, freq=step)
    study, reasons = start(pd.DataFrame({name: map(form.format, times), "sales": noise(60)}), horizon=1)
    assert f"1 {unit} ahead" in reasons
    assert prepared(study)[name or "index"].tolist() == times.tolist()


def test_a_panel_may_be_shorter_than_one_series(start):
    table = pd.DataFrame({"year": np.repeat(range(2000, 2020), 10), "firm": [*"abcdefghij"] * 20})
    table["sales"] = noise(200)
    with pytest.raises(InputError, match="Only 20 time steps"):
        start(table[::10], horizon=1)
    assert start(table, horizon=1)[0].data.entity == "firm"


def test_a_column_for_each_month_is_one_series_without_the_years_total(start):
    times = pd.date_range("1990", periods=120, freq="MS")
    values = np.r_[noise(117), [np.nan] * 3]
    table = pd.DataFrame(
        values.reshape(10, 12), pd.Index(range(1990, 2000), name="Year"), times[:12].strftime("%b")
    )
    study, reasons = start(table.assign(Annual=table.sum(axis=1)).to_csv(), horizon=3)
    assert "3 months ahead" in reasons
    rows = prepared(study)
    assert "Annual" not in rows
    assert rows["date"].tolist() == times[:117].tolist()
    np.testing.assert_allclose(rows["value"], values[:117])


@pytest.mark.parametrize("keys", [FORECAST | {"known": ()}, {"target": "sales", "label": "given"}])
@pytest.mark.parametrize(("least", "floor"), [(0, 0), (-1, None)])
def test_a_target_that_is_never_negative_has_a_floor_and_so_have_its_baselines(start, keys, least, floor):
    sales = np.r_[least, noise(99).clip(0)]
    table = pd.DataFrame({"day": pd.date_range("2021", periods=100), "x": noise(100)[::-1], "sales": sales})
    study, reasons = start(table, horizon=1, **keys)
    assert study.data.floor == floor
    assert ("`.clip(lower=0)`" in reasons) == (floor == 0 and bool(study.data.label))
    if study.data.label:
        assert (prepared(study)["sales_seasonal_change"].min() < 0) == (floor is None)
