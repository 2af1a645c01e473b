"""Turns new rows into the features that a saved model learned."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.dtypes import as_categories, cast_like, decoded, holds_numbers
from backfold.data.preparing.lookback import Lookback
from backfold.data.preparing.prepare import Prepared, in_time_order, prepare_rows, take_rows, time_names
from backfold.data.table import Features
from backfold.data.universe import members
from backfold.errors import InputError
from backfold.io.columns import find_column, matches
from backfold.io.settling import settled_order
from backfold.io.times import parse_times
from backfold.io.values import check_values
from backfold.study.spec import Data


def prepare_new_rows(
    frame: pd.DataFrame,
    data: Data,
    prepare: Callable[..., Any] | None,
    dtypes: dict[str, Any],
    lookback: Lookback | None,
    cutoff: Any,
    price: str | None,
) -> tuple[Prepared, int]:
    """The prepared rows that have enough history, and how many others there were."""
    frame = _input_like(frame, data, dtypes)
    history = in_time_order(frame, data)[1] if lookback and lookback.of_input else None
    if lookback and history:
        _check_times(history, cutoff)
        lookback.require(history)
    rows = prepare_rows(frame, data, prepare, price)
    _check_times(rows, cutoff)
    if lookback is None:
        return rows, 0
    if history is None:
        lookback.require(rows)
    kept = np.flatnonzero(~lookback.lacking(history or rows, rows))
    if not len(kept):
        raise InputError(f"No row has enough history. {lookback.describe()} Add the earlier rows.")
    return take_rows(rows, kept), len(rows.row) - len(kept)


def with_own_date_order(data: Data, frame: pd.DataFrame) -> Data:
    """An order that the whole table shows holds for each column, and for the rows that `prepare` keeps."""
    if data.read.known_order and (
        own := settled_order(frame, [time_names(data)[0], data.label_end], data.read)
    ):
        return data.model_copy(
            update={"read": data.read.model_copy(update={"known_order": own["date_format"]})}
        )
    return data


def in_universe(rows: Prepared, data: Data) -> np.ndarray:
    if data.universe is None:
        return np.ones(len(rows.row), bool)
    member = members(rows.column(find_column(rows.frame, data.universe, "universe")))
    if not member.any():
        raise InputError(f"The universe {data.universe!r} is true in no row, so there is nothing to predict.")
    return member


def _input_like(frame: pd.DataFrame, data: Data, dtypes: dict[str, Any]) -> pd.DataFrame:
    """In the types that `prepare` was written for: a time's hour depends on its zone, for one."""
    frame = frame.copy(deep=False)
    times = matches(data.time, frame.columns) if isinstance(data.time, str) else []
    for name in frame.columns.intersection(list(dtypes)):
        column = parse_times(frame[name], data.read) if name in times else frame[name]
        frame[name] = cast_like(column, dtypes[name])
    return frame


def _check_times(rows: Prepared, cutoff: Any) -> None:
    kinds = [
        (isinstance(one, pd.Timestamp), getattr(one, "tz", None) is None) for one in (rows.times[0], cutoff)
    ]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"The times are {rows.times.dtype}, unlike the model's, such as {cutoff}. Give the same kind of "
            "time, with a zone only if the model's have one."
        )


def features_like(
    rows: Prepared, data: Data, dtypes: dict[str, Any], categories: dict[str, list[str]] | None
) -> Features:
    """The features in the model's types, and with its categories."""
    given = {name: rows.column(find_column(rows.frame, name, "model's features")) for name in dtypes}
    text = [name for name, dtype in dtypes.items() if str(dtype) == "category"]
    numbers = {name: _numbers(given[name], data) for name in dtypes if name not in text}
    features = Features.of(pd.DataFrame(numbers, rows.times.index), np.arange(len(rows.row)))
    others = {name: _categories(given[name], categories and categories[name]) for name in text}
    found = {name: features.dtypes.get(name, "category") for name in dtypes}
    return Features(found, features.numbers, pd.DataFrame(others) if text else None).like(dtypes)


def _numbers(column: pd.Series, data: Data) -> pd.Series:
    values = decoded(column)
    if not holds_numbers(values) and values.notna().any():
        check_values(values.to_frame(), data.read)
        raise InputError(
            f"The model learned {column.name!r} as numbers, and here it is {column.dtype}. Convert it."
        )
    return pd.Series(values.to_numpy(float, na_value=np.nan))


def _categories(column: pd.Series, known: Any) -> pd.Series:
    if known is not None:
        return as_categories(column, known)
    # A file of an earlier version lists no categories, and its model learned them as pandas spells them.
    if pd.api.types.is_numeric_dtype(column) and column.notna().any():
        raise InputError(
            f"The model learned {column.name!r} as text, and here it is {column.dtype}. Convert it."
        )
    return column.astype("str").astype("category")
