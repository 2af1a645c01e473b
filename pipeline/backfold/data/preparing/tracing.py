"""Finds where each row that `prepare` returns came from, whatever it did to the order and the index."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd


def trace_rows(
    made: pd.DataFrame, index: pd.Index, given: pd.DataFrame, likely: Sequence[str]
) -> np.ndarray | None:
    """Each made row's position in `given`, or None where that cannot be told.

    The columns that came through unchanged tell it; `index` is only a guess. A column that was shifted in
    place misleads too, so the guess that most columns agree with wins, the `likely` ones' on a tie.
    """
    shared = [name for name in dict.fromkeys([*likely, *made]) if name in made and name in given]

    def agreeing(guess: np.ndarray) -> list[str]:
        return [name for name in shared if made[name].array.equals(given[name].array.take(guess))]

    def is_certain(guess: np.ndarray) -> bool:
        """Any other guess loses each agreeing column whose values all differ, and can gain only the rest."""
        names = agreeing(guess)
        others = len(shared) - len(names)
        telling = (name for name in names if _all_differ(given[name]))
        return not others or next(islice(telling, others, None), None) is not None

    claimed = _claimed(index, len(given))
    if claimed is not None and is_certain(claimed):
        return claimed
    matched = _matched(made, given, shared)
    if matched is not None and is_certain(matched):
        return matched
    guesses = [matched, claimed, _matched(made, given, shared[::-1])]
    return max((one for one in guesses if one is not None), key=lambda one: len(agreeing(one)), default=None)


def _is_plain(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufM"


def _all_differ(column: pd.Series) -> bool:
    """False also where sorting cannot tell."""
    if not _is_plain(column):
        return False
    ordered = np.sort(column.to_numpy())
    return bool((ordered[1:] > ordered[:-1]).all())


def _claimed(index: pd.Index, rows: int) -> np.ndarray | None:
    numbered = index.dtype.kind == "i" and index.is_unique and index.name is None
    if not numbered or index.equals(pd.RangeIndex(len(index))):
        return np.arange(rows) if len(index) == rows else None
    return index.to_numpy() if index.min() >= 0 and index.max() < rows else None


def _matched(made: pd.DataFrame, given: pd.DataFrame, names: list[str]) -> np.ndarray | None:
    """Joins on one column after another, passing over those that would leave a row with no match."""
    key, rows = np.zeros(len(given) + len(made), np.int64), len(given)
    for name in names:
        joint = _codes(given[name], made[name])
        # The codes of one column of plain numbers count up already.
        if key.any() or not (_is_plain(given[name]) and _is_plain(made[name])):
            joint += key * len(key)
            joint = pd.factorize(joint)[0]
        # Codes count up as values appear, so one that no given row has is greater than all theirs.
        if joint[rows:].max() <= joint[:rows].max():
            key = joint
            if key[rows - 1] == rows - 1:
                return key[rows:]
    if 2 * (key.max() + 1) < rows:
        return None
    # The few rows that no column tells apart are taken in turn.
    old, new = (
        pd.MultiIndex.from_arrays([part, pd.Series(part).groupby(part).cumcount()])
        for part in (key[:rows], key[rows:])
    )
    found = old.get_indexer(new)
    return found if found.min() >= 0 else None


def _codes(old: pd.Series, new: pd.Series) -> np.ndarray:
    both = pd.concat([old, new], ignore_index=True)
    return pd.factorize(both.astype("str") if both.dtype == object else both, use_na_sentinel=False)[0]
