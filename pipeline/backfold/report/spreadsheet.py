"""CSV that a spreadsheet cannot take for formulas."""

import pandas as pd


def as_csv(table: pd.DataFrame) -> str:
    text = {
        name: column.astype("str").str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
        for name, column in table.items()
        if column.dtype.kind in "OUT"
    }
    return table.assign(**text).to_csv(index=False)
