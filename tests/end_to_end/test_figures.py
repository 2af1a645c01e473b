"""The figures that a run shows, against scikit-learn on its own predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import backfold as bf
from backfold.report.brief import places_of
from backfold.report.story import Story
from backfold.store.summary import Summary
from checker import check
from tables import Column, panel, run, scores


def by_path(rows, metric, column="prediction"):
    return np.mean([metric(path["target"], path[column]) for _, path in rows.groupby("path")])


@pytest.mark.parametrize("sharing", [True, False])
@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
def test_a_split_that_trains_on_one_class_is_ranked_with_the_others(metric, sharing):
    table = panel(500, "a")
    table["two"] = (table["x0"] + table["x1"].shift(fill_value=0) > 1.5) * (table.index >= 200) * 1
    keys = {"target": "two", "horizon": 0, "metrics": [metric], "sharing": sharing}
    result = run(table, LogisticRegression(), bf.Expanding(4), **keys)
    right = by_path(result.predictions, getattr(metrics, f"{metric}_score"))
    assert result.headline["value"] == pytest.approx(right, abs=1e-12)
    assert (result.headline["unscored_periods"], result.headline["periods"]) == (1, 4)
    assert any(note.startswith("1 of 4 periods had no score") for note in Story(result.facts).notes)


@pytest.mark.parametrize("cv", [bf.Expanding(4), bf.PurgedKFold(4)], ids=repr)
def test_windows_that_follow_unscored_ones_stay_in_the_headline(cv):
    table = panel(500, "a")
    table["two"] = (table["x0"] > 0) * (table.index >= 300) * 1
    result = run(table, LogisticRegression(), cv, grid={"C": [1, 2]}, target="two", horizon=0)
    rows = result.headline_predictions
    assert rows["row"].tolist() == list(range(200 if cv.name == "expanding" else 0, 500))
    assert result.headline["value"] == pytest.approx(by_path(rows, metrics.roc_auc_score))


def test_winners_of_different_kinds_are_ranked_on_one_scale():
    models = {
        "logistic": LogisticRegression(),
        "tree": DecisionTreeClassifier(max_depth=2),
        "ridge": RidgeClassifier(),
    }
    result = run(panel(200, signal=0.2, seed=1), models, target="two", checks=["nested"])
    rows = result.headline_predictions
    assert rows["candidate"].nunique() == 3
    assert rows["decision_score"].between(0, 1).all()
    with_probabilities = rows[rows["candidate"] < 2]
    assert with_probabilities["decision_score"].equals(with_probabilities["prediction"])
    assert result.headline["value"] == pytest.approx(by_path(rows, metrics.roc_auc_score, "decision_score"))


def test_large_decision_functions_keep_their_order():
    table, model = panel(200, "a"), SGDClassifier(random_state=0)
    table[["x0", "x1"]] *= 100
    cv = bf.PurgedKFold(3, horizon=2)
    right = cross_val_score(model, table[["x0", "x1"]], table["two"], cv=cv, scoring="roc_auc")
    np.testing.assert_allclose(scores(run(table, model, cv, target="two"))[0], right, atol=1e-12)


def test_an_outlier_leaves_the_baselines_figure_right():
    table = panel(600, "a")
    table.loc[300, "y"] = 100
    result = run(table, Ridge(), bf.PurgedKFold(5), horizon=0)
    rows = result.predictions
    means = {split: table["y"].drop(part["row"]).mean() for split, part in rows.groupby("split")}
    right = metrics.r2_score(rows["target"], rows["split"].map(means))
    assert abs(right) < 0.02
    assert result.headline["training_baseline"] == pytest.approx(right)
    assert result.headline["lead"] == pytest.approx(result.headline["value"] - right)
    assert (
        f"against {right:z.{places_of(result.facts)}f} for always predicting" in result.summary["reasons"][0]
    )


@pytest.mark.parametrize(
    "metric",
    [
        "neg_mean_absolute_error",
        "neg_mean_absolute_percentage_error",
        "neg_max_error",
        "neg_median_absolute_error",
        "neg_mean_squared_log_error",
    ],
)
def test_no_constant_beats_the_best_constant(metric):
    table = panel(101, "a").assign(y=lambda rows: np.exp(rows["y"]))
    result = run(table, Ridge(1e6), bf.PurgedKFold(3), metrics=[metric])
    error = getattr(metrics, metric.removeprefix("neg_"))
    rivals = [-error(table["y"], np.full(101, level)) for level in np.geomspace(0.01, 50, 300)]
    assert result.headline["baseline"] >= max(rivals) - 1e-12


def test_scores_that_stand_side_by_side_cover_the_same_rows():
    table = pd.concat([panel(100, "a"), panel(600, "a", signal=0.3), panel(400, "a", signal=3)])
    table = table.assign(t=np.r_[:100, 100 + np.arange(600) / 6, 200:600]).reset_index(drop=True)
    cv = bf.SlidingLandmark([0, 100, 200, 300, 400, 500], 600)
    result = run(table, Ridge(), cv, grid={"alpha": [1, 2]}, horizon=0, checks=["shuffled"])
    rows, winners = set(result.headline_predictions["row"]), result.predictions
    assert len(rows) < len(winners) / 2
    assert set(result.shuffled_predictions["row"]) == rows
    right = by_path(winners[winners["row"].isin(rows)], metrics.r2_score)
    assert result.summary["winner"]["value"] == pytest.approx(right)
    assert abs(right - by_path(winners, metrics.r2_score)) > 0.05


def test_walk_forward_names_the_headline_on_its_own_rows():
    result = run(panel(300), Ridge(), checks=["walk_forward"])
    rows = result.headline_predictions
    right = by_path(rows[rows["row"].isin(result.walk_forward_predictions["row"])], metrics.r2_score)
    assert result.summary["walk_forward"]["headline_on_same_rows"] == pytest.approx(right)
    assert f"where the honest score is {right:.2f}"[:-1] in Story(result.facts).scores[1].meaning


def test_long_trades_on_a_random_walk_earn_nothing():
    headlines = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        slow = pd.DataFrame(random.normal(size=(1000, 12))).ewm(halflife=30).mean().add_prefix("x")
        table = slow.assign(t=pd.bdate_range("2020-01-01", periods=1000))
        table["price"] = 100 * np.cumprod(1 + random.normal(0, 0.01, 1000))
        table["y"] = table["price"].pct_change().shift(-1)
        keys = {"trading": {"price": "price", "hold": 60}, "metrics": ["net_sharpe"], "features": list(slow)}
        result = run(
            table, Column(), bf.Expanding(20), grid={"number": range(12)}, entity=None, horizon=1, **keys
        )
        headlines.append(result.headline["value"])
    assert abs(np.mean(headlines)) < 2.5 * np.std(headlines) / 20**0.5 < 0.4


def traded(names, **trading):
    """A feature that tells the next move, and classes that name it."""
    table = panel(300, "a")
    move = table["price"].pct_change().shift(-1)
    side = np.digitize(move, [0] if len(names) == 2 else [-0.004, 0.004])
    table = table.assign(x0=100 * move + table["x1"], side=np.array(names)[side]).dropna()
    keys = {"target": "side", "features": ["x0"], "horizon": 1, "metrics": ["net_sharpe"]}
    return run(table, LogisticRegression(), trading={"price": "price", "lag": 0, **trading}, **keys)


@pytest.mark.parametrize(
    ("names", "trading"),
    [
        (["sell", "buy"], {}),
        (["Short", "Long"], {}),
        (["down", "up"], {}),
        (["red", "green"], {"long_class": "green"}),
        ([1, 0], {"long_class": 0}),
        (["sell", "hold", "buy"], {}),
        (["short", "flat", "long"], {"long_class": "long"}),
        (["b", "c", "a"], {"long_class": "a", "short_class": "b"}),
    ],
)
def test_classes_are_traded_as_they_are_named(names, trading):
    right = traded(list(range(len(names)))).headline["value"]
    assert right > 5
    assert traded(names, **trading).headline["value"] == pytest.approx(right, rel=0.01)


@pytest.mark.parametrize(
    ("names", "trading", "message"),
    [
        (["red", "green"], {}, "trading.long_class"),
        (["sell", "buy", "strong buy"], {}, "trading.short_class"),
        (["b", "c", "a"], {"long_class": "a"}, "trading.short_class"),
        (["sell", "buy"], {"long_class": "bye"}, "Did you mean 'buy'"),
        (["sell", "buy"], {"long_class": "buy", "short_class": "buy"}, "the same class"),
    ],
)
def test_classes_with_no_clear_direction_are_refused(names, trading, message):
    with pytest.raises(bf.InputError, match=message):
        traded(names, **trading)


def test_a_block_without_probabilities_leaves_the_others_theirs_in_the_correlation():
    models = {"bayes": GaussianNB(), "ridge": RidgeClassifier()}
    result = run(panel(200, signal=0.4), models, bf.PurgedKFold(), target="two", metrics=["accuracy"])
    rows = result.headline_predictions
    assert rows["candidate"].nunique() == 2
    assert (
        f"with the outcomes is {rows['prediction'].corr(rows['target']):.2g}," in result.summary["reasons"][1]
    )


@pytest.mark.parametrize("model", [GaussianNB(), LogisticRegression()])
def test_single_precision_probabilities_are_scored_as_they_are_saved(model):
    table = panel(signal=3).astype({"x0": "float32", "x1": "float32"})
    result = run(table, model, target="two", metrics=["neg_log_loss"], sharing=False)
    assert result.headline["value"] == pytest.approx(
        -by_path(result.predictions, metrics.log_loss), abs=1e-13
    )


def test_the_sealed_sharpe_ratio_is_annualised_as_the_others_are():
    table = panel(100, "a").assign(t=pd.date_range("2020-01-01 12:00", periods=100, freq="h"))
    keys = {"trading": {"price": "price"}, "metrics": ["net_sharpe"], "open_sealed": True}
    result = run(table, Ridge(), bf.Holdout(sealed=40), **keys)
    net, per_year = result.sealed_returns["net"], result.summary["trading"]["periods_per_year"]
    assert result.summary["sealed"]["value"] == pytest.approx(net.mean() / net.std() * per_year**0.5)


def test_rounding_decides_no_tie_in_the_probability_of_overfitting():
    random = np.random.default_rng(0)
    right = random.integers(2, size=(40, 3)).astype(float)
    blurred = right + random.normal(0, 1e-15, right.shape)
    assert bf.overfitting_probability(blurred, by="mean") == bf.overfitting_probability(right, by="mean")


def test_a_small_baseline_beside_a_wide_interval_is_not_shown_as_0():
    summary = run(panel(), Ridge(), metrics=["neg_mean_absolute_error"]).summary
    summary["headline"] |= {"value": -500, "low": -900, "high": -100, "baseline": -0.4777}
    summary["headline"] |= {"gain_low": -899.5, "gain_high": -99.5}
    assert Story(Summary.model_validate(summary)).baseline_text.endswith("scores 0.478.")


def test_candidates_that_differ_by_rounding_alone_are_tied_and_the_first_is_selected():
    # Positions in proportion to a constant forecast have one Sharpe ratio, whatever the constant.
    grid = {"constant": np.linspace(0.01, 0.5, 9).tolist()}
    keys = {"trading": {"price": "price", "position": "proportional"}, "metrics": ["net_sharpe"]}
    result = run(panel(), DummyRegressor(strategy="constant"), bf.Expanding(4), grid=grid, **keys)
    assert result.summary["selected"] == 0
    assert result.candidates["rank"].tolist() == list(range(1, 10))
    assert result.candidates["tied"].all()
    assert set(result.headline_predictions["candidate"]) == {0}


@pytest.mark.parametrize("row", [0, 57])
def test_an_outlier_costs_the_interval_of_r2_no_digits(row, tmp_path):
    table = panel(120, "a")
    table.loc[row, "y"] = 1e7
    run(table, Ridge(), bf.PurgedKFold(3), out=tmp_path)
    assert check(tmp_path) == []


def test_a_headline_with_the_winners_constant_forecast_has_the_winners_interval():
    table = panel(200, "a")
    # With one class in the first three quarters of a fold, no score chooses for the last.
    table.loc[table.index < 75, "two"] = 0
    models = DummyClassifier(strategy="constant", constant=1)
    keys = {"target": "two", "metrics": ["average_precision"], "grid": {"random_state": [0, 1]}}
    summary = run(table, models, bf.PurgedKFold(2), **keys).summary
    assert summary["headline"]["high"] == pytest.approx(summary["winner"]["high"])


def test_reruns_that_differ_by_rounding_alone_are_not_beaten():
    # A trade of one step has the same Sharpe ratio whatever its size, so the features make no difference.
    keys = {"trading": {"price": "price", "position": "proportional", "hold": 1}, "metrics": ["net_sharpe"]}
    keys |= {"checks": ["permutation"], "permutations": 20}
    for seed in range(3):
        table = panel(60, "a", seed=seed).assign(y=lambda rows: rows["y"] + 20)
        result = run(table, Ridge(alpha=10), bf.Expanding(splits=6, test=1), **keys)
        assert result.summary["permutation"]["p_value"] == 1


def test_an_undefined_headline_has_no_baseline_of_0():
    table = panel(100, "a")
    table.loc[70:, "two"] = 0
    summary = run(table, LogisticRegression(), bf.Holdout(), target="two").summary
    assert [summary["headline"][key] for key in ("value", "baseline", "detectable")] == [None] * 3
    assert Story(Summary.model_validate(summary)).baseline_text == ""
