"""A user's own metric is scored, stored and judged like a built-in one."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from typer.testing import CliRunner

import backfold as bf
import checker
from backfold.cli import app
from backfold.metrics.jackknife import influence_by_calls
from backfold.run.loading import load_inputs
from backfold.study.spec import StudySpec
from own_metrics import fraud_cost, root_error, shortage

KEYS = {"time": "time", "target": "y", "horizon": 0, "workers": 0, "deploy": False, "checks": []}
STUDY = """
data: {path: rows.csv, time: time, target: y, horizon: 0, features: [x0, x1]}
split: {scheme: expanding, splits: 4}
models: {ridge: {steps: [{class: sklearn.linear_model.Ridge}], grid: {ridge__alpha: [1, 500]}}}
metrics: [{function: "costs.py:loss", columns: [amount], greater_is_better: false}]
checks: []
"""
COSTS = "def loss(y_true, y_pred, amount):\n    return (amount * abs(y_true - y_pred) * {}).sum()\n"


def values(rows=300):
    data = bf.make_regression(rows, features=2, signal=0.8).filter(["time", "x0", "x1", "y"])
    return data.assign(amount=np.random.default_rng(0).lognormal(3, 1, rows))


def payments():
    data = values(600)
    return data.assign(y=np.where(data["y"] > data["y"].quantile(0.85), "fraud", "ok"))


def run(metric, data=None, model=None, **keys):
    data, model = values() if data is None else data, model or Ridge()
    return bf.backtest(data, model, bf.PurgedKFold(4), metrics=metric, **KEYS | keys)


def squared_total(y_true, y_pred):
    return np.sum((y_true - y_pred) ** 2)


def test_a_total_is_divided_by_the_rows_and_then_equals_the_built_in_mean():
    own, built_in = run(squared_total), run("mse")
    assert own.summary["metric"] == "neg_squared_total_per_row"
    assert own.headline["value"] == pytest.approx(built_in.headline["value"])
    assert own.headline["baseline"] == pytest.approx(built_in.headline["baseline"])
    pd.testing.assert_series_equal(own.chronology["low"], built_in.chronology["low"])
    notes = " ".join(own.summary["notes"])
    assert "A lower value of squared_total was taken to be better" in notes
    assert "is a total" in notes


def test_a_metrics_column_does_not_follow_later_edits_of_the_callers_table():
    """A long run makes its prediction tables from it only when they are read."""
    data = values()
    before = data["amount"].to_numpy(copy=True)
    table = load_inputs(StudySpec.checked(yaml.safe_load(STUDY)), data).table
    data.loc[:100, "amount"] = 0.0
    np.testing.assert_array_equal(table.metric_columns["amount"], before)


def test_a_function_that_writes_into_its_input_changes_nothing():
    pd.testing.assert_frame_equal(run(root_error).predictions, run("rmse").predictions)


def test_scorer_objects_get_the_users_labels_and_the_positive_class():
    scorers = [
        metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="fraud"),
        metrics.make_scorer(
            metrics.average_precision_score, response_method="predict_proba", pos_label="fraud"
        ),
        metrics.get_scorer("roc_auc"),
        metrics.get_scorer("neg_log_loss"),
    ]
    data, model = payments(), LogisticRegression()
    result = run(scorers, data, model, features=["x0", "x1"])
    test = data.index.isin(result.predictions.query("split == 0")["row"])
    model.fit(data.loc[~test, ["x0", "x1"]], data["y"][~test])
    expected = [one(model, data.loc[test, ["x0", "x1"]], data["y"][test]) for one in scorers]
    found = result.scores.query("split == 0")
    assert found["value"].tolist() == pytest.approx(expected, rel=1e-3)
    assert found["metric"].tolist()[-1] == "neg_log_loss_custom"


def test_a_cost_of_probabilities_works_in_a_race_with_nested_tuning(tmp_path):
    cost = {
        "function": fraud_cost,
        "columns": "amount",
        "response_method": "predict_proba",
        "pos_label": "fraud",
    }
    keys = {"search": "race", "checks": ["nested"], "grid": {"C": [1e-4, 1]}, "out": tmp_path}
    result = run(cost, payments(), LogisticRegression(), **keys)
    assert (result.verdict, result.summary["selected"]) == ("skill", 1)
    assert "amount" in result.summary["data"]["features"]
    assert checker.check(tmp_path) == []


def test_a_constant_that_suits_an_asymmetric_loss_is_no_skill():
    result = run(shortage, model=DummyRegressor(strategy="quantile", quantile=0.8))
    target = result.predictions["target"].to_numpy()
    assert result.headline["baseline"] == pytest.approx(
        -min(shortage(target, one) for one in target), rel=1e-4
    )
    assert result.verdict == "no_evidence"


def missed(y_true, y_pred, amount):
    return np.sum(np.where(y_pred == 1, 5, amount * y_true))


def test_flagging_large_amounts_is_no_skill_on_random_labels():
    data = values(3000).assign(y=np.random.default_rng(1).random(3000) < 0.1)
    data = data.assign(y=data["y"].astype(int), rule=(data["amount"] > 50).astype(int))
    result = run({"function": missed, "columns": ["amount"]}, data, {"rule": {"column": "rule"}})
    assert result.headline["value"] > result.headline["baseline"]
    assert result.verdict == "no_evidence"
    assert "the metric's other columns alone" in " ".join(result.summary["reasons"])


def test_a_study_file_rescores_after_an_edit_and_outlives_its_module(tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY)

    def scored(factor, amounts, workers=0):
        (tmp_path / "costs.py").write_text(COSTS.format(factor))
        values().assign(amount=lambda rows: amounts * rows["amount"]).to_csv(
            tmp_path / "rows.csv", index=False
        )
        return bf.Study(tmp_path / "study.yaml").run(tmp_path / "run", workers=workers)

    first = scored(1, 1, workers=1).scores["value"]
    assert scored(1, 1).summary["fits"]["reused"] == 8
    assert scored(2, 1).scores["value"].tolist() == pytest.approx(2 * first)
    assert scored(2, 3).scores["value"].tolist() == pytest.approx(6 * first)
    assert checker.check(tmp_path / "run") == []
    (tmp_path / "costs.py").unlink()
    (tmp_path / "run/report.html").unlink()
    assert CliRunner().invoke(app, ["report", str(tmp_path / "run")]).exit_code == 0
    assert "Loss per row (lower is better)" in (tmp_path / "run/report.html").read_text()
    assert b"costs" not in (tmp_path / "run/model.pkl").read_bytes()


def test_the_sweep_calls_a_metric_once_for_each_fit():
    def calls(candidates):
        sizes = []

        def counted(y_true, y_pred):
            sizes.append(len(y_true))
            return shortage(y_true, y_pred)

        run(["r2", counted], grid={"alpha": list(range(1, candidates + 1))})
        return len(sizes)

    assert calls(12) - calls(2) == 10 * 4


@pytest.mark.parametrize(("function", "passes"), [(np.mean, 2), (np.median, 40)])
def test_the_jackknife_of_a_mean_takes_two_passes_and_changes_no_number(function, passes):
    terms, edges, read = np.random.default_rng(0).normal(size=500), np.r_[0:400:5, 500][::2], []

    def score_on(rows):
        read.append(len(terms[rows]))
        return np.array([function(terms[rows])])

    sizes = np.diff(edges)
    found = influence_by_calls(score_on, np.array([function(terms)]), edges, sizes, sizes / 500)
    without = [
        function(np.delete(terms, np.s_[start : start + size]))
        for start, size in zip(edges, sizes, strict=False)
    ]
    assert found[0] == pytest.approx((function(terms) - np.array(without)) * (1 - sizes / 500))
    assert sum(read) == passes * 500


def test_splits_without_a_score_are_counted_in_a_note():
    first = values()["y"][0]

    def fussy(y_true, y_pred):
        return np.nan if len(y_true) < 100 and y_true[0] == first else shortage(y_true, y_pred)

    assert "neg_fussy has no score in 1 of 4 fits" in " ".join(run(fussy).summary["notes"])


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda y_true, y_pred: y_true - y_pred, r"one number, not this ndarray of shape \(300,\)"),
        (lambda y_true, y_pred: None, "one number, not this NoneType"),
        (lambda y_true, y_pred: np.nan, "returned nan in a sample call"),
        (lambda y_true, y_pred: {}["rate"], r"failed at test_user_metrics.py, line \d+: KeyError"),
        (lambda y_true, y_pred: shortage(y_true, y_pred) + {300: 0, 600: 0}[len(y_true)], "KeyError: 75"),
        (lambda y_true, y_pred: np.mean(y_pred), "Say whether a greater value"),
        (lambda y_true, y_pred: np.linalg.norm(y_true - y_pred), "a total or an average"),
        (lambda y_true, y_pred: pd.Series(y_true).corr(pd.Series(y_pred), "spearman"), "a constant forecast"),
        (lambda model, X, y: 0, r"must take \(y_true, y_pred\)"),
        (metrics.make_scorer(metrics.mean_absolute_error), "Give make_scorer greater_is_better=False"),
        ([shortage, partial(shortage)], "Two metrics are named neg_shortage"),
        ({"function": shortage, "columns": ["amount"]}, "has no such argument"),
        ({"function": missed, "columns": ["amont"]}, "Did you mean 'amount'"),
        ({"function": shortage, "response_method": "predict_proba"}, "only classifiers have"),
        ({"function": lambda net: net.mean(), "response_method": "net_returns"}, "needs a `trading` section"),
        ({"function": shortage, "greater": False}, "unknown key 'greater'"),
    ],
)
def test_a_faulty_metric_is_refused_with_its_cause(metric, message):
    with pytest.raises(bf.InputError, match=message):
        run(metric)


def test_weights_are_never_dropped_and_a_decision_function_is_never_misread():
    with pytest.raises(bf.InputError, match="needs a `sample_weight` argument"):
        run(squared_total, weight="amount")
    hinge = metrics.make_scorer(
        metrics.hinge_loss, response_method="decision_function", greater_is_better=False
    )
    with pytest.raises(bf.InputError, match="only the order is kept"):
        run(hinge, payments(), LogisticRegression())
