"""Each public estimator that needs a guard is recognised."""

from inspect import signature

import lightgbm
import pytest
import xgboost
from sklearn import ensemble, impute, linear_model, model_selection, multioutput, svm
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.multiclass import OneVsOneClassifier
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.utils import all_estimators

from backfold.fitting.categories import with_native_categories
from backfold.fitting.traits import is_search, own_cv, stopper, takes_weights, unguarded

# Found by their parameters, so that one which scikit-learn adds or renames fails here.
STOPPERS = [kind for _, kind in all_estimators() if "validation_fraction" in signature(kind).parameters]
SEARCHES = ["GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", STOPPERS)
def test_each_of_scikit_learns_early_stoppers(kind):
    on = {"early_stopping": True} if "early_stopping" in kind().get_params() else {"n_iter_no_change": 2}
    assert stopper(kind(**on), rows=100)
    assert not stopper(kind(), rows=100)


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize(("library", "stem"), [(lightgbm, "LGBM"), (xgboost, "XGB")])
def test_each_booster_of_other_libraries(library, stem, task):
    kind = getattr(library, stem + task)
    assert stopper(kind(early_stopping_rounds=2), rows=100) == library.__name__
    assert not stopper(kind(), rows=100)


@pytest.mark.parametrize("name", SEARCHES)
def test_each_search(name):
    search = getattr(model_selection, name)(Ridge(), {})
    assert is_search(search)
    assert own_cv(search) == "open"
    assert takes_weights(search)


def test_other_estimators_with_folds_are_no_searches():
    others = [linear_model.LogisticRegressionCV(), model_selection.TunedThresholdClassifierCV(Ridge())]
    assert not any(map(is_search, others))


@pytest.mark.parametrize("kind", [multioutput.ClassifierChain, multioutput.RegressorChain])
def test_a_chain_has_folds_only_if_asked(kind):
    assert [own_cv(kind(Ridge(), cv=cv)) for cv in (None, 3)] == [None, "open"]


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_ensembles_that_pass_weights_on_or_draw_by_them(task):
    for stem in ("Stacking", "Voting"):
        assert takes_weights(getattr(ensemble, stem + task)([("a", Ridge())]))
    assert takes_weights(getattr(ensemble, f"Bagging{task}")(linear_model.Lars()))


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.AdaBoostRegressor(LassoCV()),
        linear_model.RANSACRegressor(LassoCV()),
        impute.IterativeImputer(LassoCV()),
        OneVsOneClassifier(LassoCV()),
        SelfTrainingClassifier(LassoCV()),
        *(getattr(model_selection, name)(LassoCV(), {}) for name in SEARCHES[2:]),
    ],
)
def test_each_estimator_that_draws_its_own_rows(estimator):
    assert "rows of its own choosing" in unguarded(estimator)[0]


@pytest.mark.parametrize("kind", [svm.SVC, svm.NuSVC])
def test_each_machine_that_calibrates_on_shuffled_folds(kind):
    assert "shuffled folds" in unguarded(kind(probability=True))[0]


@pytest.mark.parametrize(
    "name",
    [
        "ShuffleSplit",
        "GroupShuffleSplit",
        "StratifiedShuffleSplit",
        "RepeatedKFold",
        "RepeatedStratifiedKFold",
    ],
)
def test_each_splitter_that_always_shuffles(name):
    assert "shuffles the rows" in unguarded(LassoCV(cv=getattr(model_selection, name)()))[0]


@pytest.mark.parametrize(
    "wrap",
    [
        model_selection.FixedThresholdClassifier,
        model_selection.TunedThresholdClassifierCV,
        lambda model: model_selection.RandomizedSearchCV(model, {}),
        lambda model: ensemble.VotingClassifier([("a", model)]),
        lambda model: ensemble.VotingRegressor([("a", model)]),
    ],
)
def test_each_wrapper_that_hands_categories_to_a_booster(wrap):
    assert with_native_categories([], wrap(ensemble.HistGradientBoostingClassifier()), ["kind"])
    assert not with_native_categories([], wrap(LogisticRegression()), ["kind"])
