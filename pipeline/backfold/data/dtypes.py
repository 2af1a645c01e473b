"""Makes equal values equal, whichever dtype holds them."""

from collections import defaultdict
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype

from backfold.errors import InputError


def holds_numbers(column: pd.Series) -> bool:
    """Booleans count, also where a gap has made objects of them. Categories do not."""
    if column.dtype == object:
        return infer_dtype(column) == "boolean"
    return not _is_categorical(column) and (is_numeric_dtype(column) or is_bool_dtype(column))


def _is_categorical(column: pd.Series) -> bool:
    arrow = getattr(column.dtype, "pyarrow_dtype", None)
    return isinstance(column.dtype, pd.CategoricalDtype) or isinstance(arrow, pa.DictionaryType)


def decoded(column: pd.Series) -> pd.Series:
    """The values of a categorical column, in a dtype of their own."""
    return column.astype(object).convert_dtypes() if _is_categorical(column) else column


def as_categories(column: pd.Series, known: list[str] | None = None) -> pd.Series:
    """Categories of text, in which 1 and 1.0 are both "1".

    The `known` categories come first, and a value that spells the same number as one of them becomes it.
    """
    codes, values = pd.factorize(column)
    texts = category_texts(values)
    if known:
        texts = _matched(texts, known, column.name, exact=infer_dtype(np.asarray(values)) == "string")
    categories = pd.Index([*(known or ()), *sorted(set(texts).difference(known or ()))], dtype="str")
    codes = np.append(categories.get_indexer(texts), -1)[codes]
    return pd.Series(pd.Categorical.from_codes(codes, categories), column.index, name=column.name)


def category_texts(values: pd.Index | pd.Series) -> list[str]:
    # NumPy's own scalars, because a float32 of 0.1 gains digits as a Python float.
    return [_text(value) for value in (values if values.dtype.kind in "Mm" else np.asarray(values))]


def _text(value: Any) -> str:
    whole = isinstance(value, float | np.floating | Decimal) and float(value).is_integer()
    return str(int(value) if whole and int(value) == value else value)


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _matched(texts: list[str], known: list[str], name: Any, exact: bool) -> list[str]:
    """`exact` says that the values came as text, so that "1" is not "01" where both are known."""
    by_number, spelt = defaultdict(list), set(known)
    for category in known:
        if (number := _number(category)) is not None:
            by_number[number].append(category)
    matched = []
    for text in texts:
        number = None if exact and text in spelt else _number(text)
        equal = [] if number is None else by_number[number]
        if len(equal) > 1:
            raise InputError(
                f"{name!r} holds {text}, which could be the model's category {equal[0]!r} or {equal[1]!r}. "
                "Give the column as text, spelt as it was in the study."
            )
        matched.append(equal[0] if equal else text)
    return matched


def value_dtypes(frame: pd.DataFrame) -> dict[str, Any]:
    """The dtypes of the columns of numbers, times and text, which hold none of the values."""
    dtypes = {}
    for name, column in frame.items():
        values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
        if values.dtype.kind in "biufM":
            dtypes[str(name)] = values.dtype
        elif infer_dtype(values) == "string":
            dtypes[str(name)] = "str"
    return dtypes


def cast_like(column: pd.Series, dtype: Any) -> pd.Series:
    """The column in one of `value_dtypes`, if that changes none of its values."""
    values = decoded(column)
    if isinstance(dtype, str):
        return as_categories(values).astype("str") if holds_numbers(values) else column
    if values.dtype != dtype and (values.dtype.kind == "M" if dtype.kind == "M" else holds_numbers(values)):
        with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            cast = values.astype(dtype)
            known = values.notna()
            if cast.notna().equals(known) and (cast[known] == values[known]).all():
                return cast
        if dtype.kind == "M" and getattr(dtype, "tz", None) and values.dt.tz:
            return values.dt.tz_convert(dtype.tz)
    return column
