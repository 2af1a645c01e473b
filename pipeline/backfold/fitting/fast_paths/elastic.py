"""Lasso and ElasticNet: scikit-learn's own coordinate descent, run on the moments in place of the rows."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import sklearn
from sklearn.linear_model import ElasticNet, Lasso, enet_path

from backfold.data.table import Table
from backfold.fitting.fast_paths.interface import Declined, check_params, is_exactly
from backfold.fitting.fast_paths.linear import Design, linear_family
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec

_FOLLOWED = ("alpha", "l1_ratio", "fit_intercept", "positive", "tol", "max_iter")
_WITHOUT_EFFECT = ("copy_X", "warm_start", "random_state", "precompute")


class ElasticNetPath:
    name = "descent"
    reason = "rows are summed once, and coordinate descent runs on the sums"
    exact = False

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        model = spec.model
        if table.classes is not None or not is_exactly(model, ElasticNet, Lasso):
            return None
        check_params(model, _FOLLOWED + _WITHOUT_EFFECT)
        if np.ndim(model.precompute):
            raise Declined("`precompute` is a matrix")
        if model.alpha == 0:
            raise Declined("with `alpha` 0 the answer may hang on rounding")
        return linear_family(spec, table)

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray]:
        design = Design(specs[0], fold_data)
        with sklearn.config_context(skip_parameter_validation=True):
            coefficients = np.array([_descend(design, spec.model) for spec in specs])
        return list(design.predict(coefficients, np.repeat(design.level, len(specs)))[:, None])


def _descend(design: Design, model: Any) -> np.ndarray:
    """From 0, as a lone fit starts: it then takes the same steps, and stops where that would."""
    # Given the products, `enet_path` reads only the rows' count and the target's norm: one row stands in.
    _, coefficients, _ = enet_path(
        np.zeros((1, len(design.gram))),
        np.sqrt(design.target_squares),
        l1_ratio=model.l1_ratio,
        alphas=[model.alpha * design.total_weight],
        precompute=design.gram,
        Xy=design.cross.ravel(),
        positive=model.positive,
        check_input=False,
        tol=model.tol,
        max_iter=model.max_iter,
    )
    return coefficients[:, 0]
