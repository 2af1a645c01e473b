"""What a whole table shows about how it is read, and a few of its rows may leave open."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from backfold.io.columns import all_matches
from backfold.io.times import date_order
from backfold.study.reading import ReadOptions


def settled_order(frame: pd.DataFrame, times: Iterable[str | None], options: ReadOptions) -> dict[str, str]:
    """A `date_format`, where a few dates could fit two. `times` names the columns that are read as dates."""
    if options.date_format or options.time_unit:
        return {}
    names = sorted(all_matches(filter(None, times), frame.columns))
    order = date_order([frame[name] for name in names if _holds_strings(frame[name])])
    return {"date_format": order} if order else {}


def for_later_files(frame: pd.DataFrame, times: Iterable[str | None], options: ReadOptions) -> dict[str, Any]:
    """The keys of `data.read` under which any rows of the same layout are read as these were."""
    text = tuple(str(name) for name, column in frame.items() if _holds_strings(column))
    stated = options.model_dump(exclude_defaults=True, exclude={"storage_options"})
    order = settled_order(frame, times, options).get("date_format")
    return stated | {"known_text": text} | ({"known_order": order} if order else {})


def _holds_strings(column: pd.Series) -> bool:
    """By the values. `is_text` goes by the type, so it takes in date objects and leaves out categories."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(values) == "string"
