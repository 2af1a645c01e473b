"""The rows that one fit learns from."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from backfold.data.arrays import as_slice
from backfold.data.table import Table
from backfold.data.timeline import Timeline
from backfold.fitting.row_times import row_times
from backfold.study.scheme import Scheme


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows in time order, with their label intervals."""

    features: Any
    """An array or a DataFrame; after a transformer, whatever that returned."""
    target: np.ndarray
    """As the user gave it."""
    weight: np.ndarray | None
    timeline: Timeline
    scheme: Scheme
    """Whose purge and embargo also hold for any split made inside the fit."""
    timed: bool = True
    """False for the rows that a sampler has made up, whose timeline only counts them."""

    @classmethod
    def of(cls, table: Table, index: np.ndarray, scheme: Scheme, named: bool) -> "Sample":
        features = table.features.frame(index) if named else table.features.matrix(index)
        timeline = table.timeline.take(as_slice(index))
        return cls(features, table.labels(index), table.training_weights(index), timeline, scheme)

    def __len__(self) -> int:
        return len(self.timeline)

    def weighting(self) -> dict[str, Any]:
        """The weights as a fit's keyword, if there are any."""
        return {} if self.weight is None else {"sample_weight": self.weight}

    def intervals(self) -> pd.DataFrame:
        """Each row's `time`, `label_end` and, if there is one, `entity`, in the input's types."""
        frame = row_times(self.timeline, self.features)
        frame.insert(1, "label_end", self.timeline.clock.times(self.timeline.end))
        return frame

    def take(self, index: np.ndarray) -> "Sample":
        weight = None if self.weight is None else self.weight[index]
        return replace(
            self,
            features=_safe_indexing(self.features, index),
            target=self.target[index],
            weight=weight,
            timeline=self.timeline.take(index),
        )
