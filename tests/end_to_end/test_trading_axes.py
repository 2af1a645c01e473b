"""Trading rules in a grid, against separate studies with each candidate's rules."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
import checker
from backfold.errors import InputError

HOLD, REBALANCE, POSITION = "trading.hold", "trading.rebalance", "trading.position"
LAG, VOLATILITY = "trading.lag", "trading.target_volatility"
TRADING = {"price": "price", "cost_bps": 5}
FITS = []


class Counted(Ridge):
    def fit(self, X, y):
        FITS.append(len(X))
        if self.alpha == 13:
            raise ValueError("unlucky")
        return super().fit(X, y)


def halved(rows):
    return np.sign(rows["signal"]) / 6


def table(steps=160, seed=0):
    random = np.random.default_rng(seed)
    log_price = random.normal(0.001, 0.01, (steps, 3)).cumsum(axis=0)
    later = pd.DataFrame(log_price).diff(3).shift(-3).to_numpy().ravel()
    return pd.DataFrame(
        {
            "time": pd.bdate_range("2020-01-01", periods=steps).repeat(3),
            "entity": ["p", "q", "r"] * steps,
            "price": 100 * np.exp(log_price).ravel(),
            "a": np.nan_to_num(later) * 5 + random.normal(size=3 * steps),
            "y": later,
        }
    )


def run(models, grid=None, trading=None, frame=None, **keys):
    usual = {"time": "time", "entity": "entity", "target": "y", "features": ["a"], "horizon": 3, "workers": 0}
    usual |= {"metrics": ["net_sharpe"], "checks": [], "split": {"scheme": "cpcv", "groups": 4, "embargo": 8}}
    usual |= {"trading": TRADING | (trading or {})}
    return bf.backtest(table() if frame is None else frame, models, grid=grid, **usual | keys)


def scores(result, candidate=0):
    return result.scores.query("candidate == @candidate")["value"].to_numpy()


def rules_of(result, candidate):
    point = json.loads(result.candidates.set_index("candidate")["params"][candidate])
    return {key.removeprefix("trading."): value for key, value in point.items() if "." in key}


MIXED = [
    {HOLD: [1, "4D"], POSITION: ["proportional", {"top": 1, "bottom": 1}]},
    {REBALANCE: ["1W"], LAG: [0], VOLATILITY: ["10%"], POSITION: ["long_only"]},
]


@pytest.mark.parametrize("model", [{"estimator": Ridge()}, {"column": "a"}], ids=["fitted", "column"])
def test_each_candidate_scores_as_a_study_with_its_rules(model):
    result = run({"one": model | {"grid": MIXED}}, trading={"hold": 2})
    for candidate in range(5):
        alone = run({"one": model}, trading=rules_of(result, candidate), deploy=False)
        np.testing.assert_allclose(scores(result, candidate), scores(alone), rtol=1e-12)


def test_the_winners_tables_checks_sealed_period_and_weights_follow_its_rules(tmp_path):
    split = {"scheme": "cpcv", "groups": 4, "embargo": 8, "sealed": 20}
    keys = {
        "split": split,
        "checks": ["shuffled", "importance", "walk_forward", "staleness"],
        "open_sealed": True,
    }
    result = run(Ridge(), MIXED, out=tmp_path / "all", **keys)
    assert result.summary["selected"] > 0
    alone = run(Ridge(), trading=rules_of(result, result.summary["selected"]), out=tmp_path / "one", **keys)
    names = ["returns", "holdings", "split_returns", "shuffled_returns", "sealed_returns", "importance"]
    for name in [*names, "walk_forward_winner_returns", "staleness_returns"]:
        pd.testing.assert_frame_equal(getattr(result, name), getattr(alone, name), obj=name)
    for key in ("hold", "rebalance", "lag", "winner"):
        assert result.summary["trading"][key] == alone.summary["trading"][key]
    pd.testing.assert_frame_equal(*(one.predict(table(200), weights=True) for one in (result, alone)))
    assert checker.check(tmp_path / "all") == []


@pytest.mark.parametrize("keys", [{}, {"checks": ["nested"]}, {"search": "race"}], ids=str)
def test_a_headline_that_switches_rules_can_be_recomputed(tmp_path, keys):
    grid = {HOLD: [1, 2, 4], POSITION: ["sign", "long_short", halved]}
    split = {"scheme": "cpcv", "groups": 5, "embargo": 4}
    result = run(Ridge(), grid, out=tmp_path, split=split, **keys)
    assert result.headline_predictions["candidate"].nunique() > 1
    assert checker.check(tmp_path) == []


def test_the_winner_of_classes_is_held_against_baselines_under_its_own_rules(tmp_path):
    frame = table().assign(y=lambda rows: (rows["y"] > 0).where(rows["y"].notna()).astype("boolean"))
    grid = {HOLD: [4, 2, 1], LAG: [2, 0], POSITION: ["sign", "long_only"]}
    result = run(LogisticRegression(), grid, frame=frame, baselines=["last_value"], out=tmp_path)
    assert "winner_rules_baseline_last_value_returns" in result.summary["tables"]
    assert checker.check(tmp_path) == []


def test_rules_share_a_fit_and_its_failure_and_are_stored_apart(tmp_path):
    def fits(holds, alphas=(1, 2)):
        FITS.clear()
        result = run(Counted(), {"alpha": list(alphas), HOLD: holds}, store=tmp_path, deploy=False)
        return len(FITS), result

    FITS.clear()
    run(Counted(), {"alpha": [1, 2]}, deploy=False)
    without_axis = len(FITS)
    (count, first), (again, second) = fits([1, 2, 3]), fits([4, 3, 1])
    assert (count, again) == (without_axis, 0)
    np.testing.assert_array_equal(scores(first, 0), scores(second, 2))
    np.testing.assert_allclose(scores(second, 0), scores(run(Ridge(), trading={"hold": 4})))
    assert second.summary["trials"] == 8
    assert set(fits([1, 2], (1, 13))[1].failures["candidate"]) == {2, 3}


def test_a_function_is_called_as_often_as_without_the_axis():
    def calls(grid):
        FITS.clear()
        run({"rule": {"function": lambda rows: FITS.append(0) or rows["a"], "grid": grid}}, deploy=False)
        return len(FITS)

    assert calls({HOLD: [1, 2, 3]}) == calls({})


def test_a_pick_reads_no_price_of_its_block_even_under_the_longest_rule():
    def picks(frame):
        result = run(
            Ridge(), {HOLD: [1, 12], LAG: [1, 3]}, frame=frame, split={"scheme": "expanding", "splits": 4}
        )
        return result.headline_predictions, result.headline_returns

    predictions, returns = picks(table())
    start = predictions.loc[predictions["split"] == 2, "time"].min()
    for seed in (1, 2):
        frame = table()
        frame.loc[frame["time"] >= start, "price"] = table(seed=seed)["price"]
        found, earned = picks(frame)
        assert found.query("split <= 2")["candidate"].equals(predictions.query("split <= 2")["candidate"])
        np.testing.assert_allclose(*(one["net"][one["time"] < start] for one in (earned, returns)))


def test_random_draws_rules():
    params = {
        HOLD: {"distribution": "randint", "low": 1, "high": 4},
        LAG: {"distribution": "randint", "low": 0, "high": 2},
    }
    params[VOLATILITY] = {"distribution": "uniform", "low": 0.05, "high": 0.2}
    result = run({"ridge": {"estimator": Ridge(), "random": {"samples": 2, "params": params}}})
    np.testing.assert_allclose(scores(result, 1), scores(run(Ridge(), trading=rules_of(result, 1))))


@pytest.mark.parametrize(
    ("grid", "keys", "message"),
    [
        ({HOLD: [1, 2]}, {"metrics": ["r2", "net_sharpe"]}, "Put net_sharpe first"),
        ({"trading.cost_bps": [0, 5]}, {}, "cannot vary"),
        ({"trading.price": ["a"]}, {}, "cannot vary"),
        ({HOLD: [1], REBALANCE: [2]}, {}, "not both"),
        ({HOLD: [1, 30]}, {}, 'with {"trading.hold": 30}: A trade lasts'),
        ({POSITION: ["long_short"]}, {"entity": None}, "needs `data.entity`"),
        ({LAG: [-1]}, {}, "lag"),
    ],
)
def test_refusals(grid, keys, message):
    with pytest.raises(InputError, match=message):
        run(Ridge(), grid, **keys)
