"""Finds where each row that `prepare` returns came from, whatever it did to the order and the index."""

from collections.abc import Sequence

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

    def agreement(guess: np.ndarray) -> int:
        return sum(made[name].array.equals(given[name].array.take(guess)) for name in shared)

    claimed = _claimed(index, len(given))
    if claimed is not None and agreement(claimed) == len(shared):
        return claimed
    guesses = [_matched(made, given, shared), claimed, _matched(made, given, shared[::-1])]
    return max((guess for guess in guesses if guess is not None), key=agreement, default=None)


def _claimed(index: pd.Index, rows: int) -> np.ndarray | None:
    numbered = index.dtype.kind == "i" and index.is_unique and index.name is None
    if not numbered or index.equals(pd.RangeIndex(len(index))):
        return np.arange(rows) if len(index) == rows else None
    return index.to_numpy() if index.min() >= 0 and index.max() < rows else None


def _matched(made: pd.DataFrame, given: pd.DataFrame, names: list[str]) -> np.ndarray | None:
    """Joins on one column after another, passing over those that would leave a row with no match."""
    key, rows = np.zeros(len(given) + len(made), np.int64), len(given)
    for name in names:
        joint = pd.factorize(key * len(key) + _codes(given[name], made[name]))[0]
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
