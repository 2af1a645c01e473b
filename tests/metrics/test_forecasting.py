"""The built-in forecasting and trading metrics equal those of other libraries, and have short names."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_pinball_loss
from utilsforecast import losses

import backfold as bf
import checker
from backfold.metrics.registry import metric_label, metric_named

KEYS = {"time": "ds", "entity": "unique_id", "target": "y", "horizon": 0, "workers": 0, "deploy": False}


def panel(days=90, entities=4):
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=days), range(entities)])
    rows = index.to_frame(index=False, name=["ds", "unique_id"]).assign(x=random.normal(size=len(index)))
    return rows.assign(y=(1 + rows["unique_id"]) * (3 + rows["x"] + random.normal(size=len(rows))))


def test_each_split_scores_as_in_utilsforecast_and_scikit_learn():
    # One entity starts late and one ends early, so a mean over rows would differ from that over entities.
    data = panel().query("~(unique_id == 0 & ds < '2024-01-09') & ~(unique_id == 1 & ds > '2024-03-25')")
    names = ["mase", {"mase": 7}, {"rmsse": "1W"}, "wape", {"pinball": 0.975}, "ic"]
    result = bf.backtest(data, Ridge(), bf.Expanding(3), metrics=names, checks=[], **KEYS)
    scores = result.scores.pivot(index="split", columns="metric", values="value")
    for split, test in result.predictions.groupby("split"):
        test = test.rename(columns={"time": "ds", "entity": "unique_id", "target": "y"})
        train = data[data["ds"] < test["ds"].min()]
        given = {"df": test[["unique_id", "ds", "y", "prediction"]], "models": ["prediction"]}
        mase, rmsse = (partial(one, train_df=train, **given) for one in (losses.mase, losses.rmsse))
        expected = {
            "neg_mase": -mase(seasonality=1)["prediction"].mean(),
            "neg_mase_7": -mase(seasonality=7)["prediction"].mean(),
            "neg_rmsse_1W": -rmsse(seasonality=7)["prediction"].mean(),
            "neg_wape": -losses.nd(given["df"].assign(unique_id=0), ["prediction"])["prediction"].item(),
            "neg_pinball_97_5": -mean_pinball_loss(test["y"], test["prediction"], alpha=0.975),
            "pearson_ic": np.mean([day["y"].corr(day["prediction"]) for _, day in test.groupby("ds")]),
        }
        assert scores.loc[split].to_dict() == pytest.approx(expected, rel=1e-10)


def test_a_scale_takes_no_pair_across_the_test_rows_or_a_missing_row(tmp_path):
    data = panel().drop(index=[40, 41, 201])
    data["y"] += 100 * (data["ds"] > "2024-02-14")
    result = bf.backtest(data, Ridge(), bf.PurgedKFold(3), metrics="mase", checks=[], out=tmp_path, **KEYS)
    for _, test in result.predictions.groupby("split"):
        wide = data.pivot(index="ds", columns="unique_id", values="y")
        wide[wide.index.isin(test["time"])] = np.nan
        assert test["scale_neg_mase"].to_numpy() == pytest.approx(wide.diff().abs().mean()[test["entity"]])
    assert checker.check(tmp_path) == []


def test_an_entity_without_a_scale_is_left_out_and_every_age_has_one_scale(tmp_path):
    data = panel(200, 3)
    data.loc[data["unique_id"] == 0, "y"] = 0
    result = bf.backtest(
        data, Ridge(), bf.Expanding(3), metrics="rmsse", checks="staleness", out=tmp_path, **KEYS
    )
    assert any("neg_rmsse leaves out 33% of the test rows" in note for note in result.summary["notes"])
    ages = pd.read_parquet(tmp_path / "details/staleness_predictions.parquet")
    assert ages.groupby("row")["scale_neg_rmsse"].nunique().max() == 1
    assert checker.check(tmp_path) == []


def test_the_pinball_baseline_is_the_quantile():
    result = bf.backtest(panel(), Ridge(), bf.PurgedKFold(3), metrics={"pinball": 0.9}, checks=[], **KEYS)
    target = result.predictions["target"]
    best = np.full(len(target), np.quantile(target, 0.9, method="inverted_cdf"))
    assert result.headline["baseline"] == pytest.approx(-mean_pinball_loss(target, best, alpha=0.9))


def test_knowing_each_entitys_quantile_is_no_skill(tmp_path):
    data = panel(200)
    data = data.assign(y=data["x"] + 0.7 * data["unique_id"], level=1.28 + 0.7 * data["unique_id"])
    keys = KEYS | {"metrics": {"pinball": 0.9}, "checks": [], "out": tmp_path}
    result = bf.backtest(data, {"levels": {"column": "level"}}, bf.PurgedKFold(3), **keys)
    constant, means = result.summary["baselines"][:2]
    assert (constant["p_value"] < 0.05, means["key"], means["value"] < constant["value"]) == (
        True,
        "entity_mean",
        True,
    )
    assert result.verdict == "no_evidence"
    assert checker.check(tmp_path) == []


def test_the_net_sortino_ratio_is_that_of_the_saved_returns(tmp_path):
    data = panel(entities=1).assign(y=lambda rows: rows["y"] - 3, price=lambda rows: 100 + rows["x"].cumsum())
    keys = KEYS | {"trading": {"price": "price", "hold": 1}, "checks": [], "out": tmp_path}
    result = bf.backtest(data, Ridge(), bf.PurgedKFold(3, embargo=2), metrics="sortino", **keys)
    assert result.headline["value"] == pytest.approx(result.trading["sortino"].mean())
    assert checker.check(tmp_path) == []


@pytest.mark.parametrize(
    ("short", "task", "name", "label"),
    [
        ("mae", "regression", "neg_mean_absolute_error", "negative MAE"),
        ("rmse", "regression", "neg_root_mean_squared_error", "negative RMSE"),
        ("mse", "regression", "neg_mean_squared_error", "negative MSE"),
        ("mape", "regression", "neg_mean_absolute_percentage_error", "negative MAPE"),
        ("mase_7", "regression", "neg_mase_7", "negative MASE (season 7)"),
        ("pinball_5", "regression", "neg_pinball_5", "negative pinball loss (quantile 0.05)"),
        ("sharpe", "regression", "net_sharpe", "net Sharpe ratio"),
        ("auc", "binary", "roc_auc", "ROC AUC"),
        ("logloss", "binary", "neg_log_loss", "negative log loss"),
        ("log_loss", "binary", "neg_log_loss", "negative log loss"),
        ("brier", "binary", "neg_brier_score", "negative brier score"),
    ],
)
def test_a_short_name_stands_for_one_that_says_its_sign(short, task, name, label):
    assert (metric_named(short, task).name, metric_label(name)) == (name, label)


@pytest.mark.parametrize(
    ("metric", "keys", "message"),
    [
        ("RMSE", {}, "Did you mean 'rmse'"),
        ("pinball", {}, r"its quantile, as in \{pinball: 0.9\}"),
        ("costs.py:loss", {}, r"write \{function: costs.py:loss\}"),
        ({"pinball": 90}, {}, "between 0 and 1"),
        ({"mase": 0}, {}, "whole season above 0"),
        ({"masse": 7}, {}, "Did you mean 'mase'"),
        ({"mase": 400}, {}, "can score no test rows"),
        ("mase", {"entity": None}, "several rows share a time"),
    ],
)
def test_a_bad_metric_is_refused(metric, keys, message):
    with pytest.raises(bf.InputError, match=message):
        bf.backtest(panel(), Ridge(), metrics=[metric], **KEYS | keys)
