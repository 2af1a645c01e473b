"""`column` and `function` models: their predictions need no fit."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from backfold.errors import InputError
from backfold.study.failures import failure_text


class UnfittedModel(BaseEstimator):
    """Stands where a candidate's estimator does. Its parameters name the trial in the ledger."""

    def __init__(
        self,
        column: str | None = None,
        function: Callable[..., Any] | None = None,
        params: dict[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        """Only lambdas and nested functions have a `name`. Stored ledgers' keys hold it, even as None."""
        self.column, self.function, self.params, self.name = column, function, params, name

    def call(self, table: pd.DataFrame) -> pd.DataFrame:
        """The function's answer, row for row: one column, or one for each class. `table` is left as it is."""
        assert self.function is not None
        try:
            made = self.function(table.reset_index(drop=True).copy(), **deepcopy(self.params or {}))
        except (Exception, SystemExit) as error:
            raise InputError(f"the function {failure_text(self.function, error)}") from error
        return _aligned(made, len(table))


def _aligned(made: Any, rows: int) -> pd.DataFrame:
    if isinstance(made, np.ma.MaskedArray):
        made = np.ma.filled(made.astype(object), np.nan)
    try:
        answer = pd.DataFrame(made) if np.ndim(made) else None
    except ValueError:
        answer = None
    if answer is None:
        raise InputError(
            f"the function must return a Series or an array with one prediction a row, not this "
            f"{type(made).__name__}."
        )
    if len(answer) != rows:
        raise InputError(
            f"the function returned {len(answer):,} predictions for {rows:,} rows. "
            "Return one a row, and NaN where there is none."
        )
    index = answer.index
    if index.dtype.kind not in "iu" or not index.sort_values().equals(pd.RangeIndex(rows)):
        raise InputError(
            "the function's answer does not have the table's index, so it cannot be matched with the rows. "
            "Keep the index (after `groupby`, use `transform`), or return an array in the table's order."
        )
    return answer.sort_index().reset_index(drop=True)
