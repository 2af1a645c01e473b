import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler

from backfold.fitting.fast_paths.convergence import Convergence
from backfold.fitting.fast_paths.linear import Design
from backfold.fitting.fast_paths.log_loss import LogLoss
from backfold.fitting.fold_data import FoldData
from differential import FLAWS, answered, assert_agrees, data, fast_paths, logistic, planned, reference, swept
from hard_problems import HOLDOUT, KINDS, hard_table

DIRECT = 1e-6
# scikit-learn's own rounding, when it computes in float32.
SINGLE = 2e-5
# The reach of a gradient within the default `tol` of 1e-4.
LOGISTIC = 5e-3

examples = settings(derandomize=True, deadline=None, max_examples=10)
scalers = st.sampled_from(
    [None, StandardScaler(), StandardScaler(with_mean=False), StandardScaler(with_std=False)]
)
weights = st.sampled_from([{}, {"weight": "w"}, {"weight": "uniqueness"}])
problem = {"scaler": scalers, "roles": weights, "intercept": st.booleans(), "seed": st.integers(0, 999)}


def after(scaler, models):
    return [make_pipeline(scaler, model) if scaler else model for model in models]


@pytest.mark.parametrize("flaw", FLAWS)
@examples
@given(**problem)
def test_ridge_and_least_squares(flaw, scaler, roles, intercept, seed):
    models = [Ridge(alpha, fit_intercept=intercept) for alpha in (0, 1e-3, 1, 1e4)]
    models += [Ridge(solver="svd", fit_intercept=intercept), LinearRegression(fit_intercept=intercept)]
    plan = planned(data(flaw, seed=seed), after(scaler, models), **roles)
    assert_agrees(plan, SINGLE if flaw == "float32" else DIRECT, seed % 10)


@pytest.mark.parametrize("flaw", FLAWS)
@examples
@given(classes=st.integers(2, 4), **problem)
def test_ridge_classifier(flaw, classes, scaler, roles, intercept, seed):
    models = [RidgeClassifier(alpha, fit_intercept=intercept) for alpha in (0.01, 30)]
    plan = planned(data(flaw, classes, seed=seed), after(scaler, models), **roles)
    assert_agrees(plan, SINGLE if flaw == "float32" else DIRECT, seed % 10)


@pytest.mark.parametrize("flaw", FLAWS)
@examples
@given(positive=st.booleans(), **problem)
def test_elastic_net(flaw, positive, scaler, roles, intercept, seed):
    common = {"fit_intercept": intercept, "positive": positive}
    models = [ElasticNet(0.01, l1_ratio=ratio, **common) for ratio in (0, 0.5)]
    models += [Lasso(0.1, **common), Lasso(50, **common), Lasso(1e-3, max_iter=3, **common)]
    plan = planned(data(flaw, seed=seed), after(scaler, models), **roles)
    assert_agrees(plan, 1e-4, seed % 10)


@pytest.mark.parametrize("flaw", FLAWS)
@examples
@given(classes=st.integers(2, 4), balance=st.sampled_from([None, "balanced", {3: 4}]), **problem)
def test_logistic(flaw, classes, balance, scaler, roles, intercept, seed):
    models = [
        logistic(strength, fit_intercept=intercept, class_weight=balance) for strength in (1e-3, 1, 300)
    ]
    plan = planned(data(flaw, classes, seed=seed), after(scaler, models), **roles)
    assert_agrees(plan, LOGISTIC, seed % 10)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_logistic_follows_a_tight_tolerance(classes, intercept):
    models = [logistic(s, tol=1e-10, solver="newton-cholesky", fit_intercept=intercept) for s in (0.1, 10)]
    plan = planned(data("correlated", classes), after(StandardScaler(), models), weight="w")
    assert answered(plan) == 2
    assert_agrees(plan, 1e-7)


def assert_probabilities_agree(frame, models, **roles):
    plan = planned(frame, models, HOLDOUT, horizon=0, **roles)
    for candidate, forecast in enumerate(swept(plan, 0)):
        np.testing.assert_allclose(forecast[2:], reference(plan, candidate, 0).proba, rtol=0, atol=LOGISTIC)


@pytest.mark.parametrize(
    ("shape", "strength", "roles"), [((45, 60), 0.01, {"weight": "w"}), ((300, 199), 1, {})]
)
def test_logistic_with_few_rows_for_its_columns(shape, strength, roles):
    for seed in (10, 18, 19, 29, 39, 44):
        models = [logistic(strength), make_pipeline(StandardScaler(), logistic(strength))]
        assert_probabilities_agree(hard_table("wide", seed, 2, shape), models, **roles)


@pytest.mark.parametrize("kind", KINDS)
@examples
@given(classes=st.integers(2, 3), **problem)
def test_logistic_on_hard_problems(kind, classes, scaler, roles, intercept, seed):
    models = [logistic(strength, fit_intercept=intercept) for strength in (0.01, 1, 100)]
    assert_probabilities_agree(hard_table(kind, seed, classes), after(scaler, models), **roles)


