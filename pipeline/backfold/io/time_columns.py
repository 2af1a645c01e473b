"""Tells from a column's values whether it holds times."""

import pandas as pd

from backfold.io.cells import MONTH
from backfold.io.values import is_text

_DATE = (
    r"\d[-/.]\d\d?[-/.]\d|^\d{4}(?:[-/]\d\d|[- ]?Q\d)$|^Q\d \d{4}"
    rf"|(?:^|[^a-z]){MONTH}[-.,/ ]*(?:\d[-.,/ ]+)?\d\d|^\d{{4}}[-/ ]{MONTH}"
)


def holds_times(column: pd.Series) -> bool:
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    return mostly_matches(column, f"(?i){_DATE}")


def holds_years(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and bool(column.between(1500, 2100).all() and not (column % 1).any())


def mostly_matches(column: pd.Series, pattern: str) -> bool:
    return is_text(column) and bool(column.head(200).dropna().astype(str).str.contains(pattern).mean() > 0.8)
