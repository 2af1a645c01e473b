"""`column` and `function` models, and models that `baselines` names."""

import json
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import backfold as bf
from backfold.run import unfitted
from checker import check
from tables import Column, panel, run, scores

ALL_CHECKS = ["shuffled", "walk_forward", "nested", "permutation", "importance"]
SCHEMES = {
    "cpcv": {},
    "purged_kfold": {},
    "holdout": {},
    "expanding": {"splits": 4},
    "rolling": {"train": 30, "test": 20, "step": 10},
    "blocked": {"train": 30, "test": 20, "embargo": 1},
    "landmark": {"start": "2020-01-15", "splits": 3},
    "sliding_landmark": {"landmarks": ["2020-01-01", "2020-02-03", "2020-05-01"], "test": 15},
}


def linear(table, weight=1.0):
    return weight * (table["x0"] - table["x1"] / 2)


def trailing(table, window=5):
    return table.groupby("e")["x0"].transform(lambda x: x.rolling(window).mean())


def alone(table, function, **keys):
    return run(table, {"rule": function}, **{"features": None} | keys)


def planned(table, models, **keys):
    data = {"time": "t", "entity": "e", "target": "y", "horizon": 2}
    return bf.Study({"data": data, "models": models, "store": None} | keys, table).plan()


@pytest.mark.parametrize("sharing", [True, False])
def test_scores_are_those_of_the_predictions_on_each_split(sharing):
    table = panel().sample(frac=1, random_state=0).reset_index(drop=True)
    table["made"] = table["x0"] / 3
    models = {"rule": (linear, {"weight": [0.2, 1.0]}), "old": {"column": "made"}, "ridge": Ridge(1e4)}
    result = run(table, models, bf.PurgedKFold(3), sharing=sharing)
    rows = result.predictions
    assert result.summary["selected"] == 1
    np.testing.assert_allclose(rows["prediction"], linear(table)[rows["row"]])
    for number, made in enumerate([linear(table, 0.2), linear(table), table["made"]]):
        expected = [metrics.r2_score(one["target"], made[one["row"]]) for _, one in rows.groupby("split")]
        np.testing.assert_allclose(scores(result)[number], expected)


def test_a_column_of_predictions_is_no_default_feature():
    table = panel()[["t", "e", "x0", "x1", "y"]]
    result = run(table, {"old": {"column": "x1"}, "ridge": Ridge()}, features=None)
    assert result.summary["data"]["features"] == ["x0"]


def test_a_function_gets_its_own_copy_of_every_open_row_in_time_order():
    table, seen = panel().astype({"e": "category"}), []
    table.loc[table.index % 7 == 0, "y"] = np.nan

    def damaging(rows, weight):
        seen.append(rows.copy())
        made = linear(rows, weight)
        rows["e"].array[:] = "a"
        rows.loc[:, "x0"] = 0.0
        return made[::-1]

    result = alone(table[::-1], (damaging, {"weight": [1, 2]}), cv=bf.CPCV(sealed=20))
    expected = table[table["t"] < result.summary["sealed"]["start"]]
    for rows in seen[:2]:
        pd.testing.assert_frame_equal(rows, expected)
    rows = result.predictions
    np.testing.assert_allclose(rows["prediction"], linear(table).to_numpy()[::-1][rows["row"]])


