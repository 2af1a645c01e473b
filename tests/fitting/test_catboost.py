"""CatBoost as people write it."""

import os

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from scipy.stats import uniform
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import backfold as bf
from backfold.errors import InputError
from backfold.fitting.inner_cv.folds import purged_tail
from backfold.fitting.sample import Sample
from differential import answered, data, fast_paths, planned, swept
from tables import run, scores

SMALL = {"iterations": 5, "depth": 2, "learning_rate": 0.5}


def shops():
    frame = data(classes=2, rows=300)
    shop = pd.Series([f"s{int(2 * value)}" for value in frame["x0"]]).mask(frame["t"] % 17 == 0)
    return frame.assign(x0=shop, x1=(frame["x1"] > 0).astype(int) + (frame["x1"] > 1), y=frame["y"] > 3)


def test_a_whole_run_is_quiet_leaves_no_files_and_is_stored(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model = CatBoostClassifier(cat_features=["x0", 1], class_weights={False: 2, True: 1}, **SMALL)
    frame, keys = shops(), {"entity": None, "features": ["x0", "x1", "x2"], "metrics": ["roc_auc"]}
    keys |= {"grid": {"depth": [1, 3]}, "out": tmp_path / "runs", "store": tmp_path / "store"}
    first, again = (run(frame, model, bf.Holdout(), **keys) for _ in range(2))
    assert capfd.readouterr().out == ""
    assert sorted(os.listdir()) == ["runs", "store"]
    assert scores(first).min() > 0.6
    assert again.summary["fits"]["reused"] == 2
    assert first.predict(frame[:9].assign(x0="a new one"))["prediction"].between(0, 1).all()
    assert model.get_params()["cat_features"] == ["x0", 1]


def test_listed_categories_join_the_text_features():
    plan = planned(shops(), [CatBoostClassifier(cat_features=[1], **SMALL)])
    assert plan.context.fit(0, np.arange(200))[-1].get_cat_feature_indices() == [0, 1]


def test_one_thread_and_the_study_s_seed_unless_it_has_its_own():
    models = [
        CatBoostRegressor(thread_count=4, **SMALL),
        CatBoostRegressor(random_state=7, verbose=0, **SMALL),
    ]
    plan = planned(data(), models)
    first, second = (plan.context.fit(number, np.arange(200)) for number in range(2))
    assert first.get_params()["random_seed"] == plan.study.seed
    assert second.random_seed_ == 7
    assert first.get_params()["thread_count"] == second.get_params()["thread_count"] == 1


def test_drawn_values_and_a_misspelt_name():
    keys = {"entity": None, "features": ["x0"]}
    random = {"params": {"learning_rate": uniform(0.1, 0.5)}, "samples": 2}
    assert (
        len(np.unique(scores(run(data(), CatBoostRegressor(**SMALL), bf.Holdout(), random=random, **keys))))
        == 2
    )
    with pytest.raises(InputError, match=r"no parameter 'dept'.*depth"):
        run(data(), CatBoostRegressor(**SMALL), bf.Holdout(), grid={"dept": [1]}, **keys)


def test_a_frozen_model_is_left_as_it_is():
    frame = data()
    model = CatBoostRegressor(silent=True, allow_writing_files=False, **SMALL)
    model.fit(frame.filter(like="x"), frame["y"])
    assert not isinstance(swept(planned(frame, [FrozenEstimator(model)]))[0], str)


@pytest.mark.parametrize(("asked", "share"), [({}, 0.1), ({"eval_fraction": 0.3}, 0.3)])
def test_early_stopping_is_on_the_purged_tail(asked, share):
    model = CatBoostRegressor(early_stopping_rounds=2, **SMALL | {"iterations": 200})
    plan, index = planned(data(), [clone(model).set_params(**asked)], weight="w"), np.arange(240)
    fitted = plan.context.fit(0, index)
    sample = Sample.of(plan.table, index, plan.context.scheme, named=True)
    head, tail = (
        Pool(one.features, one.target, weight=one.weight)
        for one in map(sample.take, purged_tail(sample, share))
    )
    model.set_params(random_seed=plan.study.seed, silent=True, allow_writing_files=False).fit(
        head, eval_set=tail
    )
    assert fitted.tree_count_ < 50
    assert fitted.get_params().items() >= asked.items()
    np.testing.assert_array_equal(fitted.predict(sample.features), model.predict(sample.features))


def test_too_few_rows_to_stop_early():
    plan = planned(data(), [CatBoostRegressor(use_best_model=True, eval_fraction=0.2, **SMALL)])
    with pytest.warns(UserWarning, match="without early stopping"):
        assert plan.context.fit(0, np.arange(4)).tree_count_ == 5


def test_sizes_are_shared_on_each_side_of_200_rounds():
    models = [CatBoostClassifier(**SMALL | {"iterations": size}) for size in (3, 199, 200, 203)]
    plan = planned(shops()[:100], models)
    assert [family.members for family in plan.context.families] == [(0, 1), (2, 3)]
    assert answered(plan) == 4
    np.testing.assert_array_equal(swept(plan), swept(planned(shops()[:100], models, sharing=False)))


@pytest.mark.parametrize(
    "params", [{"learning_rate": None}, {"monotone_constraints": [0, 0, 1]}, {"od_wait": 3}]
)
def test_sizes_that_are_not_shared(params):
    models = [CatBoostClassifier(**SMALL | params | {"iterations": size}) for size in (3, 5)]
    for fast_path, reason in fast_paths(planned(shops(), models)):
        assert fast_path == "plain"
        assert ("early stopping" if "od_wait" in params else next(iter(params))) in reason


def test_the_python_helpers_set_it_up_too(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = bf.make_regression(120).assign(shop=["a", "b", "c"] * 40)
    X, model = frame[["x0", "shop"]], CatBoostRegressor(iterations=3, depth=2, cat_features=["shop"])
    first, second = (
        bf.out_of_fold_predict(model, X, frame["y"], bf.Expanding(2, horizon=1, seed=seed)) for seed in (0, 1)
    )
    assert not first["prediction"].equals(second["prediction"])
    assert len(bf.TemporalEnsemble(model, windows=2).fit(X, frame["y"]).predict(X)) == len(X)
    assert not list(tmp_path.iterdir())
    assert not capfd.readouterr().out
    assert model.get_params()["cat_features"] == ["shop"]
