import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
import checker
from tables import panel, run


def series(turns, steps=720):
    """The slopes go round a circle `turns` times."""
    x0, x1, noise = np.random.default_rng(0).normal(size=(3, steps))
    angle = 2 * np.pi * turns * np.arange(steps) / steps
    y = x0 * np.cos(angle) + x1 * np.sin(angle) + 0.3 * noise
    return pd.DataFrame({"t": pd.date_range("2020", periods=steps), "x0": x0, "x1": x1, "y": y})


def aged(table, model=None, cv=None, **keys):
    keys = {"entity": "e" if "e" in table else None, "checks": ["staleness"]} | keys
    return run(table, model or Ridge(), cv or bf.Holdout("70%"), **keys)


def test_each_age_is_scored_on_the_same_rows_by_equally_large_purged_fits(tmp_path):
    table = series(0.5)
    result = aged(table, out=tmp_path, metrics=["neg_mean_squared_error"])
    # 480 steps follow the first third, in 24 windows of 20. Two rows' labels reach into each window.
    facts, starts = result.summary["staleness"], 720 - 20 * np.arange(17, 0, -1)
    assert (facts["window_steps"], facts["training_rows"]) == (20, 238)
    assert facts["window_days"] == pytest.approx(20)
    X, y, scores = table[["x0", "x1"]].to_numpy(), table["y"].to_numpy(), []
    for age in (0, 3, 7):
        errors = []
        for start in starts:
            train = slice(start - 20 * age - 240, start - 20 * age - 2)
            errors += [Ridge().fit(X[train], y[train]).predict(X[start : start + 20]) - y[start : start + 20]]
        scores.append(-np.mean(np.square(errors)))
    assert result.staleness["value"][[0, 3, 7]].tolist() == pytest.approx(scores)
    assert (facts["found"], facts["retrain_every"]) == (True, 1)
    assert "Every 20 days or sooner" in (tmp_path / "report.html").read_text()
    assert not checker.check(tmp_path)


def test_a_slow_change_supports_a_longer_wait():
    result = aged(series(0.25))
    every, costs = result.summary["staleness"]["retrain_every"], result.staleness["mean_loss"]
    assert 1 < every < 8
    assert costs[every - 1] <= 0.05 * result.summary["staleness"]["lead"] < costs[every]


def test_a_stable_process_gets_no_interval_but_a_bound(tmp_path):
    facts = aged(series(0), out=tmp_path).summary["staleness"]
    assert (facts["found"], facts["retrain_every"]) == (False, None)
    assert 0 < facts["loss"]["high"] < 0.01
    assert "Waiting 5 months could still cost up to" in (tmp_path / "report.html").read_text()


def test_a_rolling_study_keeps_its_window():
    result = aged(series(0.5), cv=bf.Rolling(60, test=200))
    assert result.summary["staleness"]["training_rows"] == 58


@pytest.mark.parametrize(
    "keys",
    [
        {
            "model": LogisticRegression(),
            "target": "three",
            "weight": "uniqueness",
            "cv": bf.PurgedKFold(2, unseen=1),
        },
        {"trading": {"price": "price"}, "metrics": ["net_sharpe"]},
    ],
)
def test_panels_with_classes_weights_and_trading(keys, tmp_path):
    table = panel(160, "abc")
    table.loc[table.index[table["e"] == "a"][-2:], ["y", "three"]] = np.nan
    assert "staleness" in aged(table, out=tmp_path, **keys).summary
    assert not checker.check(tmp_path)


def test_it_says_why_it_was_left_out():
    assert "It needs 24 time steps" in " ".join(aged(series(0, 30)).summary["notes"])
    assert "cannot be retrained" in " ".join(aged(series(0), {"old": {"column": "x0"}}).summary["notes"])
