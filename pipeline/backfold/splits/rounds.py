"""The order in which a race fits the splits. Only the scheme decides it."""

from itertools import pairwise

import numpy as np

from backfold.splits.folds import Folds

# The first round tests one part in so many of the rows. Fewer say too little about the rest.
_PARTS = 6
# The splits that are left after so many tests of every block make one round.
_MOST_PATHS = 9


def rounds_of(folds: Folds) -> list[np.ndarray]:
    """Each round's splits.

    Forward windows come in time order. Other splits first test every block once, in rounds that double the
    rows, and then every block 2, 3, 5 and 9 times.
    """
    if folds.scheme.forward:
        return np.array_split(np.arange(len(folds)), min(len(folds), _PARTS))
    order, ends = _balanced_order(folds)
    first = -(-ends[0] // _PARTS)
    stops = [first * 2**power for power in range(3) if first * 2**power < ends[0]]
    stops += [ends[paths - 1] for paths in (1, 2, 3, 5, 9) if paths <= len(ends)]
    return [np.array(order[start:stop]) for start, stop in pairwise(sorted({0, *stops, len(order)}))]


def _balanced_order(folds: Folds) -> tuple[list[int], list[int]]:
    """The splits, those with the least tested groups first; and how many it takes for each further path."""
    tests = np.array([sorted({folds.blocks[block].group for block in fold.blocks}) for fold in folds.folds])
    groups = tests.max() + 1
    # Groups that lie far apart stand best for the whole history, and late ones for its future.
    closest = np.diff(tests, append=tests[:, :1] + groups).min(axis=1)
    waiting = np.lexsort((-tests[:, -1], -closest))
    if tests.shape[1] == 1:
        spread = np.argsort(np.arange(len(waiting)) * (5**0.5 - 1) / 2 % 1)
        return waiting[np.argsort(spread)].tolist(), [len(waiting)]
    uses, tested = np.zeros(groups, int), np.unique(tests)
    order: list[int] = []
    ends: list[int] = []
    while len(waiting) and len(ends) < _MOST_PATHS:
        position = int(uses[tests[waiting]].sum(axis=1).argmin())
        order.append(int(waiting[position]))
        waiting = np.delete(waiting, position)
        uses[tests[order[-1]]] += 1
        ends += [len(order)] * (uses[tested].min() - len(ends))
    return [*order, *waiting.tolist()], ends
