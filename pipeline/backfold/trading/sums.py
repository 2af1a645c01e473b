"""Sums over groups and over intervals, as sparse matrices that are made once for all candidates."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

ROUNDING = 1e-12
"""What rounding leaves of amounts that cancel."""
# Sums up to this all have the same unit, so that later values do not change how earlier ones are rounded.
_USUAL_SUM = 64


def summing(
    groups: np.ndarray, count: int, factors: np.ndarray | None = None, edges: np.ndarray | None = None
) -> sparse.csc_array:
    """The matrix that adds the rows of an array, times `factors`, into `count` groups.

    With `edges`, each row goes into all the groups from its edge up to the next.
    """
    factors = np.ones(len(groups)) if factors is None else factors
    edges = np.arange(len(groups) + 1, dtype=groups.dtype) if edges is None else edges
    return sparse.csc_array((factors, groups, edges), (count, len(edges) - 1))


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each runs from one place up to a later one."""

    changes: sparse.csc_array
    """(places + 1, intervals): 1 where each begins, and -1 where it has ended."""

    @classmethod
    def of(cls, first: np.ndarray, stop: np.ndarray, places: int) -> "Intervals":
        ends, signs = np.empty(2 * len(first), first.dtype), np.ones(2 * len(first), np.int64)
        ends[::2], ends[1::2], signs[1::2] = first, stop, -1
        return cls(summing(ends, places + 1, signs, np.arange(0, len(ends) + 1, 2, dtype=ends.dtype)))

    def sums(self, values: np.ndarray, most: int) -> np.ndarray:
        """(places, columns): of the values of the open intervals, which add up to `most` at most, in units
        of 1 or of the largest value.

        They are added as integers, whose running sum is exact and many times quicker than that of floats.
        """
        largest = np.maximum(values.max(axis=0, initial=1), -values.min(axis=0, initial=0))
        unit = np.ldexp(1.0, np.frexp(np.maximum(largest * most, _USUAL_SUM))[1] - 62)
        counts = self.changes @ np.multiply(
            values, 1 / unit, np.empty(values.shape, np.int64), casting="unsafe"
        )
        sums = np.cumsum(counts[:-1], axis=0, out=counts[:-1]) * unit
        sums *= (sums >= ROUNDING) | (sums <= -ROUNDING)
        return sums
