"""CSV that a spreadsheet cannot take for formulas."""

import re

import pandas as pd

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def as_csv(table: pd.DataFrame) -> str:
    safe = table.copy(deep=False)
    for at, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "OUT":
            safe.isetitem(at, column.astype("str").str.replace(_FORMULA, r"'\1", regex=True))
    return safe.to_csv(index=False, header=[re.sub(_FORMULA, r"'\1", str(name)) for name in table])
