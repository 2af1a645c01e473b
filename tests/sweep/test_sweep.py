"""The engine against plain scikit-learn loops."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import backfold as bf
import brute
from tables import panel, run, scores

FEATURES = ["x0", "x1"]
VALUES = "r2 neg_mean_squared_error neg_root_mean_squared_error neg_mean_absolute_error explained_variance"
CLASSES = "accuracy neg_log_loss neg_brier_score balanced_accuracy f1_macro matthews_corrcoef f1_weighted"


def brute_splits(table, groups=4, tested=2, horizon=2, embargo=1, target="y"):
    times = table["t"].tolist()
    ends, rows = (
        brute.label_ends(times, table["e"].tolist(), horizon),
        set(np.flatnonzero(table[target].notna())),
    )
    found = brute.combinatorial(times, ends, rows, rows, groups, tested, 0, embargo)
    return [(sorted(train), sorted(test)) for train, test in found]


def loop_score(model, table, train, test, target="y", metric="r2", weight=None):
    train, test = table.iloc[train], table.iloc[test]
    weights = [{"sample_weight": rows[weight]} if weight else {} for rows in (train, test)]
    fitted = clone(model).fit(train[FEATURES], train[target], **weights[0])
    return get_scorer(metric)(fitted, test[FEATURES], test[target], **weights[1])


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_both_paths_equal_a_plain_loop(workers):
    table = panel()
    table.loc[::11, "y"] = np.nan
    ridge, tree = make_pipeline(StandardScaler(), Ridge()), DecisionTreeRegressor(max_depth=2, random_state=0)
    models = {"ridge": (ridge, {"ridge__alpha": [0.1, 300]}), "tree": tree}
    result = run(table, models, bf.CPCV(4, 2, embargo=1), workers=workers)
    loop = [clone(ridge).set_params(ridge__alpha=alpha) for alpha in (0.1, 300)] + [tree]
    expected = np.array(
        [[loop_score(model, table, *split) for split in brute_splits(table)] for model in loop]
    )
    assert scores(result) == pytest.approx(expected, abs=1e-6)
    assert result.selected == expected.mean(axis=1).argmax()
    assert len({way["way"] for way in result.summary["ways"]}) == 2
    assert result.summary["data"]["unlabelled"] == table["y"].isna().sum()


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("model", "target", "metrics"),
    [
        (Ridge(), "y", VALUES),
        (LogisticRegression(), "two", f"roc_auc {CLASSES} precision recall f1 average_precision"),
        (DecisionTreeClassifier(max_depth=2, random_state=0), "two", "roc_auc neg_log_loss"),
        (LinearSVC(random_state=0), "two", "roc_auc accuracy"),
        (LogisticRegression(), "three", f"roc_auc_ovr {CLASSES}"),
    ],
)
def test_metrics_equal_scikit_learn(model, target, metrics, weight):
    table = panel()
    cv = bf.CPCV(3, 1, embargo=1)
    result = run(table, model, cv, target=target, metrics=metrics.split(), weight=weight, sharing=False)
    for metric in metrics.split():
        expected = [
            loop_score(model, table, *split, target, metric, weight) for split in brute_splits(table, 3, 1)
        ]
        assert scores(result, metric)[0] == pytest.approx(expected, abs=1e-9), metric


def test_rank_correlation_is_the_mean_over_dates():
    table = panel(60, "abcdef")
    result = run(table, DecisionTreeRegressor(max_depth=3), bf.PurgedKFold(3), metrics=["rank_ic"])
    by_date = result.predictions.groupby(["split", "time"])[["target", "prediction"]].corr("spearman")
    expected = by_date.xs("target", level=2)["prediction"].groupby("split").mean()
    assert scores(result)[0] == pytest.approx(expected.to_numpy())


def test_input_order_never_matters():
    table = panel().drop(columns="e")
    forest = RandomForestRegressor(5)
    orders = [table, table[::-1], table.sample(frac=1, random_state=1)]
    first, *others = (run(rows, forest, entity=None) for rows in orders)
    for rows, result in zip(orders[1:], others, strict=True):
        assert (scores(result) == scores(first)).all()
        assert (rows["y"].to_numpy()[result.predictions["row"]] == result.predictions["target"]).all()
    assert (scores(run(table, forest, entity=None, seed=1)) != scores(first)).all()


def test_a_fixed_seed_gives_equal_predictions_on_one_and_four_workers():
    one, four = (
        run(panel(), RandomForestRegressor(5), grid={"max_depth": [2, 4]}, workers=n) for n in (1, 4)
    )
    pd.testing.assert_frame_equal(one.predictions, four.predictions, check_exact=True)
    assert one.headline == four.headline


def test_predictions_keep_the_times_type_and_hold_each_row_once_a_path():
    table = panel()
    table["t"] = table["t"].dt.tz_localize("Europe/Paris").dt.as_unit("ms")
    predictions = run(table, LogisticRegression(), target="two").predictions
    assert predictions["time"].dtype == table["t"].dtype
    assert predictions.equals(predictions.sort_values(["path", "time"], kind="stable"))
    assert predictions.groupby("path")["row"].apply(sorted).tolist() == [list(range(len(table)))] * 5
    assert predictions["prediction"].corr(predictions["target"]) > 0.4


class Picky(RegressorMixin, BaseEstimator):
    def __init__(self, fewest=0):
        self.fewest = fewest

    def fit(self, X, y):
        if len(X) < self.fewest:
            raise RuntimeError("too few rows")
        self.slope_ = 1 if self.fewest else 0
        return self

    def predict(self, X):
        return X["x0"] * self.slope_


def test_a_candidate_with_a_failed_fit_goes_on_but_cannot_win():
    result = run(panel(), Picky(), bf.Expanding(3), grid={"fewest": [80, 0]})
    assert np.isnan(scores(result)).tolist() == [[True, False, False], [False] * 3]
    assert (result.selected, result.summary["fits"]["failed"]) == (1, 1)
    assert result.failures["cause"].tolist() == ["RuntimeError: too few rows"]
    with pytest.raises(bf.BackfoldError, match=r"Every candidate.*too few rows"):
        run(panel(), Picky(80), bf.Expanding(3))


def test_folds_with_one_class_score_null_and_break_nothing():
    table = panel()
    table.loc[table["t"] < "2020-03-31", "two"] = 0
    result = run(table, LogisticRegression(), bf.Expanding(5), target="two", metrics=["roc_auc", "precision"])
    assert np.isnan(scores(result)[0]).tolist() == [True, True, False, False, False]
    assert np.isnan(scores(result, "precision")[0, 0])
    assert result.summary["fits"]["failed"] == 0


def test_probabilities_are_aligned_to_the_tables_classes():
    table = panel()
    table.loc[(table["t"] < "2020-05-20") & (table["three"] == "flat"), "three"] = "up"
    predictions = run(table, LogisticRegression(), bf.Holdout("70%"), target="three").predictions
    assert (predictions["probability_flat"] == 0).all()
    assert (predictions["probability_up"] + predictions["probability_down"]).to_numpy() == pytest.approx(1)


def test_steps_see_column_names_and_text_is_encoded():
    table = panel().assign(kind=lambda rows: np.where(rows["y"] > 0.5, "high", "low"))
    by_name = make_pipeline(make_column_transformer(("passthrough", ["x1"])), Ridge())
    assert scores(run(table, by_name)) == pytest.approx(scores(run(table, Ridge(), features=["x1"])))
    assert run(table, Ridge(), features=["kind"]).headline["value"] > 0.4


def test_nested_results_equal_a_double_loop():
    table, depths = panel(seed=3), [1, 2, 3, 5]
    tree = DecisionTreeRegressor(random_state=0)
    result = run(table, tree, bf.CPCV(5, 2, embargo=1), grid={"max_depth": depths}, checks=["nested"])
    times = table["t"].tolist()
    ends = brute.label_ends(times, table["e"].tolist(), 2)
    groups = [set(test) for _, test in brute_splits(table, 5, 1)]
    models, expected = [clone(tree).set_params(max_depth=depth) for depth in depths], []
    for train, test in brute_splits(table, 5, 2):
        tests = [group & set(train) for group in groups if group & set(train)]
        inner = [
            (sorted(brute.training_rows(times, ends, train, [rows], 0, 1)), sorted(rows)) for rows in tests
        ]
        means = [np.mean([loop_score(model, table, *split) for split in inner]) for model in models]
        expected.append(
            [np.argmax(means), max(means), loop_score(models[np.argmax(means)], table, train, test)]
        )
    assert result.nested[["candidate", "inner_score", "score"]].to_numpy() == pytest.approx(
        np.array(expected)
    )
    assert result.headline["method"] == "nested"
    assert result.summary["nested"]["winners"] == len({row[0] for row in expected}) > 1


def test_random_search_is_seeded_and_stays_in_range():
    search = {"samples": 6, "params": {"alpha": {"distribution": "loguniform", "low": 0.1, "high": 10}}}
    drawn = [
        run(panel(), Ridge(), random=search, seed=seed).candidates["params"].tolist() for seed in (0, 0, 1)
    ]
    assert drawn[0] == drawn[1] != drawn[2]
    assert len(set(drawn[0])) == 6
    assert all(0.1 <= json.loads(point)["alpha"] <= 10 for point in drawn[0])


def test_nothing_depends_on_the_sealed_period_until_it_is_opened():
    table, cv = panel(), bf.CPCV(4, 2, sealed=20, embargo=1)
    sealed = table["t"] >= table["t"].unique()[-20]
    other = table.assign(**{name: table[name].mask(sealed, table[name] + 5) for name in ("x0", "y", "price")})
    keys = {"checks": ["shuffled", "walk_forward", "nested", "importance"], "trading": {"price": "price"}}
    first, second = (run(rows, Ridge(), cv, grid={"alpha": [1, 100]}, **keys) for rows in (table, other))
    assert first.summary | {"seconds": None} == second.summary | {"seconds": None}
    for name, found in first.tables.items():
        pd.testing.assert_frame_equal(found, second.tables[name])
    opened = run(table, Ridge(), cv, open_sealed=True)
    assert sorted(opened.sealed["row"]) == np.flatnonzero(sealed).tolist()
    assert opened.summary["sealed"]["value"] > 0.2


def test_compare_shows_what_shuffling_adds():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(700, 3)).cumsum(axis=0), columns=["a", "b", "level"]).assign(
        t=range(700)
    )
    table["y"] = table.pop("level").diff(20).shift(-20)
    study = {
        "data": {"time": "t", "target": "y", "horizon": 20},
        "models": {"tree": {"estimator": DecisionTreeRegressor()}},
    }
    found = bf.Study(study | {"store": None}, table).compare(workers=0).set_index("scheme")
    assert len(found) == 9
    assert found["value"].drop("shuffled k-fold").max() < 0 < found.loc["shuffled k-fold", "low"]
