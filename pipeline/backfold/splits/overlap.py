"""Checks folds for overlapping labels. It shares no code with the purge, so that a fault there shows here."""

from collections.abc import Sequence

import numpy as np

from backfold.data.timeline import Timeline
from backfold.errors import BackfoldError
from backfold.splits.folds import Folds
from backfold.splits.rows import Rows


class OverlapCheck:
    """For folds on one timeline. It works on ranges: a fold costs the same however many rows it has."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline.without_unlabelled()
        end = self._timeline.end
        self._ends_ascend = bool((end[1:] >= end[:-1]).all())
        self._reach = end if self._ends_ascend else np.maximum.accumulate(end)

    def check(self, folds: Folds, name: str, inner: Sequence[Folds] = ()) -> None:
        """Raises if a split trains, or tunes in its `inner` folds, on labels that overlap its test blocks."""
        folds, inner = folds.without_unlabelled(), [one.without_unlabelled() for one in inner]
        barred_by_block = [] if folds.scheme.by_entity else [self._barred(one.rows) for one in folds.blocks]
        for split, fold in enumerate(folds.folds):
            used = [fold.train]
            if inner:
                self.check(inner[split], f"{name} {split}, inner split")
                used += [one.train for one in inner[split].folds]
                used += [block.rows for block in inner[split].blocks]
            if folds.scheme.by_entity:
                self._check_entities(used, folds.test_rows(split), f"{name} {split}")
                continue
            barred = np.concatenate([barred_by_block[block] for block in fold.blocks])
            for rows in used:
                if (row := self._first_shared(rows, barred)) is not None:
                    when = self._timeline.describe(self._timeline.time[row])
                    raise BackfoldError(
                        f"{name} {split} would learn from the row at {when}, whose label overlaps the test "
                        "rows. Nothing was fitted. This is a fault in backfold's purge: please report it."
                    )

    def _check_entities(self, used: Sequence[Rows], test: Rows, name: str) -> None:
        timeline, entity = self._timeline, np.asarray(self._timeline.entity)
        tested = np.bincount(entity[test.index(timeline)], minlength=len(timeline.entities)) > 0
        if any(tested[entity[rows.index(timeline)]].any() for rows in used):
            raise BackfoldError(
                f"{name} would learn from an entity that it tests. Nothing was fitted. "
                "This is a fault in backfold: please report it."
            )

    def _barred(self, test: Rows) -> np.ndarray:
        """(count, 2): ranges of the rows whose labels meet the stretch that the test rows' labels cover."""
        time, end = self._timeline.time, self._timeline.end
        if test.entities is None and self._ends_ascend:
            opens, closes = time[test.ranges[0, 0]], end[test.ranges[-1, 1] - 1]
        else:
            index = test.index(self._timeline)
            opens, closes = time[index[0]], end[index].max()
        earliest, inside = self._reach.searchsorted(opens), time.searchsorted(opens)
        after = time.searchsorted(closes, "right")
        if self._ends_ascend:
            return np.array([[earliest, after]])
        loose = earliest + np.flatnonzero(end[earliest:inside] >= opens)
        return np.vstack([np.column_stack([loose, loose + 1]), [inside, after]])

    def _first_shared(self, rows: Rows, barred: np.ndarray) -> int | None:
        starts, stops = rows.ranges.T
        met = starts.searchsorted(barred[:, 1]) > stops.searchsorted(barred[:, 0], "right")
        for start, stop in barred[met]:
            if len(shared := rows.clip(start, stop).index(self._timeline)):
                return int(shared[0])
        return None


def count_overlapping(timeline: Timeline, train: np.ndarray, test: np.ndarray) -> int:
    """The training rows whose label overlaps that of any test row. Both are ascending positions."""
    begun = timeline.time[test].searchsorted(timeline.end[train], "right")
    reach = np.maximum.accumulate(timeline.end[test])
    return int((reach[begun[begun > 0] - 1] >= timeline.time[train[begun > 0]]).sum())
