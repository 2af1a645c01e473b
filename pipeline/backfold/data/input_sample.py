"""Unbroken runs of the input's rows, from which the audit tells how the file's gaps were filled.

The table cannot show that: it lacks the unlabelled rows, and the columns that `prepare` made features of.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backfold.data.arrays import stable_order
from backfold.data.preparing.prepare import Prepared, in_time_order, time_names
from backfold.io.columns import all_matches
from backfold.study.spec import Data

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS, _RUNS = 20_000, 1000, 200_000, 10


@dataclass(frozen=True, eq=False)
class InputSample:
    """By entity, and then by time."""

    names: list[str]
    numbers: np.ndarray
    """(rows, numeric columns)."""
    row: np.ndarray
    """Each row's position in the input."""
    run: np.ndarray
    """The same for rows of one entity that follow each other."""


def sample_input(source: pd.DataFrame, rows: Prepared, data: Data) -> InputSample:
    """`rows` are what the study made of `source`."""
    if data.prepare:
        keys = all_matches([*time_names(data), *data.entity_names], source.columns)
        rows = in_time_order(source[sorted(keys)], data)[1] or rows
    taken = {*rows.time_columns, *rows.entity_columns}
    names = [name for name, dtype in source.dtypes.items() if dtype.kind in "iuf" and name not in taken]
    entity = np.zeros(len(rows.row), int) if (named := rows.entity) is None else pd.factorize(named)[0]
    count = np.clip(_MOST_CELLS // max(len(names), 1), _FEWEST_ROWS, _MOST_ROWS)
    at = np.arange(len(entity))
    if len(at) > count:
        length = count // _RUNS
        at = (np.linspace(0, len(at) - length, _RUNS, dtype=int)[:, None] + np.arange(length)).ravel()
    chosen = stable_order(entity)[at]
    run = np.r_[0, (np.diff(at) != 1) | (np.diff(entity[chosen]) != 0)].cumsum()
    # Where `prepare` makes both the time and new rows, their positions are not the input's.
    inside = rows.row[chosen] < len(source)
    row = rows.row[chosen][inside]
    numbers = source[names].take(row).to_numpy(float, na_value=np.nan)
    return InputSample(names, np.where(np.isinf(numbers), np.nan, numbers), row, run[inside])
