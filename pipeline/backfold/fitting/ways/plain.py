"""Clone-and-fit: the reference that every other way is held to."""

from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from backfold.data.table import Table
from backfold.fitting.forecasting import forecast_with
from backfold.fitting.inputs import needs_names
from backfold.fitting.training import fit_model
from backfold.fitting.workbench import Workbench


class Plain:
    name = "plain"
    reason = "each candidate is cloned and fitted"

    def family(self, estimator: Any, table: Table) -> Hashable:
        return id(estimator)

    def forecasts(self, estimators: Sequence[Any], bench: Workbench) -> np.ndarray:
        (estimator,) = estimators
        named = needs_names(estimator, bench.table.features)
        # Copies, because an estimator may write into what it is given.
        sample = bench.sample(named)
        own = replace(
            sample,
            features=sample.features.copy(),
            target=sample.target.copy(),
            weight=deepcopy(sample.weight),
        )
        model = fit_model(clone(estimator), own)
        return forecast_with(model, bench.test_features(named).copy(), bench.table.classes)[None]


PLAIN = Plain()
