"""Centred moments of rows, in parts that merge."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

_SLAB_VALUES = 2**16


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the features, the targets and an indicator for each of `gaps`, as columns side by side."""

    weight: float
    anchor: np.ndarray
    """Values from the rows. Measured from them, a constant column is exactly 0 and one near 1e9 keeps its
    digits. A missing value counts as its column's anchor, which is NaN if the column has no value."""
    offset: np.ndarray
    """The mean, less the anchor."""
    scatter: np.ndarray
    """Weighted sums of products about the mean."""
    gaps: np.ndarray = field(default_factory=lambda: np.empty(0, np.intp))
    """The features that have missing values."""

    @classmethod
    def of(cls, features: np.ndarray, targets: np.ndarray, weight: np.ndarray | None) -> "Moments":
        missing = np.isnan(features)
        gaps = np.flatnonzero(missing.any(axis=0) if missing.any() else ())
        indicators = missing if len(gaps) == missing.shape[1] else missing[:, gaps]
        rows = np.concatenate([features, targets, indicators], axis=1, dtype=float)
        shares = np.ones(len(rows)) if weight is None else weight
        anchor = rows[shares.argmax()].copy()
        if len(gaps):
            lacking = np.flatnonzero(np.isnan(anchor))
            present = ~missing[:, lacking].T * shares
            anchor[lacking] = np.where(present.any(axis=1), rows[present.argmax(axis=1), lacking], np.nan)
        rows -= anchor
        if len(gaps):
            rows.put(np.flatnonzero(np.isnan(rows)), 0)
        total = float(shares.sum())
        offset = shares @ rows / (total or 1)
        rows -= offset
        if weight is not None:
            rows *= np.sqrt(weight)[:, None]
        return cls(total, anchor, offset, rows.T @ rows, gaps)

    @classmethod
    def merged(cls, parts: "Sequence[Moments]") -> "Moments":
        if len(parts) == 1:
            return parts[0]
        parts = sorted(parts, key=lambda part: -part.weight)
        gaps = np.concatenate([part.gaps for part in parts])
        if len(gaps):
            gaps, fill = np.unique(gaps), parts[0].anchor[: parts[0]._own]
            for part in parts[1:]:
                fill = np.where(np.isnan(fill), part.anchor[: len(fill)], fill)
            parts = [part.filled(fill, gaps) for part in parts]
        weights = np.array([part.weight for part in parts])
        anchor, total = parts[0].anchor, float(weights.sum())
        offsets = np.array([part.anchor - anchor + part.offset for part in parts])
        offsets[:, np.isnan(anchor)] = 0
        offset = weights @ offsets / (total or 1)
        apart = (offsets - offset) * np.sqrt(weights)[:, None]
        scatter = apart.T @ apart
        for part in parts:
            scatter += part.scatter
        return cls(total, anchor, offset, scatter, gaps)

    @property
    def mean(self) -> np.ndarray:
        return self.anchor + self.offset

    @property
    def _own(self) -> int:
        """The columns before the indicators."""
        return len(self.anchor) - len(self.gaps)

    def filled(self, fill: np.ndarray, gaps: np.ndarray) -> "Moments":
        """With `fill` in place of the missing values, and indicators for `gaps`, which include its own.

        That adds a multiple of its indicator to each column, so no row is read.
        """
        own, mine = self._own, self.gaps
        size, indicators = own + len(gaps), own + gaps.searchsorted(mine)
        if len(gaps) == len(mine):
            anchor, offset, scatter = self.anchor.copy(), self.offset.copy(), self.scatter.copy()
        else:
            places = np.concatenate([np.arange(own), indicators])
            anchor, offset, scatter = np.zeros(size), np.zeros(size), np.zeros((size, size))
            anchor[places], offset[places], scatter[places[:, None], places] = (
                self.anchor,
                self.offset,
                self.scatter,
            )
        empty = np.isnan(anchor[mine])
        shift = np.where(empty, 0, fill[mine] - anchor[mine])
        anchor[mine[empty]] = fill[mine[empty]]
        if shift.any():
            offset[mine] += shift * (anchor[indicators] + offset[indicators])
            scatter[mine] += scatter[indicators] * shift[:, None]
            scatter[:, mine] += scatter[:, indicators] * shift
        return Moments(self.weight, anchor, offset, scatter, gaps)

    def take(self, columns: np.ndarray) -> "Moments":
        """Of some columns, which then count as complete."""
        scatter = self.scatter.take(columns, axis=0).take(columns, axis=1)
        return Moments(self.weight, self.anchor[columns], self.offset[columns], scatter)

    def of_features(self, columns: np.ndarray, width: int) -> "Moments":
        """Of some of its `width` features in this order, with the targets and those features' indicators."""
        gaps = np.flatnonzero(np.isin(columns, self.gaps)) if len(self.gaps) else self.gaps
        indicators = self._own + self.gaps.searchsorted(columns[gaps])
        return replace(
            self.take(np.concatenate([columns, np.arange(width, self._own), indicators])), gaps=gaps
        )

    def reweighted(self, factor: float) -> "Moments":
        return replace(self, weight=self.weight * factor, scatter=self.scatter * factor)


def slabs(index: np.ndarray, width: int) -> Iterator[tuple[slice, np.ndarray | slice]]:
    """Parts of `index` small enough for the processor's cache: where each lies in it, and its rows.

    Rows that follow each other come as a slice, which saves a copy.
    """
    size = max(512, width, _SLAB_VALUES // max(width, 1))
    for start in range(0, len(index), size):
        rows = index[start : start + size]
        together = rows[-1] - rows[0] + 1 == len(rows) and (rows[1:] > rows[:-1]).all()
        yield slice(start, start + len(rows)), slice(rows[0], rows[-1] + 1) if together else rows


@dataclass(frozen=True, eq=False)
class Matrix:
    """Some rows of an array, which are never copied all at once."""

    values: np.ndarray
    index: np.ndarray
    impute: Callable[[np.ndarray], np.ndarray] | None = None
    select: Callable[[np.ndarray], np.ndarray] | None = None
    """Takes its own columns from some rows, where the array has others too."""

    def slabs(self, centre: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Where each lies in `index`, and its values."""
        for span, rows in self._slabs:
            values = self.select(self.values[rows]) if self.select else self.values[rows]
            values = self.impute(values) if self.impute else values
            yield span, values if centre is None else values - centre

    @cached_property
    def _slabs(self) -> list[tuple[slice, np.ndarray | slice]]:
        return list(slabs(self.index, self.values.shape[1]))

    def moments(self, target: np.ndarray, classes: int, weight: np.ndarray | None) -> Moments:
        """`target` and `weight` are those of its rows. Each of the `classes` is a column of +1 and -1."""
        total: list[Moments] = []
        for span, values in self.slabs():
            targets = target[span, None]
            if classes:
                targets = np.where(targets == np.arange(classes), 1.0, -1.0)
            part = Moments.of(values, targets, None if weight is None else weight[span])
            total = [Moments.merged([*total, part])]
        return total[0]
