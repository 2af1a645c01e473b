"""Finds features that carry a label for longer than any embargo.

A price level is one: its later values tell a model that is trained on them where the price went, so
two-sided schemes find reversion in a random walk. A target that wanders does the same for any slow feature.
"""

import numpy as np

from backfold.data.table import Table

_ENTITIES, _ROWS = 20, 1000
_LAG_SHARE, _SLOW, _LINKED = 0.025, 0.5, 0.15


def persistent_features(table: Table) -> list[str]:
    """The slow features that move with the label as it unfolds; all slow ones if the target is slow."""
    timeline, numbers = table.timeline, table.features.numbers
    entity = timeline.entity_codes
    persistence, link = [], []
    for code in np.unique(np.linspace(0, entity.max(), _ENTITIES).astype(int)):
        own = np.flatnonzero(entity == code)
        if len(own) < 20:
            continue
        some = np.arange(0, len(own), -(-len(own) // _ROWS))
        rows, lag = own[some], max(1, round(len(some) * _LAG_SHARE))
        values = np.column_stack([numbers[rows], table.target[rows]]).astype(float)
        persistence.append(_correlation(values[lag:], values[:-lag]))
        known = np.maximum(np.searchsorted(timeline.time[own], timeline.end[rows]), some + 1)
        # A label that is known at its own time shows in the move that led up to it.
        start = np.maximum(some - (timeline.end[rows] == timeline.time[rows]), 0)
        moves = numbers[own[np.minimum(known, len(own) - 1)]] - numbers[own[start]]
        link.append(_correlation(moves.astype(float), values[:, -1:]))
    if not persistence:
        return []
    slow = np.mean(persistence, axis=0) > _SLOW
    found = slow[:-1] & (slow[-1] | (np.abs(link).mean(axis=0) > _LINKED))
    return [name for name, persists in zip(table.features.numeric_names, found, strict=True) if persists]


def _correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Column by column, over what is present; 0 for a constant."""
    left, right = (
        np.nan_to_num(side - np.nansum(side, axis=0) / np.maximum(np.isfinite(side).sum(axis=0), 1))
        for side in (left - np.nan_to_num(left[0]), right - np.nan_to_num(right[0]))
    )
    size = np.sqrt((left**2).sum(axis=0) * (right**2).sum(axis=0))
    return (left * right).sum(axis=0) / np.where(size > 0, size, np.inf)
