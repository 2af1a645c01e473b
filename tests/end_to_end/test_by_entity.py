"""The scheme that holds out whole entities, and takes them as the independent units."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeRegressor

import backfold as bf
import checker.diff
from tables import run

MSE = ["neg_mean_squared_error"]
TREES = {"trees": (DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2, 5]})}


def fleet(entities=16, steps=None, signal=1.0):
    random = np.random.default_rng(0)
    sizes = random.integers(15, 40, entities) if steps is None else np.full(entities, steps)
    entity = np.repeat(np.arange(entities), sizes)
    x0, x1, noise = random.normal(size=(3, entities))[:, entity] + random.normal(0, 0.3, (3, len(entity)))
    table = pd.DataFrame({"e": entity, "x0": x0, "x1": x1, "y": 2 * signal * x0 + noise})
    return table.assign(t=table.groupby("e").cumcount())


def held_out(table, models=None, cv=None, **keys):
    return run(table, models or Ridge(), cv or bf.ByEntity(4), **{"horizon": 0} | keys)


def test_the_predictions_are_scikit_learns_and_the_interval_is_that_of_the_entities_means():
    table = fleet(steps=20)
    result = held_out(table, metrics=MSE)
    cv = list(bf.ByEntity(4).split(table, groups=table["e"]))
    assert all(not set(table["e"][train]) & set(table["e"][test]) for train, test in cv)
    expected = cross_val_predict(Ridge(), table[["x0", "x1"]], table["y"], cv=cv)
    assert result.predictions.sort_values("row")["prediction"].to_numpy() == pytest.approx(expected)
    means = (-((table["y"] - expected) ** 2)).groupby(table["e"]).mean()
    # The variance is doubled, since the entities train each other's models.
    half = stats.t.ppf(0.975, result.headline["degrees"]) * stats.sem(means) * 2**0.5
    assert result.headline["degrees"] == 15
    assert result.headline["low"] == pytest.approx(means.mean() - half)
    local = result.period_scores.set_index("period")["value"]
    periods = result.predictions.groupby("entity")["period"].first()
    assert local[periods].to_numpy() == pytest.approx(means.to_numpy(), rel=1e-5)


def test_more_rows_of_the_same_entities_add_no_certainty():
    table = fleet()
    longer = pd.concat([table.assign(t=table["t"] * 5 + copy) for copy in range(5)])
    few, many = (held_out(one, Ridge(alpha=1e-9)).headline for one in (table, longer))
    assert (many["low"], many["p_value"]) == pytest.approx((few["low"], few["p_value"]))


@pytest.mark.parametrize("checks", [[], ["nested"]])
def test_an_entitys_labels_do_not_move_its_own_predictions(checks):
    table = fleet(signal=0.3)
    changed = table.assign(y=table["y"].mask(table["e"] == 3, 40 * table["x1"]))
    first, second = (held_out(one, TREES, checks=checks).headline_predictions for one in (table, changed))
    own, shown = first["entity"] == 3, ["candidate", "prediction"]
    pd.testing.assert_frame_equal(first.loc[own, shown], second.loc[own, shown])
    assert not first["candidate"].equals(second["candidate"])


@pytest.mark.parametrize(
    "keys",
    [
        {
            "models": TREES | {"old": {"column": "old"}},
            "search": "race",
            "horizon": 2,
            "weight": "uniqueness",
        },
        {"models": LogisticRegression(), "target": "up", "checks": ["shuffled", "importance"]},
    ],
)
def test_the_checker_agrees(keys, tmp_path):
    table = fleet(50)
    table = table.assign(up=table["y"] > 0, old=table["x0"].where(table["t"] > 2))
    result = held_out(table, out=tmp_path, **keys)
    assert result.headline["low"] > result.headline["baseline"]
    assert result.summary["decay"] is None
    assert "Entities held out" in (tmp_path / "report.html").read_text()
    assert not checker.check(tmp_path)


def test_two_runs_are_compared_entity_by_entity(tmp_path):
    table = fleet(45)
    a = held_out(table, features=["x1"], out=tmp_path / "a")
    held_out(table, cv=bf.ByEntity(3, seed=1), out=tmp_path / "b")
    assert bf.diff(tmp_path / "a", tmp_path / "b", out=tmp_path / "diff").verdict == "b_better"
    assert not checker.diff.check(tmp_path / "diff")
    with pytest.raises(bf.InputError, match="both under by_entity"):
        bf.diff(a, held_out(table, cv=bf.Holdout()))


def test_few_entities_get_no_interval_and_checks_over_time_say_why_they_are_left_out():
    summary = held_out(fleet(7), checks=["walk_forward", "staleness"]).summary
    assert (summary["headline"]["low"], summary["verdict"]) == (None, "no_evidence")
    assert "Too few entities" in summary["reasons"][0]
    assert sum("share no clock" in note for note in summary["notes"]) == 2


def test_the_audit_names_a_shared_clock():
    def found(table):
        return [one["severity"] for one in held_out(table).summary["audit"] if one["kind"] == "shared_clock"]

    table = fleet()
    shocked = table.assign(y=table["y"] + np.random.default_rng(1).normal(size=40)[table["t"]])
    dates = pd.Timestamp("2020") + pd.to_timedelta(table["t"], "D")
    assert found(table.assign(y=table["y"] + table["t"] / 5)) == []
    assert found(shocked) == found(table.assign(t=dates)) == ["warning"]
    assert found(shocked.assign(t=dates)) == ["leak"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"entity": None}, "needs `data.entity`"),
        ({"trading": {"price": "x0", "hold": 1}}, "one clock"),
        ({"baselines": ["entity_mean"]}, "Remove entity_mean"),
        ({"checks": ["permutation"]}, "permutation check"),
        ({"metrics": ["rank_ic"]}, "no common clock"),
        ({"metrics": ["mase"]}, "a test entity has none"),
        ({"cv": bf.ByEntity(17)}, "17 splits of 16 entities"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(bf.InputError, match=message):
        held_out(fleet(), **keys)


def test_age_may_predict_the_life_that_is_left():
    table = fleet(30)
    table = table.assign(y=table.groupby("e")["t"].transform("max") - table["t"], kind=table["e"] % 3)
    summary = held_out(table, features=["t", "kind", "x0"]).summary
    assert (summary["verdict"], summary["audit"]) == ("skill", [])


def test_keys_about_time_are_refused():
    with pytest.raises(bf.InputError, match="takes no `embargo`"):
        bf.ByEntity(embargo=2)
