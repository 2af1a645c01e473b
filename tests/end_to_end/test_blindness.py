"""Nothing that a run says about a test block may depend on that block's labels and prices."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import backfold as bf
from tables import panel, run

DAYS = pd.bdate_range("2020-01-01", periods=240)
HOLD = 12
SCHEMES = [
    bf.CPCV(4, 2, embargo=HOLD),
    bf.CPCV(5, 3, embargo=HOLD + 4),
    bf.PurgedKFold(2, embargo=HOLD),
    bf.Holdout("40%"),
    bf.Expanding(5),
    bf.Rolling(100, 40, step=20),
    bf.Blocked(100, 30, embargo=2),
    bf.Landmark(DAYS[10], 3),
    bf.SlidingLandmark(DAYS[[0, 70, 140, 205]], 30),
]
TRADING = {"price": "price", "hold": HOLD}
STUDIES = {
    "values": {},
    "classes": {"target": "two", "weight": "uniqueness", "metrics": ["neg_brier_score"]},
    "trading": {"trading": TRADING | {"position": "proportional"}, "metrics": ["net_sharpe"]},
}


def models(study):
    linear, near = (
        (LogisticRegression(), KNeighborsClassifier())
        if study == "classes"
        else (Ridge(), KNeighborsRegressor())
    )
    if study == "classes":
        return {"linear": (linear, {"C": [0.01, 0.1, 10], "fit_intercept": [True, False]})}
    return {"linear": (linear, {"fit_intercept": [True, False]}), "near": (near, {"n_neighbors": [3, 4, 5]})}


def with_other_outcomes(table, changed, seed):
    random = np.random.default_rng(seed)
    y = random.normal(size=len(table)) * 5
    other = {"y": y, "two": (y > 0) * 1, "price": table["price"] * np.exp(random.normal(0, 0.3, len(table)))}
    return table.assign(**{name: table[name].mask(changed, values) for name, values in other.items()})


@pytest.mark.parametrize("nested", [False, True], ids=["blind", "nested"])
@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("cv", SCHEMES, ids=repr)
def test_a_blocks_outcomes_change_neither_its_predictions_nor_its_candidate(cv, study, nested):
    table = panel(len(DAYS), signal=0)
    table.loc[table.index % 17 == 0, "price"] = np.nan

    def headline(rows):
        result = run(rows, models(study), cv, checks=["nested"] * nested, **STUDIES[study])
        assert result.headline["method"] == ("nested" if nested else "blind")
        return result.headline_predictions

    before, moved = headline(table), False
    blocks = before["block"].unique()
    for block in {blocks[0], blocks[len(blocks) // 2], blocks[-1]}:
        own = before["block"] == block
        changed = table["t"].between(before["time"][own].min(), before["time"][own].max())
        after = headline(with_other_outcomes(table, changed, block))
        said = ["row", "path", "split", "candidate", "prediction"]
        pd.testing.assert_frame_equal(after.loc[own, said], before.loc[own, said], rtol=0, atol=1e-9)
        assert not after["target"][own].equals(before["target"][own])
        moved |= not np.allclose(after["prediction"], before["prediction"])
    # Other blocks do learn from it, unless there is only one fit and one choice.
    assert moved or cv.name == "holdout"


@pytest.mark.parametrize("cv", [bf.CPCV(4, 2, embargo=HOLD), bf.Expanding(6)], ids=repr)
def test_no_score_that_chooses_for_a_block_reads_its_prices(cv, monkeypatch):
    """A choice can survive a small leak by luck. The scores behind it cannot."""
    from backfold.stats import selection as choosing

    best, seen = choosing.best, []
    monkeypatch.setattr(choosing, "best", lambda scores, among: seen.append(scores) or best(scores, among))
    table = panel(len(DAYS), signal=0)
    before = run(table, models("trading"), cv, **STUDIES["trading"]).headline_predictions
    last = before[before["block"] == before["block"].max()]
    first_scores = seen[-1]
    run(
        with_other_outcomes(table, table["t"] >= last["time"].min(), 0),
        models("trading"),
        cv,
        **STUDIES["trading"],
    )
    np.testing.assert_allclose(seen[-1], first_scores, rtol=0, atol=1e-9)
