"""What an unfitted estimator would do with its rows. Quick, as it is asked before every fit."""

from functools import lru_cache
from inspect import Parameter, isfunction, signature
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from backfold.data.table import Features
from backfold.private_apis import output_config
from backfold.study.candidates import final_step
from backfold.study.estimators import children, estimators_in, flattened, is_a, is_ranker, is_sampler, parts
from backfold.study.scheme import Scheme


def for_both_tasks(*stems: str) -> tuple[str, ...]:
    """The names of the regressor and the classifier of each kind."""
    return tuple(stem + task for stem in stems for task in ("Regressor", "Classifier"))


# HistGradientBoosting's `early_stopping="auto"` is on above so many rows.
_AUTO_STOPPING_ROWS = 10_000
LIGHTGBM_PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
CATBOOST_STOPPING = (
    *("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model", "eval_fraction"),
)
HISTOGRAM_BOOSTERS = for_both_tasks("HistGradientBoosting")
_GRADIENT_BOOSTERS = for_both_tasks("GradientBoosting")
_TRAINED_IN_EPOCHS = (*for_both_tasks("MLP", "SGD", "PassiveAggressive"), "Perceptron")
# They fit their estimator on rows of their own choosing, whose times cannot be recovered.
_RESAMPLERS = (
    *("AdaBoostRegressor", "HalvingGridSearchCV", "HalvingRandomSearchCV", "IterativeImputer"),
    *("OneVsOneClassifier", "RANSACRegressor", "SelfTrainingClassifier"),
    *("BalancedBaggingClassifier", "EasyEnsembleClassifier", "RUSBoostClassifier"),
)
_SHUFFLERS = ("ShuffleSplit", "GroupShuffleSplit", "StratifiedShuffleSplit")
# Of scikit-learn's `fit(X, y, **params)`, only these and the searches take weights without metadata routing.
_PASS_WEIGHTS_ON = (*for_both_tasks("Stacking", "Voting"), "RFE", "TransformedTargetRegressor")
_WEIGHT_BY_DRAWING = (*for_both_tasks("Bagging"), "AdaBoostRegressor")
LIBRARIES = ("sklearn.", "lightgbm.", "xgboost.", "catboost.", "imblearn.")
_APPLYING = ("predict", "predict_proba", "decision_function", "transform")
_READ_NAMES = ("ColumnTransformer", "FunctionTransformer", "CatBoost", "FunctionSampler", "SMOTENC")
_NAMING_PARAMS = ("categorical_features", "monotonic_cst", "monotone_constraints", "interaction_constraints")


def is_search(estimator: Any) -> bool:
    """By its parameters, since other libraries build their searches on scikit-learn's private base class."""
    return getattr(estimator, "__dict__", {}).keys() >= {"cv", "refit", "pre_dispatch"}


def classifies(estimator: Any) -> bool:
    """`is_classifier`, also for a class without scikit-learn's tags."""
    last = final_step(estimator)
    kind = get_tags(last).estimator_type if hasattr(last, "__sklearn_tags__") else None
    kind = kind or getattr(last, "_estimator_type", None)
    return kind == "classifier" if kind else hasattr(last, "predict_proba")


def needs_names(estimator: Any, features: Features) -> bool:
    """Whether it gets a DataFrame. An array is quicker to check, so it goes where names cannot matter."""
    return features.others is not None or any(_reads_names(part) for part in parts(estimator))


def _reads_names(part: Any) -> bool:
    if not type(part).__module__.startswith(LIBRARIES) or is_a(part, *_READ_NAMES):
        return True
    named = [getattr(part, name, None) for name in _NAMING_PARAMS]
    return output_config(part) is not None or any(isinstance(value, dict | list | tuple) for value in named)


def takes_intervals(estimator: Any) -> bool:
    return "intervals" in _fit_parameters(estimator.__class__)


def timed_methods(estimator: Any) -> tuple[str, ...]:
    """The methods for new rows that ask for those rows' times."""
    return ("transform",) if has_timed_function(estimator) else _timed_methods(estimator.__class__)


