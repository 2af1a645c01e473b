"""Scores `column` and `function` models, whose predictions lie in the table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from backfold.data.predictions import Predictions
from backfold.data.table import Table
from backfold.fitting.fold_data import FoldData
from backfold.fitting.pipeline_spec import PipelineSpec
from backfold.fitting.predicting import margin_forecast
from backfold.metrics.outcomes import DECISION_SCORE, VALUE


@dataclass(frozen=True)
class Precomputed:
    """What workers get in place of such a model, so that its function stays in the driver."""

    candidate: int


class PrecomputedPath:
    name = "precomputed"
    reason = "its predictions need no fit, so they are made once"
    exact = False

    def family(self, spec: PipelineSpec, table: Table) -> Hashable | None:
        return self.name if isinstance(spec.model, Precomputed) else None

    def forecasts(self, specs: Sequence[PipelineSpec], fold_data: FoldData) -> list[np.ndarray]:
        table, index = fold_data.table, fold_data.test_index
        return [
            as_forecast(table.predictions[one.model.candidate].take(index), table.classes) for one in specs
        ]


PRECOMPUTED = PrecomputedPath()


def as_forecast(predictions: Predictions, classes: np.ndarray | None) -> np.ndarray:
    """In the layout of `metrics.outcomes`. Every row must have a prediction."""
    numbers = predictions.numbers.T
    if classes is None:
        return numbers
    every = np.arange(len(classes))
    if predictions.kind == "scores":
        return margin_forecast(2, every, numbers, None)
    if predictions.kind == "probabilities":
        chances = np.vstack([1 - numbers, numbers]) if len(numbers) == 1 else numbers
        margins = chances[1:] - 0.5 if len(classes) == 2 else chances
        return margin_forecast(len(classes), every, margins, chances)
    forecast = np.full((2 + len(classes), numbers.shape[1]), np.nan)
    forecast[[VALUE, DECISION_SCORE]] = numbers
    return forecast
