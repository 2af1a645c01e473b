"""Finds the rows that lack their label only because of what came later, and so are still traded.

Nobody could have left them out at the time. Doing so would sell each stock just before its delisting.
"""

import numpy as np
import pandas as pd

from backfold.data.arrays import stable_order
from backfold.data.timeline import Timeline
from backfold.study.spans import Span

# A target that is meant for every row may still have a few gaps.
_NEARLY_ALL = 0.9


def unlabelled_decisions(
    rows: Timeline, horizon: Span | None, priced: np.ndarray, labelled: np.ndarray, eligible: np.ndarray
) -> np.ndarray:
    """For a target of the user's own, which may be meant for some rows only. `rows` holds every row.

    The label's window must be cut short, and rows with whole windows must show that it was due: nearly all
    of the entity's are labelled, or labels go by time step and this step has them.
    """
    entity = rows.entity_codes
    eligible = eligible & priced
    if not (eligible & ~labelled).any():
        return eligible & ~labelled
    ended, interrupted = _cut_short(rows, horizon, entity, priced, labelled)
    whole = eligible & ~ended & ~interrupted
    begun = pd.Series(labelled).groupby(entity).cummax().to_numpy()
    # Rows before an entity's first label are its warm-up, and say nothing of the later ones.
    warming_up = ~begun & pd.Series(whole).groupby(entity).cummax().to_numpy()
    # Where every window has a gap, as between two calendars, those that at least end must do.
    evidence = np.where(np.bincount(entity, whole)[entity] > 0, whole, eligible & ~ended) & ~warming_up
    overall = labelled[evidence].mean() if evidence.any() else 0
    every_row = _share(entity, labelled, evidence, overall) >= _NEARLY_ALL
    at_step = _share(rows.step, labelled, evidence, 0)
    on_labelled_steps = labelled[evidence & (at_step > 0)]
    by_step = (at_step > 0.5) & (on_labelled_steps.sum() >= _NEARLY_ALL * len(on_labelled_steps))
    return eligible & ~labelled & (ended | interrupted) & ~warming_up & (every_row | by_step)


def _share(group: np.ndarray, labelled: np.ndarray, among: np.ndarray, default: float) -> np.ndarray:
    """For each row, the share of labelled rows in its group."""
    count = np.bincount(group, among)
    return np.where(count > 0, np.bincount(group, among & labelled) / np.maximum(count, 1), default)[group]


def _cut_short(
    rows: Timeline, horizon: Span | None, entity: np.ndarray, priced: np.ndarray, labelled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row's window reaches past its entity's last price, and whether it lacks a price."""
    steps, step = len(rows.steps), rows.step
    end = np.searchsorted(rows.steps, rows.end)
    if horizon is None:
        # An unlabelled row seldom says when its label would have ended.
        end = np.where(rows.end > rows.time, end, step + (end - step)[labelled].max())
    end = np.where(rows.outlasts(horizon), steps, np.minimum(end, steps))
    base = entity * np.int64(steps + 1)
    known, empty = np.sort((base + step)[priced]), np.sort((base + step)[~priced])

    # Searches are several times quicker in the keys' own order.
    order = stable_order(entity)

    def count(keys: np.ndarray, after: np.ndarray, until: np.ndarray | int) -> np.ndarray:
        stop, start = (keys.searchsorted((base + edge)[order], "right") for edge in (until, after))
        counts = np.empty(len(order), np.intp)
        counts[order] = stop - start
        return counts

    # A label may count the table's steps and not the entity's own.
    due = end
    if horizon and not horizon.is_duration:
        due = np.minimum(step + min(horizon.count(steps), steps), steps)
    return count(known, end - 1, steps) == 0, (count(empty, step, end) > 0) | (
        count(known, due - 1, due) == 0
    )
