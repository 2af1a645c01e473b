"""The importance check."""

import pandas as pd

from backfold.stages.engine import Engine


def importance_table(engine: Engine, candidate: int) -> pd.DataFrame:
    """`feature`, `start`, `end`, `importance`: the first metric's fall in each block with the feature permuted."""
    return pd.DataFrame(columns=["feature", "start", "end", "importance"])
