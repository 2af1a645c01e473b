"""The one interface of the ways to share work."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from backfold.data.table import Table
from backfold.fitting.workbench import Workbench


class Way(Protocol):
    name: str
    """Part of a stored fit's key, and shown by `plan`."""
    reason: str
    """What it shares, in a few words."""

    def family(self, estimator: Any, table: Table) -> Hashable | None:
        """Equal for estimators that it fits together; None for one that it cannot reproduce."""

    def forecasts(self, estimators: Sequence[Any], bench: Workbench) -> np.ndarray:
        """(estimators, fields, test rows) for members of one family. If it raises, each is fitted plainly."""
