"""Influence values for a metric that can only be called, and not taken apart."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from backfold.data.table import Index
from backfold.metrics.metric import jackknife_influence

_PARTS = 40


def influence_by_calls(
    score_on: Callable[[Index], np.ndarray],
    score: np.ndarray,
    edges: np.ndarray,
    sizes: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """(candidates, periods). Each part that is left out costs a call, so neighbouring periods go together.

    The periods lie between `edges`, and count in a mean by `sizes`.
    """
    part = np.arange(len(shares)) * min(_PARTS, len(shares)) // len(shares)
    cuts = edges[np.searchsorted(part, np.arange(part[-1] + 2))]
    without = _from_means(score_on, score, cuts, np.bincount(part, sizes))
    if without is None:
        left_out = pairwise(cuts)
        without = np.stack([score_on(np.r_[:start, stop : cuts[-1]]) for start, stop in left_out], axis=1)
    part_shares = np.bincount(part, shares)
    influence = jackknife_influence(score, without, part_shares)
    return influence[:, part] * shares / np.maximum(part_shares[part], 1e-300)


def _from_means(
    score_on: Callable[[Index], np.ndarray], score: np.ndarray, cuts: np.ndarray, sizes: np.ndarray
) -> np.ndarray | None:
    """The scores without each part from one pass over the rows, if the score is the mean of the parts'."""
    if len(sizes) < 4 or not sizes.all():
        return None
    # Two pieces come first, so that a metric that is no mean wastes two calls and no more.
    for firsts in (np.array([0, len(sizes) // 3]), np.arange(len(sizes))):
        pieces = zip(cuts[firsts], [*cuts[firsts[1:]], cuts[-1]], strict=True)
        weights = np.add.reduceat(sizes, firsts) / sizes.sum()
        terms = np.stack([score_on(slice(*piece)) for piece in pieces], axis=1) * weights
        if not (np.abs(terms.sum(axis=1) - score) <= 1e-11 * np.abs(terms).sum(axis=1)).all():
            return None
    return (score[:, None] - terms) / (1 - weights)
