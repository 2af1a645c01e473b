"""What an unfitted estimator would do with its rows. Quick, as it is asked before every fit."""

from collections.abc import Iterator
from functools import lru_cache
from inspect import Parameter, signature
from numbers import Integral
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from backfold.study.scheme import Scheme

# HistGradientBoosting's `early_stopping="auto"` is on above so many rows.
_AUTO_STOPPING_ROWS = 10_000
LIGHTGBM_PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
_PLAIN_VALUES = {type(None), bool, int, float, str}
_STOPPERS = {
    "BaseHistGradientBoosting": "histogram",
    "BaseGradientBoosting": "stages",
    "BaseMultilayerPerceptron": "epochs",
    "BaseSGD": "epochs",
    "LGBMModel": "lightgbm",
    "XGBModel": "xgboost",
}
# They fit their estimator on rows of their own choosing, whose times cannot be recovered.
_RESAMPLERS = {
    "AdaBoostRegressor",
    "BaseSuccessiveHalving",
    "IterativeImputer",
    "OneVsOneClassifier",
    "RANSACRegressor",
    "SelfTrainingClassifier",
}
# Of scikit-learn's `fit(X, y, **params)`, only these take weights without metadata routing.
_PASS_WEIGHTS_ON = {"BaseSearchCV", "RFE", "TransformedTargetRegressor", "_BaseStacking", "_BaseVoting"}
_WEIGHT_BY_DRAWING = {"BaseBagging", "AdaBoostRegressor"}


class Traits(NamedTuple):
    lineage: frozenset[str]
    """The names of the class and its bases."""
    stopper: str | None
    takes_intervals: bool
    takes_sample: bool
    """Whether it is one of ours, with a `fit_sample` that guards its own parts."""


def traits(kind: type) -> Traits:
    # Apart from the cache, because mypy does not know that a class is hashable.
    return _class_traits(kind)


@lru_cache(maxsize=512)
def _class_traits(kind: type) -> Traits:
    lineage = frozenset(base.__name__ for base in kind.__mro__)
    stopper = next((name for base, name in _STOPPERS.items() if base in lineage), None)
    return Traits(lineage, stopper, "intervals" in _fit_parameters(kind), hasattr(kind, "fit_sample"))


def is_a(estimator: Any, *names: str) -> bool:
    """`isinstance` by class name, which imports no library."""
    return not traits(type(estimator)).lineage.isdisjoint(names)


def children(estimator: Any) -> list[Any]:
    """The estimators among its parameters that it will fit."""
    # Attributes, because `get_params` costs a good part of a tiny fit.
    values = [
        value
        for name, value in getattr(estimator, "__dict__", {}).items()
        if type(value) not in _PLAIN_VALUES and name[0] != "_" != name[-1]
    ]
    if not values or is_a(estimator, "FrozenEstimator"):
        return []
    return list(_estimators_in(values))


def _estimators_in(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _estimators_in(value)
        elif hasattr(type(value), "fit"):
            yield value


def stopper(estimator: Any, rows: int) -> str | None:
    """The kind of early stopping for which it needs validation rows, if any."""
    kind = traits(type(estimator)).stopper
    if kind == "histogram":
        asked = estimator.early_stopping
        on = rows > _AUTO_STOPPING_ROWS if asked == "auto" else asked
        on = on and estimator.validation_fraction is not None
    elif kind == "stages":
        on = estimator.n_iter_no_change is not None
    elif kind == "epochs":
        on = estimator.early_stopping and getattr(estimator, "solver", None) != "lbfgs"
    elif kind == "lightgbm":
        on = any((getattr(estimator, name, None) or 0) > 0 for name in LIGHTGBM_PATIENCE)
    elif kind == "xgboost":
        calls = estimator.callbacks or ()
        on = estimator.early_stopping_rounds or any(is_a(call, "EarlyStopping") for call in calls)
    else:
        return None
    return kind if on else None


def own_cv(estimator: Any) -> str | None:
    """Its `cv`: "open" if that leaves the folds to us, "given" for folds of the user's, else None."""
    cv = getattr(estimator, "__dict__", {}).get("cv", "")
    if isinstance(cv, str | bool) or is_a(estimator, "FrozenEstimator"):
        return None
    if cv is None and is_a(estimator, "_BaseChain"):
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


def needs_guard(estimator: Any, rows: int) -> bool:
    """Whether fitting it on so many rows involves time: a split of its own, or the label intervals."""
    own = traits(type(estimator))
    return bool(
        own.takes_intervals
        or own.takes_sample
        or (own.stopper and stopper(estimator, rows))
        or own_cv(estimator)
        or any(needs_guard(child, rows) for child in children(estimator))
    )


def takes_weights(estimator: Any) -> bool:
    """Whether weights reach every model that it fits."""
    if isinstance(estimator, Pipeline):
        return takes_weights(estimator.steps[-1][1])
    if not _accepts_weights(estimator):
        return False
    models = [child for child in children(estimator) if hasattr(child, "predict")]
    return is_a(estimator, *_WEIGHT_BY_DRAWING) or all(map(takes_weights, models))


def _accepts_weights(estimator: Any) -> bool:
    fitters = [base for base in type(estimator).__mro__ if "fit" in vars(base)]
    # A `fit(X, y, **params)` is taken to pass them on to its base class, if that has a `fit`.
    for base in fitters:
        parameters = _fit_parameters(base)
        if "sample_weight" in parameters:
            return True
        if all(parameter.kind != Parameter.VAR_KEYWORD for parameter in parameters.values()):
            return False
        if base.__module__.startswith("sklearn."):
            return is_a(estimator, *_PASS_WEIGHTS_ON) and not is_a(estimator, "RFECV")
    return bool(fitters)


def _fit_parameters(kind: type) -> Any:
    fit = getattr(kind, "fit", None)
    return signature(fit).parameters if callable(fit) else {}


def unguarded(estimator: Any, rows: int = _AUTO_STOPPING_ROWS + 1) -> list[str]:
    """Sentences for the report on splits inside the estimator that cannot be made in time."""
    name, found = type(estimator).__name__, []
    if is_a(estimator, "BaseLibSVM") and getattr(estimator, "probability", None) is True:
        found.append(
            f"{name} calibrates its probabilities on shuffled folds. Leave `probability` unset and wrap it "
            "in CalibratedClassifierCV, whose folds are purged."
        )
    if own_cv(estimator) == "given":
        cv = estimator.cv
        if cv is None:
            found.append(f"{name} leaves out one row at a time, unpurged. Remove `store_cv_results`.")
        else:
            shuffles = getattr(cv, "shuffle", False) or is_a(cv, "BaseShuffleSplit", "_RepeatedSplits")
            found.append(
                f"{name} keeps the `cv` that it was given ({type(cv).__name__}), which "
                f"{'shuffles the rows' if shuffles else 'knows nothing of the label intervals'}. "
                "Give a number of folds instead, and they are purged."
            )
    grids = [getattr(estimator, key, None) for key in ("param_grid", "param_distributions")]
    choices = [
        list(grid.values())
        for given in grids
        for grid in (given if isinstance(given, list) else [given])
        if isinstance(grid, dict)
    ]
    for child in [*children(estimator), *_estimators_in(choices)]:
        if resamples(estimator) and needs_guard(child, rows):
            found.append(
                f"{name} fits {type(child).__name__} on rows of its own choosing, so the splits inside that "
                f"are not purged. Turn off its early stopping or inner folds, or do without {name}."
            )
        found += unguarded(child, rows)
    return list(dict.fromkeys(found))
