"""Adds the unlabelled decisions to folds that were cut on the labelled rows alone."""

from dataclasses import replace

import numpy as np

from backfold.data.timeline import Timeline
from backfold.splits.folds import Block, Folds
from backfold.splits.rows import Rows


def with_unlabelled(folds: Folds, timeline: Timeline, barred: Rows | None = None) -> Folds:
    """Each joins the block of the latest labelled step, unless it is `barred` or cannot be tested."""
    if timeline.labelled is None:
        return folds
    own, position = folds.timeline, np.flatnonzero(timeline.labelled)
    free = ~timeline.labelled if timeline.testable is None else ~timeline.labelled & timeline.testable
    if barred is not None:
        free[Rows(barred.ranges).index(timeline)] = False
    tested = folds.blocks[0].rows.entities
    times = own.time if tested is None or own.entity is None else own.time[tested[own.entity]]

    def widened(block: Block) -> Block:
        following = times[times.searchsorted(block.last, "right") :]
        start = int(timeline.time.searchsorted(block.first))
        chosen = free[start : timeline.time.searchsorted(following[0]) if len(following) else None].copy()
        chosen[position[block.rows.index(own)] - start] = True
        if tested is not None and timeline.entity is not None:
            # The mask leaves the other entities' rows out, so they need not break the ranges.
            chosen |= ~tested[timeline.entity[start : start + len(chosen)]]
        rows = replace(Rows.where(chosen, start), entities=tested)
        index = rows.index(timeline)
        periods = index[timeline.time[index].searchsorted(own.time[block.periods])]
        return replace(block, rows=rows, size=len(index), periods=periods)

    return on_all_rows(folds, timeline, tuple(map(widened, folds.blocks)))


def on_all_rows(folds: Folds, timeline: Timeline, blocks: tuple[Block, ...]) -> Folds:
    """With these blocks, and the same training rows in as many ranges."""
    assert timeline.labelled is not None
    position, last = np.flatnonzero(timeline.labelled), np.array([0, 1])

    def moved(rows: Rows) -> Rows:
        return Rows((position[rows.ranges - last] + last).astype(rows.ranges.dtype), rows.entities, True)

    own = tuple(replace(fold, train=moved(fold.train)) for fold in folds.folds)
    return replace(folds, timeline=timeline, blocks=blocks, folds=own, as_cut=folds)
