"""Reads a target as numbers, or as positions among its classes."""

import numpy as np
import pandas as pd

from backfold.data.dtypes import decoded, holds_numbers
from backfold.data.numbers import as_numbers
from backfold.errors import InputError

MAX_CLASSES = 1000


def holds_classes(target: pd.Series) -> bool:
    """Text, or two whole numbers. More numbers than two may as well be counts."""
    values = decoded(target).infer_objects()
    if not holds_numbers(values):
        return pd.api.types.infer_dtype(values) == "string"
    distinct = values.unique()
    return len(distinct) == 2 and all(float(value).is_integer() for value in distinct)


def encode_target(target: pd.Series, name: str, classify: bool) -> tuple[np.ndarray, np.ndarray | None]:
    if target.dtype.kind == "f" and (infinite := int(np.isinf(target).sum())):
        raise InputError(
            f"The target {name!r} is infinite in {infinite:,} rows. "
            "Make them missing to leave them unlabelled."
        )
    if not classify:
        return as_numbers(target, "target"), None
    codes, classes = pd.factorize(np.asarray(target.astype(object).infer_objects()), sort=True)
    if len(classes) > MAX_CLASSES or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise InputError(
            f"The models are classifiers, but the target {name!r} has {len(classes):,} distinct values, such "
            f"as {classes[len(classes) // 2]}. Use regressors, "
            f"or cut it into at most {MAX_CLASSES} whole classes."
        )
    if len(classes) < 2:
        raise InputError(f"The target {name!r} holds one class only, {classes[0]}. A classifier needs two.")
    return codes, classes.astype(np.int64) if classes.dtype.kind == "f" else classes


def encode_as(target: pd.Series, name: str, classes: np.ndarray) -> np.ndarray:
    codes = pd.Index(classes.tolist(), object).get_indexer(pd.Index(target.tolist(), object))
    if (codes < 0).any():
        raise InputError(
            f"The target {name!r} holds {target[codes < 0].tolist()[0]!r}, which is none of the model's "
            f"classes {classes.tolist()}. Correct those rows, or run the study again with them."
        )
    return codes
