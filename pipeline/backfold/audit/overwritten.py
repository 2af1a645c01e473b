"""Finds a column, such as a stored forecast, that was overwritten with the outcome in some of its rows."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from backfold.audit.findings import Finding
from backfold.audit.stretch import Stretch

_FEWEST_COPIES, _LEAST_SHARE, _BEYOND_CHANCE = 10, 0.02, 5


def overwritten(stretch: Stretch, skipped: Collection[str]) -> list[Finding]:
    """Only labels that had not occurred before count, since an honest lag repeats a price that stays."""
    table = stretch.table
    if table.classes is not None:
        return []
    rows = np.sort(stretch.rows)
    rows = rows[~pd.Index(table.target[rows]).duplicated()]
    errors, findings = table.features.matrix(rows) - table.target[rows, None], []
    for name, error in zip(table.features.numeric_names, errors.T, strict=True):
        copies, misses = int((error == 0).sum()), error[np.abs(error) > 0]
        if name in skipped or copies < max(_FEWEST_COPIES, _LEAST_SHARE * len(rows)) or not len(misses):
            continue
        # A cap is met exactly too, but is missed on one side only. Whole numbers also meet by chance.
        two_sided = 0.2 < (misses > 0).mean() < 0.8
        if two_sided and copies > _BEYOND_CHANCE * np.unique(misses, return_counts=True)[1].max():
            text = (
                f"{name!r} equals the target to the last digit in {copies / len(rows):.0%} of the rows "
                "with a new label, and misses it on both sides in the others, so it seems to have been "
                "overwritten with the outcome. Use the values that it had at each row's time. If it did "
                "have these, list it in `data.cleared`."
            )
            findings.append(Finding("overwritten", "leak", text, (name,)))
    return findings
