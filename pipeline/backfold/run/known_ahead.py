"""Features that are read from the row that is forecast, such as a planned promotion."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from backfold.audit.findings import listed
from backfold.data.preparing.prepare import Prepared
from backfold.data.table import Features
from backfold.io.columns import find_column, matches
from backfold.run.forecast_times import ForecastTimes
from backfold.study.spec import Data

_MOST_MISSING = 0.1


def required_features(features: Features, cleared: Collection[str]) -> tuple[str, ...]:
    """The cleared ones, unless an empty cell is usual, as it is for a holiday's name."""

    def missing(name: str) -> float:
        if features.others is not None and name in features.others:
            return features.others[name].isna().mean()
        return np.isnan(features.numbers[:, features.numeric_names.index(name)]).mean()

    return tuple(name for name in features.names if name in cleared and missing(name) <= _MOST_MISSING)


def missing_ahead(
    rows: Prepared, data: Data, required: Sequence[str], times: ForecastTimes | None
) -> pd.DataFrame:
    """For each row and required feature, whether it is missing for a time beyond the table."""
    missing = pd.DataFrame(
        {name: rows.column(find_column(rows.frame, name, "model's features")).isna() for name in required},
        rows.times.index,
        dtype=bool,
    )
    if times and times.horizon and missing.to_numpy().any():
        return missing.where(times.label_ends(rows, data) > rows.times.max(), False, axis=0)
    return missing.iloc[:, :0]


def about_missing(missing: pd.DataFrame, rows: Prepared, data: Data) -> str | None:
    """Silent on the rows that only bring what is known in advance, from which nobody expects a forecast."""
    if data.label and len(names := matches(data.label.column, rows.frame.columns)) == 1:
        missing = missing[rows.column(names[0]).notna()]
    if not missing.to_numpy().any():
        return None
    count, names = missing.any(axis=1).sum(), [name for name in missing if missing[name].any()]
    return (
        f"No forecast is made from {count:,} of the latest rows, which lack {listed(names)}. For a value "
        "that is known in advance, add rows for the times to be forecast that hold it, with the target empty."
    )
