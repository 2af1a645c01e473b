"""The boosters' rankers, against fits that are grouped by hand."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRanker
from lightgbm import LGBMRanker
from xgboost import XGBRanker

import backfold as bf

ENTITIES, FEATURES = 10, ["a", "b"]
KEYS = {"time": "time", "entity": "entity", "target": "y", "horizon": 2, "features": FEATURES}
KEYS |= {"workers": 0, "checks": []}
RANKERS = {
    "lightgbm": lambda **more: LGBMRanker(**{"n_estimators": 6, "verbose": -1, "random_state": 0} | more),
    "xgboost": lambda **more: XGBRanker(**{"n_estimators": 6, "n_jobs": 1, "random_state": 0} | more),
    "catboost": lambda **more: CatBoostRanker(
        **{"n_estimators": 6, "depth": 2, "learning_rate": 0.3, "thread_count": 1} | more,
        silent=True,
        allow_writing_files=False,
    ),
}


def panel():
    random, rows = np.random.default_rng(0), 60 * ENTITIES
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=FEATURES)
    frame = frame.assign(time=np.arange(rows) // ENTITIES, entity=np.arange(rows) % ENTITIES)
    return frame.assign(y=frame["a"] + random.normal(size=rows), w=random.uniform(0.5, 1.5, rows))


def quintiles(rows):
    return rows.groupby("time")["y"].transform(lambda y: pd.qcut(y, 5, labels=False))


def by_hand(library, rows, grades, weighted):
    weight = rows["w"] / rows["w"].mean() if weighted else pd.Series(1.0, rows.index)
    by_step = weight.groupby(rows["time"])
    groups = {
        "lightgbm": {"group": by_step.size().to_numpy(), "sample_weight": weight},
        "xgboost": {"qid": rows["time"], "sample_weight": by_step.mean()},
        "catboost": {"group_id": rows["time"], "group_weight": by_step.transform("mean")},
    }
    return RANKERS[library]().fit(rows[FEATURES], grades, **groups[library])


@pytest.mark.parametrize("library", RANKERS)
@pytest.mark.parametrize("graded", [False, True])
def test_a_ranker_is_the_one_grouped_by_hand(library, graded):
    frame = panel()
    if graded:
        frame["y"] = frame["y"].clip(0, 2).astype(int)
    frame["w"] /= frame["w"].mean()
    result = bf.backtest(frame, RANKERS[library](), bf.Holdout(), weight="w" if graded else None, **KEYS)
    assert result.summary["metric"] == "rank_ic"
    expected = by_hand(library, frame, frame["y"] if graded else quintiles(frame), graded)
    made = result.predict(frame)
    np.testing.assert_allclose(made["prediction"], expected.predict(frame[FEATURES])[made["row"]], atol=1e-5)


@pytest.mark.parametrize("library", RANKERS)
def test_shared_sizes_give_the_same_scores(library):
    grid = {"n_estimators": [2, 5]}
    shared, plain = (
        bf.backtest(panel(), RANKERS[library](), bf.Expanding(2), grid=grid, sharing=sharing, **KEYS)
        for sharing in (True, False)
    )
    assert [one["way"] for one in shared.summary["ways"]] == ["sizes"]
    pd.testing.assert_series_equal(shared.candidates["mean"], plain.candidates["mean"])


@pytest.mark.parametrize("library", RANKERS)
def test_a_ranker_stops_early_on_the_purged_tail(library, monkeypatch):
    ranker, seen = RANKERS[library](n_estimators=200, early_stopping_rounds=3), []
    fit = type(ranker).fit

    def spy(self, X, y=None, sample_weight=None, **params):
        tail = params["eval_set"]
        seen.append((X.shape[0], (tail[0][0] if isinstance(tail, list) else tail).shape[0]))
        return fit(self, X, y, sample_weight=sample_weight, **params)

    monkeypatch.setattr(type(ranker), "fit", spy)
    model = bf.backtest(panel(), ranker, bf.Holdout(), weight="w", **KEYS).model().estimator
    assert seen[-1] == (52 * ENTITIES, 6 * ENTITIES)
    assert (model.best_iteration if library == "xgboost" else model.best_iteration_) < 190


def test_a_ranker_needs_several_rows_a_step():
    with pytest.raises(bf.InputError, match="each step has one row"):
        bf.backtest(panel().query("entity == 0"), RANKERS["lightgbm"](), **KEYS)


@pytest.mark.parametrize(("position", "noted"), [("long_short", False), ("sign", True)])
def test_a_ranker_trades_and_a_rule_that_reads_its_level_is_noted(position, noted):
    frame = panel()
    frame["close"] = (
        (1 + 0.01 * frame.groupby("entity")["y"].shift(2, fill_value=0)).groupby(frame["entity"]).cumprod()
    )
    trading = {"price": "close", "position": position, "periods_per_year": 252}
    result = bf.backtest(frame, RANKERS["lightgbm"](), bf.Expanding(2), trading=trading, **KEYS)
    assert result.trading["sharpe"].iloc[0] > 0
    assert ("their level matters" in str(result.summary["notes"])) == noted
    assert result.predict(frame)["weight"].abs().sum() > 0
