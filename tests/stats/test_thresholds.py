"""Binned forecasts, and the thresholds of a classifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import precision_score, recall_score

import backfold as bf
from backfold.data.timeline import Timeline
from backfold.stats.diagnostics.alerts import Calendar
from checker.errors import best_threshold
from tables import panel, run

OF_CLASSES = {"classes", "precision_recall", "reliability", "thresholds", "recommended_threshold"}


def best_of(rows):
    return best_threshold(rows["decision_score"].to_numpy(), rows["target"].to_numpy(), np.ones(len(rows)))


@pytest.mark.parametrize(
    "cv",
    [bf.CPCV(4, 2), bf.PurgedKFold(3), bf.Expanding(splits=4), bf.Holdout(train="40%"), bf.ByEntity(2)],
    ids=str,
)
def test_a_blocks_labels_have_no_part_in_its_threshold(cv):
    table, keys = panel(100, "abcd"), {"target": "two", "grid": {"C": [1e-3, 1]}, "metrics": "neg_log_loss"}
    first = run(table, LogisticRegression(), cv, **keys)
    block = first.block_thresholds.dropna()["block"].iloc[0]
    rows = first.headline_predictions.query("block == @block")["row"].unique()
    table.loc[rows, "two"] = 1 - table.loc[rows, "two"]
    before, after = (
        one.block_thresholds.set_index("block")["threshold"]
        for one in (first, run(table, LogisticRegression(), cv, **keys))
    )
    assert before[block] == after[block]
    assert not before.equals(after)


def test_a_forward_scheme_chooses_from_labels_that_were_known():
    result = run(panel(200), LogisticRegression(), bf.Expanding(splits=4), target="two", horizon=9)
    rows, chosen = result.headline_predictions, result.block_thresholds["threshold"]
    settled = rows[rows["label_end"] <= rows.groupby("block")["time"].transform("max")]
    assert np.isnan(chosen[0])
    assert chosen[1:].tolist() == [best_of(settled[settled["block"] < block]) for block in (1, 2, 3)]
    later = rows[rows["block"] > 0]
    alerted, best = later["prediction"] >= later["block"].map(chosen), result.recommended_threshold.iloc[0]
    assert best["threshold"] == best_of(rows)
    assert best["precision"] == pytest.approx(precision_score(later["target"], alerted))
    assert best["recall"] == pytest.approx(recall_score(later["target"], alerted))
    assert best["alerts_per_period"] == pytest.approx(alerted.sum() / later["time"].nunique())


def test_cpcv_chooses_from_models_that_never_saw_the_block():
    result = run(panel(), LogisticRegression(), bf.CPCV(4, 2), target="two", horizon=0)
    rows = result.headline_predictions
    for block, threshold in result.block_thresholds.to_numpy():
        own = rows["block"] == block
        assert threshold == best_of(rows[rows["split"].isin(rows["split"][own]) & ~own])


@pytest.mark.parametrize(
    ("model", "target", "lacking"),
    [
        (LogisticRegression(), "two", set()),
        (RidgeClassifier(), "two", {"reliability"}),
        ({"m": {"column": "said"}}, "two", OF_CLASSES - {"classes"}),
        (LogisticRegression(), "three", {"thresholds", "recommended_threshold"}),
        (RidgeClassifier(), "three", OF_CLASSES - {"classes"}),
    ],
)
def test_each_kind_of_classifier_gets_what_it_can_support(model, target, lacking):
    table = panel().assign(said=lambda rows: (rows["x0"] > 0).astype(int))
    result = run(table, model, bf.PurgedKFold(2), target=target)
    assert OF_CLASSES - set(result.tables) == lacking
    for name in {"precision_recall", "reliability"} - lacking:
        assert result.plot(name).data


def test_the_bins_of_forecasts_hold_every_row_once():
    result = run(table := panel(400), Ridge())
    bins = result.forecast_bins
    assert (len(bins), bins["rows"].sum()) == (20, len(table))
    assert np.ptp(bins["rows"]) <= 1
    assert np.average(bins["outcome"], weights=bins["rows"]) == pytest.approx(table["y"].mean())
    assert result.plot("forecasts").data[-1].y == pytest.approx(bins["outcome"].tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("frequency", "steps", "period", "covered"),
    [
        ("s", 600, "minute", 5),
        ("10min", 600, "hour", 50),
        ("h", 600, "day", 12.5),
        ("B", 100, "day", 50),
        ("W", 100, "week", 50),
        ("MS", 100, "month", 50),
        ("QS", 100, "quarter", 50),
        ("YS", 20, "year", 10),
    ],
)
def test_alerts_are_counted_by_a_period_that_suits_the_steps(frequency, steps, period, covered):
    timeline = Timeline.of(pd.Series(pd.date_range("2020-01-01", periods=steps, freq=frequency)), None)
    rates = Calendar(timeline).rates(100, np.arange(steps // 2))
    assert (rates["period"], rates["alerts_per_period"]) == (period, pytest.approx(100 / covered))