def has_timed_function(estimator: Any) -> bool:
    """Whether it is a FunctionTransformer whose function asks for them."""
    if not is_a(estimator, "FunctionTransformer"):
        return False
    function = estimator.func
    return isfunction(getattr(function, "func", function)) and "intervals" in signature(function).parameters


@lru_cache(maxsize=512)
def _timed_methods(kind: type) -> tuple[str, ...]:
    methods = {name: getattr(kind, name, None) for name in _APPLYING}
    return tuple(
        name for name, one in methods.items() if isfunction(one) and "intervals" in signature(one).parameters
    )


def asks_for_times(estimator: Any) -> bool:
    """Whether it, or an estimator inside it, has such a method."""
    return bool(timed_methods(estimator)) or any(map(asks_for_times, children(estimator)))


def may_mix_rows(estimator: Any) -> bool:
    """Whether its answer for a row could depend on the other rows. That of the known libraries cannot."""
    return any(map(_may_mix_rows, parts(estimator)))


def _may_mix_rows(part: Any) -> bool:
    functions = [getattr(part, name, None) for name in ("func", "inverse_func")]
    known = type(part).__module__.startswith((*LIBRARIES, "backfold."))
    return not known or any(callable(one) and not isinstance(one, np.ufunc) for one in functions)


def takes_sample(estimator: Any) -> bool:
    """Whether it is one of ours, with a `fit_sample` that guards its own parts."""
    return hasattr(type(estimator), "fit_sample")


def stopper(estimator: Any, rows: int) -> str | None:
    """The kind of early stopping for which it needs validation rows, if any."""
    if is_a(estimator, *HISTOGRAM_BOOSTERS):
        asked = estimator.early_stopping
        on = rows > _AUTO_STOPPING_ROWS if asked == "auto" else asked
        return "histogram" if on and estimator.validation_fraction is not None else None
    if is_a(estimator, *_GRADIENT_BOOSTERS) and estimator.n_iter_no_change is not None:
        return "stages"
    if is_a(estimator, *_TRAINED_IN_EPOCHS) and estimator.early_stopping:
        return "epochs" if getattr(estimator, "solver", None) != "lbfgs" else None
    if is_a(estimator, "LGBMModel"):
        on = any((getattr(estimator, name, None) or 0) > 0 for name in LIGHTGBM_PATIENCE)
        return "lightgbm" if on else None
    if is_a(estimator, "XGBModel"):
        by_callback = any(is_a(call, "EarlyStopping") for call in estimator.callbacks or ())
        return "xgboost" if estimator.early_stopping_rounds or by_callback else None
    if is_a(estimator, "CatBoost"):
        return "catboost" if any(map(estimator.get_params().get, CATBOOST_STOPPING)) else None
    return None


def own_cv(estimator: Any) -> str | None:
    """Its `cv`: "open" if that leaves the folds to us, "given" for folds of the user's, else None."""
    cv = getattr(estimator, "__dict__", {}).get("cv", "")
    if isinstance(cv, str | bool) or is_a(estimator, "FrozenEstimator"):
        return None
    if cv is None and is_a(estimator, "ClassifierChain", "RegressorChain"):
        return None
    if isinstance(cv, float) and not is_a(estimator, "TunedThresholdClassifierCV"):
        return None
    if is_a(estimator, "CalibratedClassifierCV") and is_a(estimator.estimator, "FrozenEstimator"):
        return None
    if cv is None and getattr(estimator, "store_cv_results", False):
        return "given"
    ours = isinstance(getattr(cv, "scheme", None), Scheme)
    return "open" if cv is None or isinstance(cv, Integral | float) or ours else "given"


def resamples(estimator: Any) -> bool:
    return is_a(estimator, *_RESAMPLERS)


def selects_rows(sampler: Any) -> bool:
    """Whether it says which rows it has kept or repeated, so that they keep their times and weights."""
    tags = get_tags(sampler) if hasattr(sampler, "__sklearn_tags__") else None
    return getattr(getattr(tags, "sampler_tags", None), "sample_indices", False)


