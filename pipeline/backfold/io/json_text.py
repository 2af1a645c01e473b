"""JSON and JSON Lines to a frame of cells."""

import json
from typing import Any

import pandas as pd

from backfold.errors import InputError, suggest
from backfold.io.fixes import OptionNeeded


def json_cells(text: str, lines: bool, records: str | None) -> pd.DataFrame:
    """From a list of objects, or an object of columns. A nested object's keys become `outer.inner`."""
    if lines:
        numbered = enumerate(text.split("\n"))
        document = [_decoded(line, above) for above, line in numbered if line.strip()]
    else:
        document = _decoded(text, None)
    for key in records.split(".") if records else ():
        if not isinstance(document, dict) or key not in document:
            keys: list[str] = list(document) if isinstance(document, dict) else []
            raise InputError(f"has no key {key!r}, which `data.read.records` names. {suggest(key, keys)}")
        document = document[key]
    if _is_rows(document):
        return pd.json_normalize(document)
    if isinstance(document, dict):
        if holders := [".".join(filter(None, [records, key])) for key in document if _is_rows(document[key])]:
            choices = ({"records": key} for key in holders[:2])
            raise OptionNeeded(f"holds rows under {', '.join(map(repr, holders))}.", *choices)
        if _is_columns(document, dict) or _is_columns(document, list):
            return pd.DataFrame(document, dtype=object)
    raise InputError(
        'holds no list of rows, such as [{"date": "2024-01-31", "sales": 5}]. If they lie under a key, '
        'name it in `records` under `data.read`. From pandas, save with orient="records".'
    )


def _decoded(text: str, lines_above: int | None) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if lines_above is None and error.msg == "Extra data":
            raise OptionNeeded("holds several JSON values.", {"format": "jsonl"}) from None
        line = (lines_above or 0) + error.lineno
        raise InputError(f"line {line} is not JSON ({error.msg}, column {error.colno}). Mend it.") from None


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _is_columns(document: dict[str, Any], kind: Any) -> bool:
    columns = document.values()
    if not all(isinstance(column, kind) for column in columns) or len(set(map(len, columns))) != 1:
        return False
    cells = (cell for column in columns for cell in (column.values() if kind is dict else column))
    return not any(isinstance(cell, list | dict) for cell in cells)
