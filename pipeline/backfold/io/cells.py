"""Tells a row of values from a title, a header or a footer, by the text of its cells."""

import re
from contextlib import suppress
from datetime import datetime

from backfold.study.reading import ReadOptions

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE = re.compile(rf"(?=.*\d)(?:[\W\d]|(?<=\d)[tezq]|(?<=\d-)q|[ap]m\b|utc|{MONTH})+", re.IGNORECASE)
TIME_NAME = re.compile(
    r"date|time|period|datum|fecha|\b(?:day|week|month|year|data|ds|dt|ts|t)\b", re.IGNORECASE
)
_WORDS_IN_DATES = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]*day)?\b|^q(?=\d)|gmt", re.IGNORECASE)


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return len(cell) < 60 and bool(_VALUE.fullmatch(cell))


def value_column(
    names: list[str], row: list[str], around: list[list[str]], options: ReadOptions
) -> int | None:
    """A column in which a row holds a value, and no line around the rows does. Times are seldom missing."""
    columns = [
        j
        for j in range(len(names))
        if _has_value(row, j, options) and not any(_has_value(cells, j, options) for cells in around)
    ]
    return max(columns, key=lambda j: bool(TIME_NAME.search(names[j])), default=None)


def is_row(cells: list[str], options: ReadOptions) -> bool:
    """Whether a line that the options would pass over is a row, in a file with fewer lines around them."""
    return options.known_value_column is not None and _has_value(cells, options.known_value_column, options)


def _has_value(cells: list[str], column: int, options: ReadOptions) -> bool:
    """Wider than `is_value`, which must not take a heading such as Q1 2024 for a value."""
    cell = cells[column] if column < len(cells) else ""
    return is_value(_WORDS_IN_DATES.sub("", cell)) or _fits(cell, options.date_format)


def _fits(cell: str, date_format: str | None) -> bool:
    with suppress(ValueError, re.error):
        return bool(date_format and datetime.strptime(cell, date_format))
    return False
