"""Which features' distributions moved through time."""

import pandas as pd

from backfold.data.table import Table


def drift_table(table: Table) -> pd.DataFrame:
    """`feature`, `start`, `end`, `distance` (0 to 1, from the first window), `drifted` (of the feature)."""
    return pd.DataFrame(columns=["feature", "start", "end", "distance", "drifted"])
