"""What form of features an estimator gets."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from backfold.data.table import Features
from backfold.study.candidates import parts

MAX_CATEGORIES = 64
ENCODER_STEP = "encode_text"
_NAME_BLIND = ("sklearn.", "lightgbm.", "xgboost.")
_READ_NAMES = {"ColumnTransformer", "FunctionTransformer"}
_NAMING_PARAMS = ("categorical_features", "monotonic_cst", "monotone_constraints", "interaction_constraints")
_READ_TEXT = {"ColumnTransformer", "FunctionTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"}


def needs_names(estimator: Any, features: Features) -> bool:
    """Whether it gets a DataFrame. An array is quicker to check, so it goes where names cannot matter."""
    return features.others is not None or any(_reads_names(part) for part in parts(estimator))


def _reads_names(part: Any) -> bool:
    kind = type(part)
    if not kind.__module__.startswith(_NAME_BLIND) or kind.__name__ in _READ_NAMES:
        return True
    named = [getattr(part, name, None) for name in _NAMING_PARAMS]
    return hasattr(part, "_sklearn_output_config") or any(
        isinstance(value, dict | list | tuple) for value in named
    )


def with_encoder(estimator: Any, features: Features) -> Any:
    """Puts a one-hot encoder in front of a library's model that cannot read the table's text features."""
    if features.others is None:
        return estimator
    for part in parts(estimator):
        if (
            not type(part).__module__.startswith((*_NAME_BLIND, "backfold."))
            or type(part).__name__ in _READ_TEXT
        ):
            return estimator
    steps = estimator.steps if isinstance(estimator, Pipeline) else [("model", estimator)]
    if getattr(steps[0][1], "categorical_features", "from_dtype") not in ("from_dtype", None):
        return estimator
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False)
    encoder = ColumnTransformer([("text", one_hot, list(features.others))], remainder="passthrough")
    return Pipeline([(ENCODER_STEP, encoder), *steps])
