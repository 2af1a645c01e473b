import warnings

import lightgbm
import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer
from xgboost import XGBClassifier, XGBRegressor
from xgboost.callback import LearningRateScheduler

from backfold.fitting.batch import quiet_single_thread
from backfold.fitting.fast_paths import catboost_bins, lightgbm_bins
from backfold.fitting.fast_paths.bins import BinsPath
from backfold.fitting.fast_paths.clone_and_fit import fit_and_predict
from backfold.fitting.fold_data import FoldData
from differential import assert_agrees, data, fast_paths, planned, swept

SMALL = {"n_estimators": 6, "learning_rate": 0.4}
LIBRARIES = {
    "lightgbm": (LGBMRegressor(verbose=-1, **SMALL), LGBMClassifier(verbose=-1, **SMALL)),
    "xgboost": (XGBRegressor(max_depth=3, **SMALL), XGBClassifier(max_depth=3, **SMALL)),
    "catboost": (CatBoostRegressor(max_depth=3, **SMALL), CatBoostClassifier(max_depth=3, **SMALL)),
}
# The settings of each inner list share their bins.
SETTINGS = {
    "lightgbm": [
        [
            *(
                {},
                {"num_leaves": 3},
                {"n_estimators": 2},
                {"num_iterations": 3},
                {"eta": 0.1, "lambda_l2": 9},
            ),
            *({"subsample": 0.4, "subsample_freq": 1}, {"feature_fraction": 0.5, "extra_trees": True}),
            *({"boosting_type": "dart"}, {"data_sample_strategy": "goss"}, {"min_child_samples": 5}),
            *({"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}, {"min_data": 9}),
        ],
        [{"max_bin": 7}, {"max_bin": 7, "max_depth": 2}],
        [{"subsample_for_bin": 60}],
        [{"subsample_for_bin": 60, "random_state": 5}],
        [{"linear_tree": True}, {"linear_tree": True, "linear_lambda": 3}],
        [{"min_child_samples": 1, "path_smooth": 2}],
        [{"early_stopping_rounds": 2, "n_estimators": 40}, {"n_iter_no_change": 1, "min_child_samples": 4}],
        [{"early_stopping_rounds": 2, "validation_fraction": 0.3}],
    ],
    "xgboost": [
        [
            *({}, {"max_depth": 1}, {"n_estimators": 2}, {"eta": 0.1, "learning_rate": None, "lambda": 9}),
            *({"subsample": 0.5, "colsample_bynode": 0.5}, {"booster": "dart", "rate_drop": 0.3}),
            *({"grow_policy": "lossguide", "max_leaves": 3}, {"random_state": 5, "subsample": 0.5}),
        ],
        [{"max_bin": 7}, {"max_bin": 7, "max_depth": 2}],
        [{"missing": 0.0}],
        [{"early_stopping_rounds": 2, "n_estimators": 40}, {"early_stopping_rounds": 1}],
    ],
    "catboost": [
        [
            *({}, {"max_depth": 1}, {"n_estimators": 2}, {"rsm": 0.5, "random_seed": 5}, {"has_time": True}),
            *({"boosting_type": "Ordered"}, {"grow_policy": "Lossguide", "bootstrap_type": "Bernoulli"}),
        ],
        [{"max_bin": 7}, {"max_bin": 7, "max_depth": 2}],
        [{"nan_mode": "Max", "feature_border_type": "Uniform"}],
        [{"early_stopping_rounds": 2, "n_estimators": 40}, {"use_best_model": True}],
        [{"eval_fraction": 0.3}],
    ],
}


def variants(library, classes, settings):
    return [clone(LIBRARIES[library][classes > 0]).set_params(**one) for one in settings]


def awkward(classes=0, text=False):
    """With missing values, many zeros, columns that exclude each other and, for a classifier, text labels."""
    frame, random = data(classes=classes, rows=500), np.random.default_rng(1)
    frame["x1"] = frame["x1"].mask(random.random(500) < 0.2)
    frame["x2"] *= random.random(500) < 0.4
    for fifth in range(4):
        frame[f"x{5 + fifth}"] = (frame["x0"].rank() // 100 == fifth) * (
            frame["x4"].abs() if fifth % 2 else 1.0
        )
    if text:
        frame["x3"] = [f"c{int(2 * value)}" for value in frame["x0"] + frame["x3"]]
    return frame.assign(y=frame["y"].map("class {}".format)) if classes else frame


def on_one_worker(plan):
    """Each candidate's forecast and notes, from fold data that all families use in turn."""
    context, test = plan.context, plan.folds.test_rows(5).index(plan.table.timeline)
    fold_data = FoldData(plan.table, context.scheme, plan.folds.folds[5].train, test, {}, context.forks)
    made = {}
    with quiet_single_thread(context):
        for family in context.families:
            attempts = fit_and_predict(family.fast_path, list(family.specs.values()), fold_data)
            made |= dict(zip(family.members, attempts, strict=True))
    return [made[candidate] for candidate in sorted(made)]


@pytest.fixture
def binnings(monkeypatch):
    calls, original = [], BinsPath._bin_rows
    monkeypatch.setattr(BinsPath, "_bin_rows", lambda *args: calls.append(args) or original(*args))
    return calls


def assert_same_as_unshared(frame, models, **roles):
    plan = planned(frame, models, **roles)
    assert {fast_path for fast_path, _ in fast_paths(plan)} == {"bins"}
    shared, alone = on_one_worker(plan), on_one_worker(planned(frame, models, sharing=False, **roles))
    for model, (made, notes), (wanted, _) in zip(models, shared, alone, strict=True):
        assert not isinstance(wanted, str), wanted
        assert "fallback" not in {note.kind for note in notes}
        np.testing.assert_array_equal(made, wanted, err_msg=repr(model))
    return [made for made, _ in shared]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("classes", "text", "roles"), [(0, True, {"weight": "w"}), (2, False, {}), (3, True, {"weight": "w"})]
)
def test_equal_to_clone_and_fit_and_binned_once(library, classes, text, roles, binnings):
    groups, text = SETTINGS[library], text and library != "catboost"
    # In turns, so that the planner has to bring together those that bin alike.
    settings = [group[turn] for turn in range(len(groups[0])) for group in groups if turn < len(group)]
    made = assert_same_as_unshared(awkward(classes, text), variants(library, classes, settings), **roles)
    assert len(binnings) == len(groups)
    assert len({one.tobytes() for one in made}) > 0.8 * len(settings)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_equal_to_the_library_by_hand(library):
    assert_agrees(planned(data("float32"), variants(library, 0, [{"n_jobs": 1}]), weight="w"), 0)


@pytest.mark.parametrize("library", LIBRARIES)
def test_after_steps_with_dense_and_sparse_output(library, binnings):
    heads = [(SimpleImputer(), PCA(3)), (SimpleImputer(), KBinsDiscretizer(3, strategy="uniform"))]
    models = variants(library, 2, [{}, {"max_depth": 1}])
    assert_same_as_unshared(awkward(2), [make_pipeline(*head, model) for model in models for head in heads])
    assert len(binnings) == 2


@pytest.mark.parametrize("roles", [{}, {"weight": "w"}])
def test_lightgbm_class_weights(roles):
    weights = [None, "balanced", {"class 3": 4, "class 8": 0.5}]
    settings = [{"class_weight": one, "early_stopping_rounds": stop} for one in weights for stop in (0, 2)]
    assert_same_as_unshared(awkward(3), variants("lightgbm", 3, settings), **roles)


@pytest.mark.parametrize(("pre_filter", "count"), [(True, 2), (False, 1)])
def test_lightgbm_bins_again_if_large_leaves_dropped_a_feature(pre_filter, count, binnings):
    frame = data(rows=500)
    frame["x4"] = 1.0 * (frame["y"] > frame["y"].quantile(0.93))
    leaves = [{"min_child_samples": 3}, {"min_data_in_leaf": 60}, {"min_data": 4, "min_samples_leaf": 70}]
    settings = [one | {"colsample_bytree": 0.6, "feature_pre_filter": pre_filter} for one in leaves]
    assert_same_as_unshared(frame, variants("lightgbm", 0, settings))
    assert len(binnings) == count


def test_lightgbm_counts_no_training_parameter_among_those_of_a_dataset():
    params = dict.fromkeys(lightgbm_bins._TRAINING, 1) | {"max_bin": 9}
    assert lightgbm.Dataset(None, params=params).get_params() == {"max_bin": 9}


def test_catboost_class_weights():
    weights = [{"class_weights": {"class 5": 3, "class 3": 1}}, {"auto_class_weights": "Balanced"}]
    assert_same_as_unshared(awkward(2), variants("catboost", 2, [*weights, {"scale_pos_weight": 2}]))


def test_catboost_cuts_the_bins_from_all_of_so_many_rows():
    rows = np.random.default_rng(0).normal(size=(catboost_bins._MOST_ROWS, 1))
    model = CatBoostRegressor(iterations=1, depth=1, silent=True, allow_writing_files=False, thread_count=1)
    (pool := Pool(rows, rows[:, 0])).quantize()
    assert clone(model).fit(pool).get_borders() == model.fit(rows, rows[:, 0]).get_borders()


def warn(rows):
    warnings.warn("from a step", stacklevel=1)
    return rows


def test_each_candidate_gets_the_warnings_of_shared_steps():
    models = variants("lightgbm", 0, [{}, {"max_depth": 1}])
    plan = planned(data(), [make_pipeline(FunctionTransformer(warn), model) for model in models])
    assert all("from a step" in str(notes) for _, notes in on_one_worker(plan))


def squared_error(truth, predicted):
    return predicted - truth, np.ones(len(truth))


class Tuned(LGBMRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "why"),
    [
        (Tuned(), "subclass"),
        (LGBMRegressor(objective=squared_error), "`objective`"),
        (LGBMRegressor(loss="l1"), "`loss`"),
        (LGBMRegressor(random_state=np.random.RandomState(0)), "`random_state`"),
        (LGBMRegressor(pred_early_stop=True), "`pred_early_stop`"),
        (XGBRegressor(objective=squared_error), "`objective`"),
        (CatBoostRegressor(ignored_features=[0]), "`ignored_features`"),
        (XGBRegressor(tree_method="approx"), "approx"),
        (XGBRegressor(callbacks=[LearningRateScheduler([0.1] * 100)]), "`callbacks`"),
    ],
)
def test_declines(model, why):
    ((fast_path, reason),) = fast_paths(planned(data(), [model]))
    assert fast_path == "plain"
    assert why in reason


@pytest.mark.parametrize(
    ("library", "bad"), [("lightgbm", {"num_leaves": 1}), ("xgboost", {"max_depth": -2})]
)
def test_a_bad_parameter_fails_in_the_library_s_words_and_alone(library, bad):
    models = variants(library, 0, [bad, {}])
    (cause, _), (made, _) = on_one_worker(planned(data(), models))
    assert next(iter(bad)) in cause
    np.testing.assert_array_equal(made, swept(planned(data(), models[1:], sharing=False))[0])
