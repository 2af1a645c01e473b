"""Reads the column that says which rows may be trained on, scored and traded."""

import numpy as np
import pandas as pd

from backfold.errors import InputError

_WORDS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], True) | dict.fromkeys(
    ["0", "0.0", "-0.0", "false", "f", "no", "n", ""], False
)


def members(column: pd.Series) -> np.ndarray:
    """A missing value is outside the universe."""
    codes, values = pd.factorize(column.astype("str") if column.dtype == object else column)
    meanings = []
    for value in values.tolist():
        if (word := str(value).strip().lower()) not in _WORDS:
            raise InputError(
                f"The universe {column.name!r} holds {value!r}. Give true or false, 1 or 0, or yes or no; "
                "an empty value counts as false."
            )
        meanings.append(_WORDS[word])
    return np.array([*meanings, False])[codes]