@pytest.mark.parametrize("kind", KINDS)
@examples
@given(**problem)
def test_least_squares_and_descent_on_hard_problems(kind, scaler, roles, intercept, seed):
    models = [Ridge(1e-3), LinearRegression(), Lasso(1e-3), ElasticNet(0.01)]
    models = [model.set_params(fit_intercept=intercept) for model in models]
    assert_agrees(planned(hard_table(kind, seed), after(scaler, models), HOLDOUT, **roles), DIRECT, 0)


def test_logistic_with_a_column_that_is_constant_only_in_training():
    frame = data(classes=2, rows=600)
    frame["x4"] = np.where(frame["t"] < 400, 1, 4)
    frame.loc[::3, "y"] = 3
    assert_probabilities_agree(frame, [logistic(0.01), logistic(1)])


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_stays_on_the_fast_path_on_ordinary_tall_data(classes):
    models = [logistic(strength) for strength in (0.001, 1, 1000)]
    assert answered(planned(data(classes=classes, rows=20_000), after(StandardScaler(), models))) == 3


def test_separable_classes_get_the_answer_of_the_solver_that_was_named():
    assert_agrees(planned(data(classes=2, signal=1e3), [logistic(1e-6), logistic(1)]), LOGISTIC)


MODELS = {
    "moments": (0, [Ridge(alpha) for alpha in (0.1, 3, 1e3)]),
    "moments, classes": (3, [RidgeClassifier(alpha) for alpha in (0.1, 3, 1e3)]),
    "descent": (0, [ElasticNet(alpha) for alpha in (0.01, 0.1, 1)]),
    "logistic": (2, [logistic(strength) for strength in (1, 10, 1e3)]),
    "logistic, classes": (3, [logistic(strength) for strength in (1, 10, 1e3)]),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("flaw", ["none", "float32", "constant", "collinear", "scaled", "far"])
def test_flawed_columns_stay_on_the_fast_path_after_a_scaler(kind, flaw):
    classes, models = MODELS[kind]
    assert answered(planned(data(flaw, classes), after(StandardScaler(), models), weight="w")) == 3


@pytest.mark.parametrize(
    ("flaw", "model"),
    [("scaled", Ridge()), ("far", Ridge()), ("wide", Ridge()), ("collinear", LinearRegression())],
)
def test_flawed_columns_stay_on_the_fast_path_without_a_scaler(flaw, model):
    plan = planned(data(flaw), [model])
    assert answered(plan) == 1
    assert_agrees(plan, DIRECT)


@pytest.mark.parametrize("kind", MODELS)
def test_no_number_depends_on_other_members_or_earlier_jobs(kind):
    classes, models = MODELS[kind]
    frame, models = data("correlated", classes, rows=7000), after(StandardScaler(), models)
    used = planned(frame, models, weight="w")
    together = [swept(used, split) for split in (9, 0, 5)][-1]
    for member in range(3):
        (alone,) = swept(planned(frame, models, weight="w"), only=[member])
        np.testing.assert_allclose(alone, together[member], rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", MODELS)
def test_no_test_row_reaches_a_fit(kind):
    classes, models = MODELS[kind]
    frame, models = data("none", classes, rows=7000), after(StandardScaler(), models)
    plan = planned(frame, models)
    test = plan.folds.test_rows(5).index(plan.table.timeline)
    changed = frame.copy()
    changed.loc[test, "y"] = frame["y"].to_numpy()[test[::-1]]
    changed.loc[test[:-50], "x0"] *= 1e6
    other = planned(changed, models)
    swept(other, 0)
    np.testing.assert_array_equal(np.array(swept(other))[..., -50:], np.array(swept(plan))[..., -50:])


@pytest.mark.parametrize(
    ("split", "roles"),
    [
        (None, {}),
        (None, {"weight": "w"}),
        (None, {"weight": "w", "half_life": 500}),
        (None, {"horizon": None, "label_end": "end"}),
        ({"scheme": "rolling", "train": 2500, "test": 700}, {}),
        ({"scheme": "purged_kfold", "splits": 3, "unseen": 1}, {"entity": "e"}),
    ],
)
def test_moments_merge_over_chunks_edges_loose_rows_and_entities(split, roles):
    frame, random = data("far", rows=9000), np.random.default_rng(0)
    frame["x1"] += frame["t"] / 100
    frame = frame.assign(end=frame["t"] + random.integers(0, 300, len(frame)), e=frame["t"] % 3)
    frame.loc[1000:3500, "w"] *= frame["t"] > 2100
    plan = planned(frame, [Ridge(), make_pipeline(StandardScaler(), Ridge(500))], split, **roles)
    assert answered(plan, 1) == 2
    for number in (1, 0, len(plan.folds) - 1):
        assert_agrees(plan, DIRECT, number)


@pytest.mark.parametrize("model", [RidgeClassifier(), logistic(1)])
@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_that_training_lacks(model, classes):
    frame = data(classes=classes)
    frame.loc[(frame["y"] == 5) & (frame["t"] > 40), "y"] = 3
    plan = planned(frame, [make_pipeline(StandardScaler(), model)])
    assert answered(plan, 0) == 1
    assert_agrees(plan, LOGISTIC, 0)


def test_other_steps_may_come_first():
    frame = data()
    frame.loc[::7, "x0"] = np.nan
    heads = [[StandardScaler()], [PCA(3)], [SplineTransformer(sparse_output=True)]]
    plan = planned(frame, [make_pipeline(SimpleImputer(), *head, Ridge(a)) for head in heads for a in (1, 9)])
    assert answered(plan) == 4
    assert_agrees(plan, DIRECT)


@pytest.mark.parametrize("as_frame", [False, True])
def test_sparse_features_stay_sparse_and_are_made_once_for_a_family(as_frame, monkeypatch):
    def encode(values):
        made.append(matrix := sparse.csr_array((np.asarray(values)[:, :1] > np.linspace(-2, 2, 9)) * 1.0))
        return pd.DataFrame(matrix.toarray()).astype(pd.SparseDtype(float, 0)) if as_frame else matrix

    made, fitted, fit = [], [], Ridge.fit
    plan = planned(data(), [make_pipeline(FunctionTransformer(encode), Ridge(alpha)) for alpha in (1, 2, 3)])
    monkeypatch.setattr(Ridge, "fit", lambda model, X, y: fitted.append(X) or fit(model, X, y))
    made.clear()
    assert all(np.isfinite(forecast).all() for forecast in swept(plan))
    assert len(made) == 2
    assert len(fitted) == 3
    assert all(hasattr(one, "sparse") if as_frame else sparse.issparse(one) for one in fitted)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["tall", "separable", "collinear"])
def test_the_bound_for_several_optima_is_never_below_that_of_one(kind, classes):
    plan = planned(hard_table(kind, 0, classes, (600, 6)), [logistic(1)], HOLDOUT, weight="w")
    fold_data = FoldData(plan.table, plan.context.scheme, plan.folds.folds[0].train, np.arange(1), {})
    loss, penalties = LogLoss(Design(plan.context.families[0].specs[0], fold_data)), np.array([1e-6, 1e-3, 1])
    points, uncertainty = (
        loss.first_steps(penalties[:, None] * loss.penalised),
        Convergence(loss)._uncertainty,
    )
    assert uncertainty(points, 1e-6) >= max(map(uncertainty, points[:, None], penalties))


class Doubling(Ridge):
    def predict(self, X):
        return 2 * super().predict(X)


class Halving(StandardScaler):
    def transform(self, X, copy=None):
        return super().transform(X) / 2


def test_a_subclassed_scaler_is_fitted_as_any_other_step():
    assert_agrees(planned(data(), [make_pipeline(Halving(), Ridge(100))]), DIRECT)


@pytest.mark.parametrize(
    ("classes", "model", "why"),
    [
        (0, Doubling(), "subclass"),
        (0, Ridge(positive=True), "`positive`"),
        (0, Ridge(solver="lsqr"), "lsqr"),
        (0, Ridge(solver="sag"), "sag"),
        (0, Ridge(np.array([2.0])), "array"),
        (0, LinearRegression(positive=True), "`positive`"),
        (0, Lasso(selection="random"), "`selection`"),
        (0, Lasso(0), "`alpha` 0"),
        (2, RidgeClassifier(class_weight="balanced"), "`class_weight`"),
        (2, logistic(1, solver="saga", l1_ratio=1), "not L2"),
        (2, logistic(1, solver="liblinear"), "liblinear"),
        (2, logistic(1, max_iter=2), "`max_iter`"),
        (2, logistic(1, tol=0.1), "`tol`"),
    ],
)
def test_what_changes_the_maths_gets_clone_and_fit_and_the_plan_says_why(classes, model, why):
    plan = planned(data(classes=classes), [model])
    ((fast_path, reason),) = fast_paths(plan)
    assert fast_path == "plain"
    assert why in reason
    assert_agrees(plan, 0)


@pytest.mark.parametrize(
    ("classes", "good", "bad"),
    [(0, Ridge(), Ridge(-1)), (0, Lasso(), ElasticNet(l1_ratio=2)), (2, logistic(1), logistic(-1))],
)
def test_an_invalid_parameter_fails_alone_with_its_own_message(classes, good, bad):
    plan = planned(data(classes=classes), [good, bad])
    forecast, cause = swept(plan)
    with pytest.raises(ValueError, match="must be") as raised:
        reference(plan, 1)
    assert str(raised.value) in cause
    assert answered(plan) == 1
    assert np.isfinite(forecast).all()


@pytest.mark.parametrize("row", [0, 60])
@pytest.mark.parametrize("kind", MODELS)
def test_a_missing_value_in_training_or_test_fails_as_in_clone_and_fit(kind, row):
    classes, models = MODELS[kind]
    frame = data(classes=classes)
    frame.loc[row, "x4"] = np.nan
    *causes, forecast = swept(planned(frame, [*models, make_pipeline(SimpleImputer(), models[0])]))
    assert all("NaN" in cause for cause in causes)
    assert np.isfinite(forecast[:2]).all()
