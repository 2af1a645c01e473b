"""One training set and the rows to predict, sliced once for all candidates."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from backfold.data.table import Table
from backfold.fitting.sample import Sample
from backfold.splits.rows import Rows
from backfold.study.scheme import Scheme

Value = TypeVar("Value")


@dataclass(eq=False)
class Workbench:
    table: Table
    scheme: Scheme
    train: Rows
    test_index: np.ndarray
    """The table positions to predict."""
    lasting: dict[Hashable, Any]
    """Kept on this worker for as long as the table is: what other training sets can use too."""
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def train_index(self) -> np.ndarray:
        return self.train.index(self.table.timeline)

    def keep(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` returns, made once for this training set."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def sample(self, named: bool) -> Sample:
        return self.keep(
            ("sample", named), lambda: Sample.of(self.table, self.train_index, self.scheme, named)
        )

    def test_features(self, named: bool) -> Any:
        features = self.table.features
        return self.keep(
            ("test", named), lambda: (features.frame if named else features.matrix)(self.test_index)
        )
