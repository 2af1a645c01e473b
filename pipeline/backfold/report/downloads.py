"""A figure's data as a file to download, and a chart's as a table to read."""

from base64 import b64encode
from typing import NamedTuple

import pandas as pd

from backfold.report import wording as say
from backfold.report.charts import kit
from backfold.report.charts.kit import Chart
from backfold.report.columns import shared_places
from backfold.report.sections import Cell, Table
from backfold.report.spreadsheet import as_csv

MOST_ROWS, _LISTED_WHOLE, _SAMPLED = 2500, 25, 12
_TIMES = ("Time", "From", "To")


class Download(NamedTuple):
    label: str
    address: str


def download(figure: Chart | Table, most_rows: int = MOST_ROWS) -> Download | None:
    """A table that brings no data gives its text."""
    data = figure.data
    if data is None and isinstance(figure, Table):
        texts = [[cell if isinstance(cell, str) else cell.text for cell in row] for row in figure.rows]
        data = pd.DataFrame(texts, columns=list(figure.columns))
    if data is None:
        return None
    part = f" (the first {most_rows:,} of {len(data):,} rows)" * (len(data) > most_rows)
    # Without the byte order mark, Excel misreads all but ASCII.
    content = as_csv(data.head(most_rows)).encode("utf-8-sig", "replace")
    return Download(
        f"Download CSV{part}", f"data:text/csv;charset=utf-8;base64,{b64encode(content).decode()}"
    )


def values_table(chart: Chart) -> Table | None:
    if (data := chart.data) is None:
        return None
    reading = chart.about_data
    if len(data) > _LISTED_WHOLE:
        reading = f"These are {_SAMPLED} evenly spaced rows of the {len(data):,} in the CSV. {reading}"
        data = data.iloc[kit.evenly(len(data), _SAMPLED)]
    kinds = {name: "M" if name in _TIMES else column.dtype.kind for name, column in data.items()}
    floats = [data[name] for name, kind in kinds.items() if kind == "f"]
    varying = [column for column in floats if column.nunique() > 1] or floats
    # Values that lie close together need further decimals to be told apart.
    places = max(shared_places(*varying), shared_places(*([one.max() - one.min()] for one in varying)) - 1)

    def text(value: object, kind: str) -> str:
        if kind in "fiu":
            return say.number(value, places if kind == "f" else 0) if say.known(value) else say.MISSING
        return say.MISSING if pd.isna(value) else say.moment(value) if kind == "M" else say.clipped(value, 80)

    rows = [list(map(Cell, map(text, row, kinds.values()))) for row in data.itertuples(index=False)]
    numeric = [at for at, kind in enumerate(kinds.values()) if kind in "fiu"]
    return Table(f"Values of: {chart.title}", reading, list(kinds), rows, numeric)
