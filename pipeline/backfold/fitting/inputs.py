"""What form of features an estimator gets."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from backfold.data.table import Features
from backfold.fitting.categories import with_native_categories
from backfold.private_apis import output_config
from backfold.study.estimators import parts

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
    return output_config(part) is not None or any(isinstance(value, dict | list | tuple) for value in named)


def with_encoder(estimator: Any, features: Features) -> Any:
    """Puts an encoder of the table's text features in front of a library's model.

    Boosters get categories, which they split on natively. Other models get one-hot columns.
    """
    if features.others is None or any(_reads_text(part) for part in parts(estimator)):
        return estimator
    steps = estimator.steps if isinstance(estimator, Pipeline) else [("model", estimator)]
    if getattr(steps[0][1], "categorical_features", "from_dtype") not in ("from_dtype", None):
        return estimator
    text, (name, model) = list(features.others), steps[-1]
    early = [step for _, step in steps[:-1] if step not in (None, "passthrough")]
    if native := with_native_categories(early, model, text):
        return Pipeline([(ENCODER_STEP, native[0]), (name, native[1])])
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False)
    encoder = ColumnTransformer([("text", one_hot, text)], remainder="passthrough")
    return Pipeline([(ENCODER_STEP, encoder), *steps])


def _reads_text(part: Any) -> bool:
    kind = type(part)
    if kind.__module__.startswith("catboost."):
        return bool({"cat_features", "text_features"} & part.get_params().keys())
    return not kind.__module__.startswith((*_NAME_BLIND, "backfold.")) or kind.__name__ in _READ_TEXT