@pytest.mark.parametrize("opened", [False, True])
def test_the_sealed_period_reaches_a_function_only_once_it_is_opened(tmp_path, opened):
    table, latest = panel(), []

    def rule(rows):
        latest.append(rows["t"].max())
        return trailing(rows)

    result = alone(table, rule, cv=bf.CPCV(sealed=20), open_sealed=opened, out=tmp_path)
    assert "model" in result.summary
    assert (max(latest) >= pd.Timestamp(result.summary["sealed"]["start"])) == opened
    if opened:
        rows = table[table["t"] >= result.summary["sealed"]["start"]]
        expected = metrics.r2_score(rows["y"], trailing(table)[rows.index])
        assert result.summary["sealed"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_rows_that_lack_a_prediction_are_trained_on_and_never_tested(scheme, tmp_path):
    table = panel()
    table["made"] = table["x0"].where((table.index >= 90) & (table.index % 11 > 0))
    models = {"ridge": Ridge(), "old": {"column": "made"}, "rule": trailing}
    checks = [name for name in ALL_CHECKS if name != "nested" or not SCHEMES[scheme]]
    split = {"scheme": scheme} | SCHEMES[scheme]
    result = run(table, models, split=split, checks=checks, permutations=20, out=tmp_path)
    assert result.summary["fits"]["failed"] == 0
    assert table["made"][result.predictions["row"]].notna().all()
    assert np.isfinite(scores(result)).all()
    assert result.summary["permutation"]["p_value"] == pytest.approx(1 / 21)
    lacking = table["made"].isna().sum()
    assert any(f"old lacks a prediction in {lacking} of" in note for note in result.summary["notes"])
    assert check(tmp_path) == []
    if scheme in ("cpcv", "purged_kfold"):
        assert result.predictions["row"].nunique() == len(table) - lacking
        assert result.splits["train"].min() > 90
    else:
        without = run(table, Ridge(), split=split)
        usual = without.predictions["row"]
        assert result.predictions["row"].tolist() == [row for row in usual if pd.notna(table["made"][row])]
        assert result.splits["train"].iloc[-1] >= without.splits["train"].iloc[-1]


def test_a_scheme_that_tests_no_predicted_row_is_refused():
    table = panel().assign(made=lambda rows: rows["x0"].where(rows.index < 50))
    with pytest.raises(bf.InputError, match=r"No test row has a prediction.*old lacks a prediction"):
        run(table, {"old": {"column": "made"}}, split={"scheme": "holdout"})


def test_the_permutation_check_moves_the_predictions():
    keys = {"checks": ALL_CHECKS, "permutations": 20}
    result = alone(panel(), (linear, {"weight": [0.5, 1]}), **keys)
    assert result.summary["permutation"]["p_value"] == pytest.approx(1 / 21)
    assert result.summary["shuffled"]["inflation"] == pytest.approx(0)
    assert (result.summary["verdict"], result.summary["data"]["features"]) == ("skill", [])
    assert any("importance check was left out" in note for note in result.summary["notes"])


def chance(table):
    return 1 / (1 + np.exp(-linear(table)))


@pytest.mark.parametrize("names", [(0, 1), (-1, 1), (1, 2), ("no", "yes"), (False, True)], ids=str)
@pytest.mark.parametrize("kind", ["probabilities", "scores", "labels", "columns"])
def test_two_classes(names, kind, tmp_path):
    table, names = panel(), np.array(names)
    table["y"] = names[table["two"]]
    function = {
        "probabilities": chance,
        "scores": linear,
        "labels": lambda rows: names[(linear(rows) > 0).astype(int)],
        "columns": lambda rows: pd.DataFrame({names[1]: chance(rows), names[0]: 1 - chance(rows)}),
    }[kind]
    result = alone(table, function, cv=bf.PurgedKFold(3), out=tmp_path)
    ranks = linear(table) > 0 if kind == "labels" else linear(table)
    assert result.summary["metric"] == "roc_auc"
    assert result.headline["value"] == pytest.approx(metrics.roc_auc_score(table["two"], ranks))
    for rows in (result.predictions, result.predict(table.drop(columns="y"))):
        assert rows["predicted_class"].tolist() == names[(linear(table) > 0).astype(int)].tolist()


def test_a_metric_of_probabilities_takes_them_and_refuses_scores():
    table, keys = panel(), {"target": "two", "metrics": "neg_log_loss"}
    value = alone(table, chance, **keys).headline["value"]
    assert value == pytest.approx(-metrics.log_loss(table["two"], chance(table)))
    with pytest.raises(bf.InputError, match="needs probabilities, and the model rule gives scores"):
        alone(table, linear, **keys)


def test_one_model_is_read_in_one_way():
    def size(rows, weight):
        return weight * chance(rows)

    result = alone(panel(), (size, {"weight": [1, 5]}), target="two", metrics="accuracy")
    np.testing.assert_array_equal(*scores(result))
    assert any("read as scores" in note for note in result.summary["notes"])


def test_a_training_set_of_one_class_does_not_replace_the_predictions():
    table = panel().assign(two=lambda rows: rows["two"] * (rows.index > 180))
    models = {"rule": chance, "fitted": LogisticRegression()}
    result = run(table, models, target="two", split={"scheme": "holdout"})
    rows = table.loc[result.predictions["row"]]
    assert scores(result)[:, 0] == pytest.approx([metrics.roc_auc_score(rows["two"], chance(rows)), 0.5])


def test_several_classes():
    table, names = panel(), np.array(["down", "flat", "up"])

    def chances(rows):
        odds = np.exp(np.outer(linear(rows), [-1, 0, 1]) + np.array([0, 0.5, 0]))
        return odds / odds.sum(axis=1, keepdims=True)

    labels = alone(table, lambda rows: names[chances(rows).argmax(axis=1)], target="three")
    expected = metrics.accuracy_score(table["three"], names[chances(table).argmax(axis=1)])
    assert (labels.summary["metric"], labels.headline["value"]) == ("accuracy", pytest.approx(expected))
    for function in (chances, lambda rows: pd.DataFrame(chances(rows), columns=names)[names[::-1]]):
        value = alone(table, function, target="three", metrics="neg_log_loss").headline["value"]
        assert value == pytest.approx(-metrics.log_loss(table["three"], chances(table)))


@pytest.mark.parametrize(
    ("keys", "task"),
    [
        ({"target": "two", "metrics": "neg_mean_squared_error"}, "regression"),
        ({"target": "count"}, "regression"),
        ({"target": "count", "metrics": "accuracy"}, "multiclass"),
        ({"target": "made", "label": {"kind": "direction", "column": "price"}}, "binary"),
        ({"target": "made", "label": {"kind": "forward_return", "column": "price"}}, "regression"),
    ],
)
def test_the_task_follows_the_metrics_the_label_and_the_target(keys, task):
    table = panel().assign(count=lambda rows: rows.index % 3)
    assert alone(table, lambda rows: rows["x0"] > 0, **keys).summary["data"]["task"] == task


def test_a_rule_trades_as_an_estimator_with_its_predictions_does():
    keys = {
        "target": "made",
        "label": {"kind": "forward_return", "column": "price"},
        "trading": {"price": "price", "cost_bps": 2},
        "metrics": "net_sharpe",
    }
    rule, estimator = alone(panel(), lambda rows: 0.1 * rows["x0"], **keys), run(panel(), Column(), **keys)
    np.testing.assert_allclose(scores(rule), scores(estimator))
    pd.testing.assert_frame_equal(rule.returns, estimator.returns)


@pytest.mark.parametrize(
    ("function", "target", "message"),
    [
        (lambda rows: rows["x0"][1:].reset_index(drop=True), "y", r"returned \d+ predictions for \d+ rows"),
        (lambda rows: rows.set_index("t")["x0"], "y", "does not have the table's index"),
        (lambda rows: rows.groupby("e")["x0"].rolling(2).mean(), "y", "use `transform`"),
        (lambda rows: None, "y", "not this NoneType"),
        (lambda rows: rows, "y", "Return one prediction a row"),
        (lambda rows: rows["e"], "y", "must be numbers, and one is 'a'"),
        (lambda rows: rows["t"], "y", "must be numbers"),
        (lambda rows: rows["x0"] / 0, "y", "infinite in"),
        (lambda rows: rows["x0"] * np.nan, "y", "no prediction for any labelled row"),
        (lambda rows: rows["gone"], "y", r"failed at test_unfitted_models.py, line \d+: KeyError"),
        (lambda rows: rows["e"], "three", "'a', which is none of the target's classes"),
        (lambda rows: np.full((len(rows), 3), 0.5), "three", "add up to 1.5"),
        (lambda rows: np.full((len(rows), 2), 0.5), "three", "not the target's 3 classes"),
    ],
)
def test_a_wrong_answer_is_refused(function, target, message):
    with pytest.raises(bf.InputError, match=f"models.rule: .*{message}"):
        alone(panel(), function, target=target)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"column": "y"}, "is the target itself"),
        ({"column": "pric"}, "Did you mean 'price'"),
        ({"column": "x0", "grid": {"a": [1]}}, "has no parameters"),
        ({"column": "x0", "function": linear}, "one of `column` and `function`"),
        ({"function": linear, "grid": {"wieght": [1]}}, "unexpected keyword argument 'wieght'"),
    ],
)
def test_a_wrong_model_is_refused(model, message):
    with pytest.raises(bf.InputError, match=message):
        planned(panel(), {"m": model})


