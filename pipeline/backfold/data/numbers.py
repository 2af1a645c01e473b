"""Reads a column whose role needs numbers."""

import numpy as np
import pandas as pd

from backfold.errors import InputError


def as_numbers(column: pd.Series, role: str) -> np.ndarray:
    if column.dtype.kind in "Mm":
        raise InputError(f"The {role} {column.name!r} holds times. Turn it into numbers in `prepare`.")
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        hint = "Use a classifier for classes." if role == "target" else "Name a numeric column."
        raise InputError(
            f"The {role} {column.name!r} must hold numbers, and holds {column.dropna().iloc[0]!r}. {hint}"
        ) from None
