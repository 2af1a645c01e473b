"""The verdict and the interval of the lead never contradict each other."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sklearn.linear_model import LogisticRegression, Ridge

import backfold
from backfold.report.lead_interval import LeadInterval
from backfold.report.page import render_card
from backfold.report.sections.baselines import baseline_table
from backfold.report.story import Story
from backfold.report.terminal import print_summary
from backfold.store.summary import Summary
from checker import check


def weak(metric, seed, walk=False):
    a, b, noise = np.random.default_rng(seed).normal(size=(3, 400))
    frame = pd.DataFrame({"time": pd.date_range("2020", periods=400), "a": a, "b": b, "y": 0.17 * a + noise})
    model, grid = Ridge(), {"alpha": [1, 30]}
    if metric == "roc_auc":
        frame["y"], model, grid = (0.2 * a + noise > 0).astype(int), LogisticRegression(), {"C": [0.01, 1]}
    if walk:
        frame["y"] = np.cumsum(0.3 * a + noise)
        frame["lag"] = frame["y"].shift(fill_value=0)
    keys = {"time": "time", "target": "y", "horizon": 1, "workers": 0, "checks": []}
    return backfold.backtest(frame, model, backfold.Expanding(4), grid=grid, metrics=[metric], **keys)


@pytest.mark.parametrize(
    ("metric", "seed", "why"),
    [("rmse", 0, "the forecasts follow the outcomes"), ("roc_auc", 2, "asks for more evidence")],
)
def test_skill_whose_gain_is_uncertain_says_so_everywhere(metric, seed, why, tmp_path):
    run, console = weak(metric, seed), Console(file=io.StringIO(), width=600)
    assert run.verdict == "skill"
    assert run.headline["gain_low"] < 0 < run.headline["gain_high"]
    print_summary(run, console)
    for shown in (console.file.getvalue(), render_card(run)):
        assert "constant forecast, but the gain is uncertain" in shown
        assert re.search(rf"the gain is uncertain: its true .* worse to .* better .*{why}", shown)
        assert "Do not count on a gain" in shown
    assert "can pass while it includes 0" in baseline_table(run).reading
    run.save(tmp_path / "run")
    assert check(tmp_path / "run") == []


def test_a_test_of_a_ratio_is_shown_with_the_ratios_interval(tmp_path):
    run = weak("r2", 10, walk=True)
    baseline, told = run.facts.baseline, Story(run.facts)
    assert baseline.low < 0 < 1 - baseline.ratio_high
    assert told.verdict == "The model shows skill against the last value"
    assert "squared error is likely to be 2% to 12% lower than the baseline's" in told.brief[2].text
    assert baseline_table(run).rows[0][-1] == "2% to 12% lower"
    assert "so the lead is surer" in told.baseline_text
    run.save(tmp_path / "run")
    assert check(tmp_path / "run") == []


def test_a_clear_lead_without_skill_points_to_the_test_that_failed(runs):
    told = Story(Summary.model_validate(runs["skill"].summary | {"verdict": "no_evidence", "p_value": 0.2}))
    assert re.search(r"could be luck .* Taken alone, its true MAE .* one fails\.$", told.brief[2].text)


def test_an_end_near_0_keeps_its_side():
    assert LeadInterval(-0.0002, 0.3).words() == "0.000200 worse to 0.30 better"
    assert LeadInterval(-0.31, -0.02, is_share=True).words() == "2% to 31% higher"