def test_a_grid_too_large_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(unfitted, "MAX_PREDICTIONS", 500)
    with pytest.raises(bf.InputError, match="the limit is 500"):
        alone(panel(), (linear, {"weight": [1, 2, 3]}))


def test_stored_scores_follow_the_predictions_and_remade_columns_are_new_trials(tmp_path):
    table, models = panel(), {"old": {"column": "w"}, "rule": lambda rows: rows["price"], "ridge": Ridge()}
    first, again = (run(table, models, store=tmp_path) for _ in range(2))
    revised = run(table.assign(w=table["x0"], price=table["x1"]), models, store=tmp_path)
    assert [one.summary["fits"]["reused"] for one in (first, again, revised)] == [0, 45, 15]
    assert [one.summary["trials"] for one in (first, again, revised)] == [3, 3, 6]
    assert (scores(revised)[:2] > scores(first)[:2]).all()


def test_each_lambda_is_a_trial(tmp_path):
    models = {"a": lambda rows: rows["x0"], "b": lambda rows: rows["x1"]}
    assert [run(panel(), models, store=tmp_path).summary["trials"] for _ in range(2)] == [2, 2]


def test_a_function_stays_in_the_driver_when_workers_score_it():
    lock, table = threading.Lock(), panel()

    def rule(rows):
        with lock:
            return trailing(rows)

    here, there = (
        run(table, {"rule": rule, "ridge": Ridge()}, workers=count, checks="permutation", permutations=20)
        for count in (0, 1)
    )
    np.testing.assert_array_equal(scores(here), scores(there))


