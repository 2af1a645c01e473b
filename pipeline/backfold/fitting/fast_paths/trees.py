"""A lone decision tree, whose checks of its input cost more than a small fit does."""

from collections.abc import Hashable, Sequence

import numpy as np
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from backfold.data.table import Features, Table
from backfold.fitting.fast_paths.interface import Declined, check_params, is_exactly
from backfold.fitting.fast_paths.moments import slabs
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import class_forecast

_REGRESSORS = (DecisionTreeRegressor, ExtraTreeRegressor)
_CLASSIFIERS = (DecisionTreeClassifier, ExtraTreeClassifier)
_UNDERSTOOD = (
    *("criterion", "splitter", "max_depth", "min_samples_split", "min_samples_leaf", "max_features"),
    *("min_weight_fraction_leaf", "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha", "class_weight"),
    "random_state",
)


class TreesPath:
    name = "trees"
    reason = "a split's rows are converted and checked once for all trees"
    exact = True

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        model = spec.model
        if not is_exactly(model, *_REGRESSORS if table.classes is None else _CLASSIFIERS):
            return None
        if spec.transformers or spec.named:
            raise Declined("a tree checks what other steps hand it")
        check_params(model, _UNDERSTOOD)
        if model.criterion == "poisson":
            raise Declined("the Poisson criterion checks the target")
        return id(spec)

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray]:
        (spec,) = specs
        if (rows := fold_data.keep("tree rows", lambda: _rows(fold_data))) is None:
            raise Declined("values are missing")
        train, target, weight, test = rows
        tree = spec.clone(spec.model)
        with spec.validated():
            if isinstance(tree.random_state, int):
                # Seeding a generator again takes a tenth of the time that making one does.
                generator = fold_data.keep("generator", np.random.RandomState)
                generator.seed(tree.random_state)
                tree.random_state = generator
            tree.fit(train, target, sample_weight=weight, check_input=False)
        if (classes := fold_data.table.classes) is None:
            return [tree.predict(test, check_input=False)[None]]
        proba = tree.predict_proba(test, check_input=False)
        return [class_forecast(classes, tree.classes_, tree.classes_[proba.argmax(axis=1)], proba, None)]


def _rows(fold_data: FoldData) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray] | None:
    """None if a value is missing, which a tree learns of only through its checks."""
    table, index = fold_data.table, fold_data.train_index
    train, test = (_single(table.features, rows) for rows in (index, fold_data.test_index))
    if not np.isfinite(train.sum(dtype=float) + test.sum(dtype=float)):
        return None
    return train, table.labels(index), table.training_weights(index), test


def _single(features: Features, index: np.ndarray) -> np.ndarray:
    rows = np.empty((len(index), features.width), np.float32)
    for span, part in slabs(index, features.width):
        rows[span] = features.matrix(part)
    return rows
