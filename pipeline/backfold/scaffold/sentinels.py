"""Finds numbers, such as -999, that stand for a missing value."""

import re

import numpy as np
import pandas as pd

from backfold.io.fixes import OptionNeeded
from backfold.scaffold.prompting import quoted_names

_NINES = re.compile(r"-?99+(?:\.9+)?|-9")
_ROUND = re.compile(r"-\d00+|-32768|-32767")
_FEWEST_VALUES = 10


def check_sentinels(frame: pd.DataFrame, missing: tuple[str, ...]) -> None:
    """Asks for `missing`. That applies to every column, so it has a rival where a column needs the number."""
    numbers = {str(name): column for name, column in frame.items() if column.dtype.kind in "if"}
    found = {name: marks for name, column in numbers.items() if (marks := _sentinels(column))}
    if not (values := sorted({value for marks in found.values() for value in marks})):
        return
    cells = sum(int(numbers[name].isin(marks).sum()) for name, marks in found.items())
    written = [int(value) if value.is_integer() else value for value in values]
    cause = (
        f"{' or '.join(map(str, written))} stands in {cells:,} cells of {quoted_names(found)}, "
        "far from the other values, as a mark for a missing value does."
    )
    fix = {"missing": [*missing, *written]}
    ordinary = [
        name
        for name, column in numbers.items()
        if any(
            (column == value).any() and not _stands_apart(value, column[~column.isin(values)])
            for value in values
        )
    ]
    if ordinary:
        cause += f" But in {quoted_names(ordinary)} it looks like a true value, which would be lost."
        raise OptionNeeded(cause, fix, {"missing": list(missing)})
    raise OptionNeeded(cause, fix)


def _sentinels(column: pd.Series) -> list[float]:
    """From the outside in, as one column may have several."""
    for value in map(float, (column.min(), column.max()) if column.notna().any() else ()):
        text = f"{value:.15g}"
        if _NINES.fullmatch(text) or (_ROUND.fullmatch(text) and (column == value).sum() >= 3):
            rest = column[column != value]
            if rest.nunique() >= _FEWEST_VALUES and _stands_apart(value, rest):
                return [value, *_sentinels(rest)]
    return []


def _stands_apart(value: float, rest: pd.Series) -> bool:
    if not len(rest := rest.dropna().astype(float)):
        return True
    gap, spread = (rest - value).abs().min(), np.ptp(rest.quantile([0.01, 0.99]))
    return bool(gap > spread or (value < -9 and rest.min() >= 0))