def test_the_saved_model_calls_its_function_and_needs_its_history(tmp_path):
    table = panel(entities="a")
    table.to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "rules.py").write_text(
        "def prepare(rows):\n    return rows.assign(before=rows['x0'].shift(2))\n"
        "def mean(rows, window):\n    return rows['before'].rolling(window).mean()\n"
    )
    study = {
        "data": {
            "path": "rows.parquet",
            "prepare": "rules.py:prepare",
            "time": "t",
            "target": "y",
            "horizon": 1,
        },
        "models": {"mean": {"function": "rules.py:mean", "grid": {"window": [5]}}},
        "cluster": {"workers": 0},
    }
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    bf.Study(tmp_path / "study.yaml").run(tmp_path / "out")
    (tmp_path / "rules.py").unlink()
    result, expected = bf.Result.load(tmp_path / "out"), table["x0"].shift(2).rolling(5).mean()
    assert result.summary["model"]["history_steps"] == 6
    model = result.model(trust=True)
    np.testing.assert_allclose(model.predict(table)["prediction"], expected)
    latest = model.predict(table.tail(10)[::-1])
    np.testing.assert_allclose(latest["prediction"], expected.tail(4))
    assert latest.attrs["lacking_history"] == 6
    with pytest.raises(bf.InputError, match="The model needs 6 earlier time steps"):
        model.predict(table.tail(5))


def test_the_saved_model_of_a_column_reads_it(tmp_path):
    table = panel().assign(made=lambda rows: chance(rows).where(rows.index > 3))
    result = run(table, {"old": {"column": "made"}}, target="two", features=[], out=tmp_path)
    scored = result.predict(table[["t", "e", "made"]])
    np.testing.assert_allclose(scored["prediction"], table["made"])
    assert scored["predicted_class"].isna().sum() == 4


@pytest.mark.parametrize("best", [linear, Ridge()], ids=["function", "estimator"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_baseline_is_scored_and_never_chosen(best, nested, tmp_path):
    models = {"best": best, "weak": (linear, {"weight": [0.1, 0.2]})}
    checks = [name for name in ALL_CHECKS if nested or name != "nested"]
    keys = {"baselines": "best", "checks": checks, "permutations": 20, "out": tmp_path}
    result, without = (
        run(panel(), models, **keys),
        run(panel(), {"weak": models["weak"]}, **keys | {"baselines": "auto", "out": None}),
    )
    assert (scores(result)[0] > scores(result)[1:]).all()
    assert (result.summary["selected"], 0 in result.summary["ties"]) == (2, False)
    assert result.candidates.sort_values("candidate")["rank"].tolist() == [pd.NA, 2, 1]
    for key in ("headline", "walk_forward"):
        assert result.summary[key]["value"] == without.summary[key]["value"]
    assert check(tmp_path) == []
    assert result.summary["permutation"] == without.summary["permutation"]


def test_a_baseline_is_no_choice():
    models = {"rule": {"function": linear, "grid": {"weight": [1, 2]}}, "ridge": {"estimator": Ridge()}}
    assert run(panel(), models, baselines="rule").headline["method"] == "single"
    plan = planned(panel().drop(columns=["two", "three"]), models, baselines="rule").plan
    assert (plan.baseline_candidates, plan.learns) == ({"rule": [0, 1]}, (False, False, True))
