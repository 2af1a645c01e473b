"""Finds the columns that say which series a row belongs to."""

import re
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from backfold.io.columns import find_column, matches
from backfold.scaffold.prompting import Prompter
from backfold.scaffold.request import NONE

_SERIES = r"ticker|symbol|entity|asset|device|station|sensor|machine|permno"
_SERIES_NAME = re.compile(rf"(?:{_SERIES})[\W_]?(?:id|name)?", re.IGNORECASE)
_ENTITY_NAME = re.compile(rf"{_SERIES}|store|shop|item|product|sku|unit|(?:\b|_)id\b", re.IGNORECASE)
_DATE_PART_NAME = re.compile(r"quarter|qtr|month|week|day|hour", re.IGNORECASE)
_MOST_COLUMNS, _MOST_PARTS = 8, 3
_FEWEST_ROWS = 10
_MANY_REPEATS, _FEW = 0.3, 20


def entity_columns(frame: pd.DataFrame, text: str) -> tuple[str, ...]:
    """A column's own name may hold a comma."""
    if matches(text, frame.columns):
        return (find_column(frame, text, "--entity"),)
    names = [] if text.casefold() == NONE else text.split(",")
    return tuple(find_column(frame, name.strip(), "--entity") for name in names)


def choose_entity(frame: pd.DataFrame, times: pd.Series, prompter: Prompter) -> tuple[str, ...]:
    """The fewest columns that tell apart the rows of one time, by their names and then their values."""
    if not (found := _best_columns(frame, times)):
        return ()
    question = "Which column says which series a row belongs to? Join several with commas, or type none"
    why = f"Each {' with '.join(map(repr, found))} is an entity, with a series of its own."
    return prompter.confirm(question, ",".join(found), "--entity", why, partial(entity_columns, frame))


def _best_columns(frame: pd.DataFrame, times: pd.Series) -> tuple[str, ...]:
    step, repeats = pd.factorize(times)[0].astype(np.int64), int(times.duplicated().sum())
    coded = {
        str(name): pd.factorize(column, use_na_sentinel=False)[0].astype(np.int64)
        for name, column in frame.items()
        if (repeats or _SERIES_NAME.fullmatch(str(name)))
        and (column.dtype.kind not in "fMmb" or _SERIES_NAME.fullmatch(str(name)))
        and not _DATE_PART_NAME.fullmatch(str(name))
        # The ticker NA is read as missing at first.
        and (not column.hasnans or _SERIES_NAME.fullmatch(str(name)))
    }
    coded = {name: codes for name, codes in coded.items() if 1 < codes.max() + 1 <= len(frame) / 2}
    few = sorted(coded, key=lambda name: (not _ENTITY_NAME.search(name), coded[name].max()))[:_MOST_COLUMNS]
    many, fitting = repeats >= _MANY_REPEATS * len(frame), []
    for size in range(1, (_MOST_PARTS if many else 1) + 1):
        for parts in combinations([name for name in coded if size == 1 or name in few], size):
            codes = coded[parts[0]]
            for part in parts[1:]:
                codes = pd.factorize(codes * len(frame) + coded[part])[0]
            count = int(codes.max()) + 1
            # Almost any column tells a few tied rows apart, by chance.
            credible = many or _SERIES_NAME.fullmatch(parts[0]) or count <= _FEW <= repeats
            unnamed = [name for name in parts if not _ENTITY_NAME.search(name)]
            if not credible or count * (_FEWEST_ROWS if unnamed else 2) > len(frame):
                continue
            # A few rows may stand twice, unless the parts might as well be measurements.
            numbers = sum(frame[name].dtype.kind in "iu" for name in unnamed)
            left = int(pd.Index(step * count + codes).duplicated().sum())
            if left <= (0 if numbers else 0.01 * repeats):
                fitting.append((numbers, left, len(unnamed), count, parts))
        if fitting:
            return min(fitting)[-1]
    return ()