def needs_guard(estimator: Any, rows: int) -> bool:
    """Whether fitting it on so many rows involves time: a split of its own, groups, or the intervals."""
    return bool(
        takes_intervals(estimator)
        or timed_methods(estimator)
        or is_ranker(estimator)
        or takes_sample(estimator)
        or stopper(estimator, rows)
        or own_cv(estimator)
        or any(needs_guard(child, rows) for child in children(estimator))
    )


def takes_weights(estimator: Any) -> bool:
    """Whether weights reach every model that it fits."""
    estimator = final_step(estimator)
    if not _accepts_weights(estimator):
        return False
    models = [child for child in children(estimator) if hasattr(child, "predict")]
    return is_a(estimator, *_WEIGHT_BY_DRAWING) or all(map(takes_weights, models))


def _accepts_weights(estimator: Any) -> bool:
    fitters = [base for base in estimator.__class__.__mro__ if "fit" in vars(base)]
    # A `fit(X, y, **params)` is taken to pass them on to its base class, if that has a `fit`.
    for base in fitters:
        parameters = _fit_parameters(base)
        if "sample_weight" in parameters:
            return True
        if all(parameter.kind != Parameter.VAR_KEYWORD for parameter in parameters.values()):
            return False
        if base.__module__.startswith("sklearn."):
            return is_search(estimator) or (
                is_a(estimator, *_PASS_WEIGHTS_ON) and not is_a(estimator, "RFECV")
            )
    return bool(fitters)


@lru_cache(maxsize=512)
def _fit_parameters(kind: type) -> Any:
    fit = getattr(kind, "fit", None)
    return signature(fit).parameters if callable(fit) else {}


def unguarded(estimator: Any, rows: int = _AUTO_STOPPING_ROWS + 1) -> list[str]:
    """Sentences for the report on splits inside the estimator that cannot be made in time."""
    name, found = type(estimator).__name__, []
    if is_a(estimator, "SVC", "NuSVC") and getattr(estimator, "probability", None) is True:
        found.append(
            f"{name} calibrates its probabilities on shuffled folds. Leave `probability` unset and wrap it "
            "in CalibratedClassifierCV, whose folds are purged."
        )
    if own_cv(estimator) == "given":
        cv = estimator.cv
        if cv is None:
            found.append(f"{name} leaves out one row at a time, unpurged. Remove `store_cv_results`.")
        else:
            shuffles = getattr(cv, "shuffle", False) or is_a(cv, *_SHUFFLERS) or hasattr(cv, "n_repeats")
            found.append(
                f"{name} keeps the `cv` that it was given ({type(cv).__name__}), which "
                f"{'shuffles the rows' if shuffles else 'knows nothing of the label intervals'}. "
                "Give a number of folds instead, and they are purged."
            )
    found += _after_new_rows([step for _, step in getattr(estimator, "steps", ())], rows)
    grids = [getattr(estimator, key, None) for key in ("param_grid", "param_distributions")]
    choices = [list(grid.values()) for grid in flattened(grids) if isinstance(grid, dict)]
    for child in [*children(estimator), *estimators_in(choices)]:
        if resamples(estimator) and needs_guard(child, rows):
            found.append(
                f"{name} fits {type(child).__name__} on rows of its own choosing, so the splits inside that "
                f"are not purged. Turn off its early stopping or inner folds, or do without {name}."
            )
        found += unguarded(child, rows)
    return list(dict.fromkeys(found))


def _after_new_rows(steps: list[Any], rows: int) -> list[str]:
    """The last step's early stopping is the one split that is made before the sampler."""
    return [
        f"{type(sampler).__name__} makes rows that have no times, so the splits inside "
        f"{type(later).__name__} are not purged. Put the sampler after it, or inside it."
        for position, sampler in enumerate(steps)
        if is_sampler(sampler) and not selects_rows(sampler)
        for later in steps[position + 1 :]
        if needs_guard(later, rows) and not (later is steps[-1] and stopper(later, rows))
    ]
