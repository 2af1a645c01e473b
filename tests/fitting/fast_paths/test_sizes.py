import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from differential import answered, assert_agrees, data, fast_paths, planned, swept

QUIET = {"verbose": -1, "n_jobs": 1}
NO_BINS = QUIET | {"cegb_tradeoff": 0.5}
SAME_MODEL = [
    ensemble.HistGradientBoostingRegressor(max_features=0.5),
    ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.3),
    ensemble.HistGradientBoostingClassifier(class_weight="balanced"),
    ensemble.GradientBoostingRegressor(subsample=0.6, max_features=2, loss="huber"),
    ensemble.GradientBoostingClassifier(subsample=0.6),
    ensemble.RandomForestRegressor(max_samples=0.5, max_features=2),
    ensemble.RandomForestClassifier(class_weight="balanced_subsample"),
    ensemble.ExtraTreesRegressor(),
    ensemble.ExtraTreesClassifier(bootstrap=True, oob_score=True),
    LGBMRegressor(subsample=0.6, subsample_freq=1, colsample_bytree=0.6, **QUIET),
    LGBMRegressor(min_split_gain=15, learning_rate=0.5, **QUIET),
    LGBMClassifier(**QUIET),
    XGBRegressor(subsample=0.6, colsample_bytree=0.6, num_parallel_tree=2),
    XGBClassifier(),
    LGBMClassifier(**NO_BINS),
    XGBRegressor(tree_method="exact"),
]


def in_sizes(model, sizes=(3, 7, 1)):
    name = "max_iter" if "Hist" in type(model).__name__ else "n_estimators"
    return [clone(model).set_params(**{name: size}) for size in sizes]


def assert_same_as_unshared(frame, models, split=5, **roles):
    plan = planned(frame, models, **roles)
    assert answered(plan, split) == len(models)
    made = np.array(swept(plan, split))
    np.testing.assert_array_equal(made, swept(planned(frame, models, sharing=False, **roles), split))
    return made


@pytest.mark.parametrize("model", SAME_MODEL, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(
    ("flaw", "classes", "roles"), [("float32", 2, {}), ("collinear", 3, {"weight": "w"})]
)
def test_smaller_sizes_equal_their_own_fits(model, flaw, classes, roles):
    frame = data(flaw, classes * is_classifier(model))
    made = assert_same_as_unshared(frame, in_sizes(model), **roles)
    assert (made[1] != made[2]).any()


@pytest.mark.parametrize("classes", [2, 3])
def test_lone_classifiers_take_their_classes_from_the_probabilities(classes):
    # A booster that learns nothing has nothing but ties.
    tied = ensemble.GradientBoostingClassifier(n_estimators=2, init="zero", learning_rate=0)
    others = [ensemble.HistGradientBoostingClassifier(max_iter=3), ensemble.RandomForestClassifier(2)]
    assert_agrees(planned(data(classes=classes), [tied, *others]), 0)


def test_exponential_loss_after_a_step_equals_scikit_learn():
    models = in_sizes(ensemble.GradientBoostingClassifier(loss="exponential"))
    plan = planned(data(classes=2), [make_pipeline(StandardScaler(), model) for model in models])
    assert answered(plan) == 3
    assert_agrees(plan, 0)


@pytest.mark.parametrize(
    ("rows", "model"),
    [
        (18_000, ensemble.HistGradientBoostingRegressor(learning_rate=0.7, max_depth=3)),
        (400, ensemble.HistGradientBoostingClassifier(learning_rate=0.5, early_stopping=True)),
        (400, ensemble.GradientBoostingRegressor(learning_rate=0.7, n_iter_no_change=3)),
    ],
)
def test_early_stopping_gives_the_lesser_of_the_size_and_the_stopping_round(rows, model):
    frame = data(classes=2 * is_classifier(model), rows=rows)
    few, many, more = assert_same_as_unshared(frame, in_sizes(model, (2, 150, 200)))
    assert (few != many).any()
    np.testing.assert_array_equal(many, more)


class Trimmed(ensemble.RandomForestRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (Trimmed(), "subclass"),
        (LGBMRegressor(boosting_type="dart", **NO_BINS), "dart"),
        (LGBMRegressor(num_iterations=5, **NO_BINS), "`num_iterations`"),
        (LGBMRegressor(early_stopping_rounds=2, **NO_BINS), "early stopping"),
        (XGBRegressor(booster="dart", tree_method="exact"), "dart"),
        (XGBRegressor(booster="gblinear"), "gblinear"),
        (XGBRegressor(early_stopping_rounds=2, tree_method="exact"), "early stopping"),
        (ensemble.RandomForestRegressor(max_depth=-3), "invalid"),
    ],
)
def test_where_a_smaller_model_is_not_the_start_of_a_larger_one(model, why):
    for fast_path, reason in fast_paths(planned(data(), in_sizes(model))):
        assert fast_path == "plain"
        assert why in reason


def test_only_equal_settings_meet_and_a_new_size_keeps_the_stored_fits():
    deep, shallow = (in_sizes(ensemble.RandomForestRegressor(max_depth=depth)) for depth in (4, 2))
    few, many = planned(data(), [deep[0], shallow[0]]), planned(data(), deep + shallow)
    assert [fast_path for fast_path, _ in fast_paths(few)] == ["plain", "plain"]
    assert [family.members for family in many.context.families] == [(0, 1, 2), (3, 4, 5)]
    assert few.candidate_keys == many.candidate_keys[::3]
