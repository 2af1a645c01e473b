"""Reads what a `column` or `function` model says as numbers."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from backfold.data.dtypes import as_categories, decoded, holds_numbers
from backfold.errors import InputError

Kind = Literal["values", "labels", "probabilities", "scores"]
# Probabilities that were rounded for a file do not quite add up to 1.
_ROUNDING = 0.005


@dataclass(frozen=True, eq=False)
class Predictions:
    """One candidate's, with NaN where a row has none."""

    kind: Kind
    numbers: np.ndarray
    """(rows, 1): a value, a class's position, or the greater of two classes' probability or score.

    Or (rows, classes): each class's probability.
    """

    @classmethod
    def of(cls, answer: pd.DataFrame, classes: np.ndarray | None, kind: Kind | None = None) -> "Predictions":
        """Without `kind`, the answer decides it."""
        kind = kind or kind_of(answer, classes)
        if classes is not None and answer.shape[1] != 1:
            return cls("probabilities", _probabilities(answer, classes))
        if answer.shape[1] != 1:
            raise InputError(f"it gives {answer.shape[1]} columns. Return one prediction a row.")
        column = answer.iloc[:, 0]
        if classes is not None and kind == "labels":
            position = _positions(column, classes)
            if len(unknown := column[position >= len(classes)]):
                raise InputError(
                    f"it predicts {unknown.tolist()[0]!r}, which is none of the target's classes "
                    f"({', '.join(map(str, classes[:12]))}). Give a class, or each class's probability."
                )
            return cls(kind, np.where(position < 0, np.nan, position)[:, None])
        numbers = _numbers(column)[:, None]
        return cls(kind, _within_0_and_1(numbers) if kind == "probabilities" else numbers)

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.numbers).any(axis=1)

    def take(self, index: np.ndarray | slice) -> "Predictions":
        return replace(self, numbers=self.numbers[index])


def kind_of(answer: pd.DataFrame, classes: np.ndarray | None) -> Kind:
    if classes is None:
        return "values"
    if answer.shape[1] != 1:
        return "probabilities"
    column = decoded(answer.iloc[:, 0])
    if len(classes) > 2 or not _is_numeric(column):
        return "labels"
    numbers = _numbers(column.dropna())
    # Predictions of 0 and 1 for the classes 0 and 1 mean the same as labels and as probabilities.
    if classes.tolist() != [0, 1] and np.isin(numbers, classes if classes.dtype.kind in "iuf" else []).all():
        return "labels"
    return "probabilities" if ((numbers >= 0) & (numbers <= 1)).all() else "scores"


def _is_numeric(column: pd.Series) -> bool:
    numeric = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
    return column.dtype.kind != "c" and (holds_numbers(column) or infer_dtype(column.dropna()) in numeric)


def _numbers(column: pd.Series) -> np.ndarray:
    column = decoded(column)
    if not _is_numeric(column) and column.notna().any():
        given = column.dropna().tolist()
        example = next((value for value in given if isinstance(value, str)), given[0])
        raise InputError(f"its predictions must be numbers, and one is {example!r}. Convert them.")
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if infinite := int(np.isinf(numbers).sum()):
        raise InputError(
            f"its prediction is infinite in {infinite:,} rows. Give NaN where there is no prediction."
        )
    return numbers


def _positions(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """-1 for a missing label, and past the last class for an unknown one."""
    known = as_categories(pd.Series(classes)).tolist()
    return as_categories(labels, known).cat.codes.to_numpy()


def _within_0_and_1(numbers: np.ndarray) -> np.ndarray:
    if len(outside := numbers[(numbers < 0) | (numbers > 1)]):
        raise InputError(f"its probabilities must lie from 0 to 1, and one is {outside[0]:g}.")
    return numbers


def _probabilities(answer: pd.DataFrame, classes: np.ndarray) -> np.ndarray:
    """An array's columns are in the classes' order; a DataFrame's are named by them."""
    position = _positions(pd.Series(answer.columns), classes)
    if sorted(position) != list(range(len(classes))):
        if not answer.columns.equals(pd.RangeIndex(len(classes))):
            raise InputError(
                f"its {answer.shape[1]} columns are not the target's {len(classes)} classes. Return one "
                f"prediction a row, or a column of probabilities for each of {', '.join(map(str, classes))}."
            )
        position = np.arange(len(classes))
    numbers = _within_0_and_1(np.column_stack([_numbers(answer.iloc[:, at]) for at in np.argsort(position)]))
    total = numbers.sum(axis=1, keepdims=True)
    if len(wrong := total[np.abs(total - 1) > min(_ROUNDING * len(classes), 0.1)]):
        raise InputError(f"a row's probabilities add up to {wrong[0]:g}. They must add up to 1.")
    return numbers / total
