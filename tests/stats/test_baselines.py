"""Mistakes that a constant lets pass as skill or decay, each beside an honest twin."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_absolute_error, r2_score

import backfold as bf
from backfold.report.story import Story
from backfold.store.summary import Summary
from checker import check
from tables import Column, panel
from tables import run as run_panel

MAE = ["neg_mean_absolute_error"]
SEEDS = pytest.mark.parametrize("seed", range(3))


def run(table, features, cv=None, model=None, **keys):
    usual = {"entity": "e" if "e" in table else None, "horizon": 1, "features": features}
    return run_panel(table, model or LinearRegression(), cv, **usual | keys).summary


def title(summary):
    return Story(Summary.model_validate(summary)).verdict


def listed(summary):
    return {one["key"]: one for one in summary["baselines"]}


def daily(**columns):
    table = pd.DataFrame(columns)
    return table.assign(t=pd.date_range("2020-01-06", periods=len(table)))


def prices(seed, steps=600):
    """A random walk, and news that tells part of its next move."""
    news, noise = np.random.default_rng(seed).normal(size=(2, steps))
    tomorrow = 100 + np.cumsum(0.6 * news + noise)
    return daily(today=np.r_[100, tomorrow[:-1]], news=news, y=tomorrow)


def shops(seed, steps=150, count=20):
    random = np.random.default_rng(seed)
    days = pd.date_range("2020-01-06", periods=steps)
    table = pd.MultiIndex.from_product([days, range(count)], names=["t", "e"]).to_frame(index=False)
    size = random.uniform(50, 5000, count)[table["e"]]
    promotion, noise = random.normal(size=(2, len(table)))
    return table.assign(size=size, promotion=promotion, noise=noise, y=size + 15 * promotion + 6 * noise)


def flights(seed, steps=420):
    weather, noise = np.random.default_rng(seed).normal(size=(2, steps))
    usual = np.resize([950, 940, 945, 955, 960, 700, 850], steps)
    return daily(weekend=usual < 900, usual=usual, weather=weather, y=usual + 20 * weather + 10 * noise)


@SEEDS
def test_a_price_level_is_no_better_than_the_last_value(seed):
    table = prices(seed)
    summary = run(table, ["today"])
    assert summary["headline"]["value"] > 0.9
    assert summary["verdict"] == "no_evidence"
    assert title(summary).endswith("better than the last value")
    assert summary["baseline"]["rows"] == len(table) - 1
    assert summary["baseline"]["value"] == pytest.approx(r2_score(table["y"][1:], table["today"][1:]))
    twin = run(table, ["today", "news"], bf.Expanding(splits=5))
    assert title(twin) == "The model shows skill against the last value"


@SEEDS
def test_shop_sizes_are_no_better_than_each_shops_mean(seed):
    table = shops(seed)
    summary = run(table, ["size"])
    assert summary["verdict"] == "no_evidence"
    assert title(summary).endswith("better than each entity's mean")
    means = table.groupby("e")["y"].transform("mean")
    assert summary["baseline"]["hindsight"] == pytest.approx(r2_score(table["y"], means), abs=1e-12)
    assert title(run(table, ["size", "promotion"])) == "The model shows skill against each entity's mean"


@SEEDS
def test_a_weekly_season_is_no_better_than_the_same_day_last_week(seed):
    table = flights(seed)
    summary = run(table, ["weekend"], metrics=MAE)
    assert summary["verdict"] == "no_evidence"
    assert title(summary) == "No better than the same day last week"
    naive = table["y"].shift(7)[7:]
    assert summary["baseline"]["value"] == pytest.approx(-mean_absolute_error(table["y"][7:], naive))
    twin = run(table, ["usual", "weather"], metrics=MAE)
    assert title(twin) == "The model shows skill against the same day last week"


def rising(seed, strength, steps=750):
    x, noise = np.random.default_rng(seed).normal(size=(2, steps))
    moves = 0.01 * (0.15 + strength * x + noise)
    return daily(x=x, y=moves, price=100 * np.cumprod(np.r_[1, 1 + moves[:-1]]))


@pytest.mark.parametrize("metric", ["net_sharpe", "r2"])
@SEEDS
def test_being_always_long_on_a_rising_price_is_no_skill(seed, metric):
    keys = {"trading": {"price": "price", "lag": 0}, "metrics": [metric]}
    summary = run(rising(seed, 0), ["x"], model=Ridge(1e5), **keys)
    traded = summary["trading"]
    assert traded["headline"]["low"] > 0
    assert summary["verdict"] == "no_evidence"
    assert traded["headline"]["p_value"] >= 0.5
    long = listed(traded if metric == "r2" else summary)["always_long"]
    assert (long["value"], long["lead"]) == (pytest.approx(traded["headline"]["value"]), 0)
    twin = run(rising(seed, 0.5), ["x"], **keys)
    assert twin["verdict"] == "skill"
    assert twin["trading"]["headline"]["p_value"] < 0.05


@pytest.mark.parametrize("metric", ["r2", *MAE])
@SEEDS
def test_shop_sizes_do_not_hide_decay(seed, metric):
    table, keys = shops(seed), {"cv": bf.Expanding(splits=8), "metrics": [metric]}
    assert run(table, ["size", "promotion"], **keys)["decay"] is False
    table.loc[2 * len(table) // 3 :, "promotion"] = table["promotion"][: len(table) // 3].to_numpy()
    summary = run(table, ["size", "promotion"], **keys)
    assert summary["decay_test"]["alarm"]
    assert summary["decay_test"]["lost"] > 0
    assert "losing ground to each entity's mean" in summary["reasons"][-1]


@pytest.mark.parametrize("metric", ["r2", *MAE])
@SEEDS
def test_a_hard_season_raises_no_decay(seed, metric):
    table, keys = shops(seed), {"cv": bf.Expanding(splits=8), "metrics": [metric]}
    harder = np.where(table.index < 2 * len(table) // 3, 1, 3)
    table = table.assign(promotion=table["promotion"] * harder, noise=table["noise"] * harder)
    table["y"] = table["size"] + 15 * table["promotion"] + 6 * table["noise"]
    summary = run(table, ["size", "promotion"], **keys)
    assert (summary["verdict"], summary["decay"]) == ("skill", False)


@pytest.mark.parametrize("model", [{"made": {"column": "x0"}}, Column()], ids=["column", "estimator"])
def test_fixed_predictions_have_one_interval_under_any_two_sided_scheme(model):
    def width(model, cv):
        headline = run_panel(panel(360, "a"), model, cv).summary["headline"]
        return headline["high"] - headline["low"]

    assert width(model, bf.CPCV(6, 2)) == pytest.approx(width(model, bf.PurgedKFold(6)))
    assert width(Ridge(), bf.CPCV(6, 2)) < 0.9 * width(Ridge(), bf.PurgedKFold(6))


@pytest.mark.parametrize("fitted", [True, False])
@pytest.mark.parametrize("better", [True, False])
def test_a_named_model_must_be_beaten_in_the_sealed_period_too(fitted, better, tmp_path):
    table = panel(300, signal=2)
    table["old"] = 2 * table["x0"] - table["x1"] if better else table["x0"] / 2
    old = (Ridge(), {"alpha": [1e5, 1 if better else 1e3]}) if fitted else {"column": "old"}
    keys = {"baselines": ["auto", "old"], "open_sealed": True, "checks": ["walk_forward"], "out": tmp_path}
    summary = run_panel(table, {"old": old, "new": Ridge(200)}, bf.CPCV(4, 2, sealed="25%"), **keys).summary
    assert summary["winner"]["model"] == "new"
    assert (summary["baseline"]["name"], summary["baseline"]["key"]) == ("old", f"candidate_{int(fitted)}")
    assert (
        title(summary)
        == f"{'No better than' if better else 'The model shows skill against'} the baseline old"
    )
    for result in ("headline", "walk_forward", "sealed"):
        assert (summary[result]["p_value"] < 0.05) != better
    assert check(tmp_path) == []


def test_a_sensor_is_held_against_the_last_value_only_if_it_has_that():
    table = prices(0)
    table["sensor"] = table["y"] + np.random.default_rng(1).normal(0, 4, len(table))
    keys = {"cv": bf.Expanding(splits=5), "horizon": 0}
    summary = run(table, ["sensor"], **keys)
    last = listed(summary)["last_value"]
    assert (summary["verdict"], last["why_not"]) == ("skill", "not_at_hand")
    assert last["value"] > summary["headline"]["value"]
    for stricter in (run(table, ["today"], **keys), run(table, ["sensor"], baselines=["last_value"], **keys)):
        assert (stricter["verdict"], stricter["baseline"]["key"]) == ("no_evidence", "last_value")


def test_on_returns_only_the_constant_counts():
    summary = run_panel(panel(300), Ridge()).summary
    assert title(summary) == "The model shows skill against a constant forecast"
    assert {one.get("why_not") for one in summary["baselines"][1:]} == {"weak"}


@pytest.mark.parametrize(
    ("times", "baseline", "message"),
    [
        (np.arange(100), "seasonal", "no usual season"),
        (np.arange(100), {"seasonal": "1W"}, "holds plain numbers"),
        (pd.date_range("2020", periods=100), {"seasonal": "1Y"}, "no two rows lie a whole number of seasons"),
        (pd.date_range("2020", periods=100), {"seasonal": 100}, "no two rows lie a whole number of seasons"),
        (np.arange(100), "entity_mean", "needs `data.entity`"),
    ],
)
def test_a_baseline_that_the_data_cannot_have_is_refused_before_any_fit(times, baseline, message):
    with pytest.raises(bf.InputError, match=message):
        run(prices(0, 100).assign(t=times), ["today"], model=Ridge(alpha=-1), baselines=[baseline])


def test_a_named_model_that_fails_stops_the_run():
    with pytest.raises(bf.BackfoldError, match="The baseline old has a failed fit"):
        run_panel(panel(), {"old": Ridge(alpha=-1), "new": Ridge()}, baselines=["old"])


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, "always_short"),
        ({"position": "long_only"}, "always_long"),
        ({"position": lambda rows: rows["signal"].clip(lower=0)}, "always_long"),
        ({"side": "x"}, "every_bet"),
    ],
)
def test_the_constant_position_is_one_that_the_rules_can_hold(rules, expected):
    table = rising(0, 1).assign(y=lambda rows: rows["y"] - 0.006)
    summary = run(table, ["x"], trading={"price": "price", **rules}, metrics=["net_sharpe"])
    assert expected in [one["key"] for one in summary["baselines"]]


@pytest.mark.parametrize(
    ("horizon", "label"), [(6, "the same day last week"), (8, "the last value at that time of week")]
)
def test_a_season_is_called_last_week_only_where_last_week_is_known(horizon, label):
    summary = run(flights(0), ["weekend"], metrics=MAE, horizon=horizon)
    assert summary["baseline"]["label"] == label
