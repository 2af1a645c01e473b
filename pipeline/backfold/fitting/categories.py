"""Encodes text features for the models that cannot read them."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

from backfold.data.table import Features
from backfold.fitting.traits import HISTOGRAM_BOOSTERS, LIBRARIES, is_search
from backfold.study.estimators import children, is_a, is_resampling_pipeline, parts

ENCODER_STEP = "encode_text"
_MAX_CATEGORIES = 64
_READ_TEXT = {
    *("ColumnTransformer", "FunctionTransformer", "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"),
    *("SMOTEN", "SMOTENC"),
}
# Each treats a column by itself, so it loses nothing when the text goes round it.
_COLUMNWISE = (
    *("SimpleImputer", "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
    *("QuantileTransformer", "PowerTransformer"),
)
# They hand a DataFrame to their models as it is, and so do the searches.
_WRAPPERS = (
    *("CalibratedClassifierCV", "FixedThresholdClassifier", "TunedThresholdClassifierCV", "TemporalEnsemble"),
    *("OneVsRestClassifier", "TransformedTargetRegressor", "VotingClassifier", "VotingRegressor"),
)


class CategoryEncoder(TransformerMixin, BaseEstimator):
    """Numbers the categories of the training rows. Any other category counts as missing.

    Past `max_categories`, the rarest share one number. With `fill_missing`, missing is a category too.
    The other columns go through `numeric_steps`.
    """

    def __init__(
        self,
        columns: Sequence[str] = (),
        numeric_steps: Sequence[Any] = (),
        max_categories: int | None = None,
        fill_missing: bool = False,
    ) -> None:
        self.columns, self.numeric_steps = columns, numeric_steps
        self.max_categories, self.fill_missing = max_categories, fill_missing

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.codes_ = {name: self._codes(X[name]) for name in self.columns}
        numbers, self.pipeline_ = X.drop(columns=list(self.columns)), None
        if self.numeric_steps and numbers.shape[1]:
            self.pipeline_ = make_pipeline(*map(clone, self.numeric_steps)).set_output(transform="pandas")
            self.pipeline_.fit(numbers, y)
        return self

    def _codes(self, column: pd.Series) -> pd.Series:
        counts = column.value_counts(sort=False)
        counts = counts[counts > 0].set_axis(counts.index[counts > 0].astype("str")).sort_index()
        common = np.full(len(counts), True)
        if self.max_categories and len(counts) > self.max_categories:
            common = counts.rank(method="first", ascending=False).to_numpy() < self.max_categories
        return pd.Series(np.where(common, common.cumsum() - 1, common.sum()), counts.index)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        numbers = X.drop(columns=list(self.columns))
        made = dict((numbers if self.pipeline_ is None else self.pipeline_.transform(numbers)).items())
        for name, learned in self.codes_.items():
            given, count = X[name].astype("category").cat, learned.nunique()
            missing = count if self.fill_missing else -1
            codes = np.append(learned.reindex(given.categories, fill_value=missing), missing)[given.codes]
            # XGBoost refuses a column without categories.
            made[name] = pd.Categorical.from_codes(codes, np.arange(max(count + self.fill_missing, 1)))
        # In the input's order, which constraints on the features may count on.
        names = [name for name in dict.fromkeys([*X, *made]) if name in made]
        return pd.DataFrame({_safe(name): made[name] for name in names}, X.index)


def _safe(name: str) -> str:
    """LightGBM and XGBoost refuse these characters in a feature's name."""
    return re.sub(r'[\[\]{}<":,%\n\r\t]', lambda found: f"%{ord(found[0]):02X}", name)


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
    # Steps before a CatBoost with `cat_features` may have been chosen to treat the text.
    listed = any(map(_listed_categories, parts(estimator)))
    if not (listed and early) and (native := with_native_categories(early, model, text, features.names)):
        return Pipeline([(ENCODER_STEP, native[0]), (name, native[1])])
    if listed:
        return estimator
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_CATEGORIES, sparse_output=False)
    encoder = ColumnTransformer([("text", one_hot, text)], remainder="passthrough")
    kind = type(estimator) if is_resampling_pipeline(estimator) else Pipeline
    return kind([(ENCODER_STEP, encoder), *steps])


def _reads_text(part: Any) -> bool:
    kind = type(part)
    if is_a(part, "CatBoost") and part.get_params().keys() & {"text_features", "embedding_features"}:
        return True
    return not kind.__module__.startswith((*LIBRARIES, "backfold.")) or kind.__name__ in _READ_TEXT


def _listed_categories(part: Any) -> Sequence[int | str]:
    return (is_a(part, "CatBoost") and part.get_params().get("cat_features")) or ()


def with_native_categories(
    early: list[Any], model: Any, text: list[str], names: Sequence[str] = ()
) -> tuple[CategoryEncoder, Any] | None:
    """The step that replaces the `early` ones, and the model set to read it. None if it cannot.

    `names` are those of all features.
    """
    if not (all(is_a(step, *_COLUMNWISE) for step in early) and all(map(_splits_natively, _models(model)))):
        return None
    model = clone(model)
    boosters = _models(model)
    for booster in boosters:
        if is_a(booster, "XGBModel"):
            booster.set_params(enable_categorical=True)
        elif is_a(booster, "CatBoost"):
            by_position: dict[int | str, str] = dict(enumerate(names))
            listed = [by_position.get(one, str(one)) for one in _listed_categories(booster)]
            # A tuple, because CatBoost cannot be cloned with a list.
            booster.set_params(cat_features=tuple(map(_safe, dict.fromkeys([*text, *listed]))))
    limit = min((one.max_bins for one in boosters if is_a(one, *HISTOGRAM_BOOSTERS)), default=None)
    return CategoryEncoder(text, early, limit, any(is_a(one, "CatBoost") for one in boosters)), model


def _models(model: Any) -> list[Any]:
    wraps = is_search(model) or is_a(model, *_WRAPPERS)
    inner = [child for child in children(model) if wraps and hasattr(child, "predict")]
    return [leaf for child in inner for leaf in _models(child)] or [model]


def _splits_natively(model: Any) -> bool:
    if is_a(model, "XGBModel"):
        return model.booster != "gblinear" and model.tree_method != "exact"
    if is_a(model, *HISTOGRAM_BOOSTERS):
        return isinstance(model.categorical_features, str) and isinstance(model.max_bins, int | np.integer)
    return is_a(model, "LGBMModel", "CatBoost")
