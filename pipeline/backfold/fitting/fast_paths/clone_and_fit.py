"""Clone-and-fit: the reference that every other way is held to."""

from collections.abc import Hashable, Sequence

import numpy as np

from backfold.data.table import Table
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import forecast_with
from backfold.fitting.training import fit_model


class CloneAndFit:
    name = "plain"
    reason = "no faster way is known for this kind of model"
    exact = True

    def family(self, spec: PipelineSpec, table: Table) -> Hashable:
        return id(spec)

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray]:
        (spec,) = specs
        transformed = fold_data.transformed(spec.stages, spec.named)
        with spec.unfitted() as model:
            fit_model(model, transformed.sample)
        return [forecast_with(model, transformed.test, fold_data.table.classes)]


CLONE_AND_FIT = CloneAndFit()
