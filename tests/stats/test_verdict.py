"""The headline, the verdict and decay, where the right answer is known."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.calibration import SETTINGS, calibrate
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from tables import Column, panel, run

SCHEMES = [bf.CPCV(4, 2), bf.PurgedKFold(3), bf.Expanding(4), bf.Holdout("50%"), bf.Rolling(100, 60, step=30)]


@pytest.mark.parametrize("cv", SCHEMES, ids=lambda cv: cv.name)
def test_the_headline_is_free_of_the_winners_luck(cv):
    """Every candidate's true R² is -0.01."""
    best, honest = [], []
    for seed in range(12):
        table = (
            pd.DataFrame(np.random.default_rng(seed).normal(size=(400, 21)))
            .add_prefix("x")
            .assign(t=range(400))
        )
        keys = {"entity": None, "target": "x20", "features": None, "horizon": 0}
        result = run(table, Column(), cv, grid={"number": list(range(20))}, **keys)
        best.append(result.summary["winner"]["value"] + 0.01)
        honest.append(result.headline["value"] + 0.01)
    assert np.mean(best) > 0.01
    assert np.mean(honest) < np.mean(best) / 3


@pytest.mark.parametrize("cv", SCHEMES, ids=lambda cv: cv.name)
def test_plain_skill_is_found_and_the_useless_candidate_is_no_tie(cv):
    result = run(panel(400), Ridge(), cv, grid={"alpha": [1e9, 1, 1.0001]})
    assert (result.verdict, result.summary["decay"]) == ("skill", False)
    assert result.headline["low"] < 1.25 / 2.25 < result.headline["high"]
    assert 0 not in result.summary["ties"]


def test_candidates_that_differ_by_chance_are_tied():
    table = panel(300).assign(
        x0=lambda rows: rows["y"] + rows["x1"].sample(frac=1, random_state=0).to_numpy()
    )
    table["x1"] = table["y"] + table["x1"].sample(frac=1, random_state=1).to_numpy()
    result = run(table, Column(), grid={"number": [0, 1]})
    assert result.summary["ties"] == [1 - result.selected]


def test_a_constant_is_never_skill():
    for seed in range(15):
        table = panel(300, "a", seed, signal=0)
        assert (
            run(table, DummyRegressor(strategy="constant", constant=table["y"].mean())).summary["p_value"]
            >= 0.5
        )


def test_too_little_data_gives_no_verdict_of_skill_or_decay():
    result = run(panel(40, "a", signal=3), Ridge(), bf.Holdout("70%"), horizon=5)
    assert (result.verdict, result.summary["decay"], result.headline["low"]) == ("no_evidence", None, None)


@pytest.mark.parametrize(
    ("accuracies", "decays"),
    [
        ([0.9, 0.88, 0.7, 0.55], True),
        ([0.9, 0.9, 0.9, 0.3], True),
        ([0.9] * 9 + [0.5], True),
        ([0.9] * 4, False),
        ([0.6, 0.7, 0.8, 0.9], False),
    ],
)
@pytest.mark.parametrize("cv", [bf.CPCV(), bf.Expanding(4)], ids=lambda cv: cv.name)
def test_decay_catches_a_slide_and_a_cliff(cv, accuracies, decays):
    table = panel(1000, "a")
    right = np.r_[[accuracies[0]] * 200, np.repeat(accuracies, 800 // len(accuracies))]
    table["two"] = (table["x0"] > 0) == (np.random.default_rng(1).random(1000) < right)
    result = run(table, LogisticRegression(), cv, target="two", horizon=0, metrics=["accuracy"])
    assert result.summary["decay"] is decays
    assert result.chronology["start"].is_monotonic_increasing
    assert result.chronology["trained_on_later"].any() == (cv.name == "cpcv")


def test_the_permutation_check_reruns_the_search():
    keys = {"grid": {"alpha": [1, 100]}, "checks": ["permutation"], "permutations": 24}
    real, noise = (run(panel(signal=signal), Ridge(), **keys) for signal in (1, 0))
    assert (real.verdict, real.summary["p_value"], len(real.null)) == ("skill", 1 / 25, 24)
    assert real.null["value"].max() < 0.05
    assert noise.summary["permutation"]["p_value"] > 0.05


def test_a_slice_of_the_calibration_study():
    rates = pd.DataFrame(calibrate(SETTINGS[number], 30, 6) for number in (0, 8, 12, 15))
    assert rates["false skill"].mean() <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 120)
    assert rates["false decay"].mean() <= 0.05
    assert rates["power"].mean() >= 0.35


def test_a_price_level_does_not_turn_a_random_walk_into_skill():
    """Training on later prices finds reversion in these walks."""
    fooled = 0
    for seed in range(40):
        walk = np.random.default_rng(seed).normal(size=1020).cumsum()
        table = pd.DataFrame({"t": range(1000), "x0": walk[:1000], "y": walk[20:] - walk[:1000]})
        result = run(table, Ridge(), entity=None, features=["x0"], horizon=20, checks=["walk_forward"])
        if result.headline["p_value"] < 0.05:
            fooled += 1
            assert result.summary["p_value"] >= result.summary["walk_forward"]["p_value"]
            assert "'x0' drifts slowly" in " ".join(result.summary["reasons"])
    assert fooled
