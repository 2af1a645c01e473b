"""Entities that one column names, or several together."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from backfold.data.dtypes import as_categories, decoded
from backfold.io.columns import find_column

_MISSING = "\\N"


def joined_name(parts: Iterable[str | None]) -> str:
    r"""The parts with / between them. A part's own / and \ are escaped, so no two entities share a name."""
    return "/".join(
        _MISSING if part is None else part.replace("\\", "\\\\").replace("/", "\\/") for part in parts
    )


def find_entity(frame: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """The entity's columns, as the table spells them."""
    return list(dict.fromkeys(find_column(frame, name, "entity") for name in names))


def entity_of(frame: pd.DataFrame, columns: Sequence[str]) -> pd.Series | None:
    """Each row's entity: one column as it is, or the joined name of several, whatever their dtypes."""
    if len(columns) < 2:
        return frame[columns[0]] if columns else None
    parts, codes = [as_categories(frame[name]).cat for name in columns], np.zeros(len(frame), np.int64)
    for part in parts:
        codes = pd.factorize(codes * (len(part.categories) + 1) + part.codes.to_numpy() + 1)[0]
    first = _first_rows(codes)
    texts = [np.array([*part.categories, None], object)[part.codes.to_numpy()[first]] for part in parts]
    names = pd.Index(map(joined_name, zip(*texts, strict=True)), dtype="str")
    return pd.Series(pd.Categorical.from_codes(codes, names), frame.index, name="entity")


def part_table(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame | None:
    """`entity_COLUMN` for each part of a compound entity, in the table's own values, by joined name."""
    if len(columns) < 2:
        return None
    entity = entity_of(frame, columns)
    assert entity is not None
    some = frame[list(columns)].take(_first_rows(entity.cat.codes.to_numpy()))
    parts = {f"entity_{name}": _storable(column) for name, column in some.items()}
    return pd.DataFrame(parts).set_axis(entity.cat.categories)


def with_parts(table: pd.DataFrame, parts: pd.DataFrame | None) -> pd.DataFrame:
    """With the parts after its `entity` column, if it has one."""
    if parts is None or "entity" not in table:
        return table
    codes, names = pd.factorize(table["entity"])
    own = parts.take(parts.index.get_indexer(names)[codes]).set_axis(table.index)
    after = list(table).index("entity") + 1
    return pd.concat([table.iloc[:, :after], own, table.iloc[:, after:]], axis=1)


def _first_rows(codes: np.ndarray) -> np.ndarray:
    """Of codes that count up as they first appear."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _storable(column: pd.Series) -> pd.Series:
    """Parquet cannot hold a column that mixes numbers and text."""
    values = decoded(column).infer_objects()
    mixed = values.dtype == object and pd.api.types.infer_dtype(values).startswith("mixed")
    return as_categories(values).astype("str") if mixed else values
