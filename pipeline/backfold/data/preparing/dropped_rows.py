"""Refuses a `prepare` that drops rows whose prices the labels or the trades need."""

import numpy as np
import pandas as pd

from backfold.data.preparing.prepare import Prepared
from backfold.errors import InputError
from backfold.io.columns import matches

# Entities that end this close together differ only by their calendars.
_CALENDAR_STEPS = 5


def check_dropped_rows(before: Prepared, after: Prepared, price: str, needed_by: str) -> None:
    """First rows, rows with no price, duplicates, whole time steps and the table's last rows may go."""
    if not (before.entity_columns and after.entity_columns) or before.clock != after.clock:
        return
    steps, step = np.unique(before.clock.ticks(before.times), return_inverse=True)
    entity, names = pd.factorize(np.asarray(before.entity))
    kept_step = pd.Index(steps).get_indexer(after.clock.ticks(after.times))
    kept_entity = pd.Index(names).get_indexer(np.asarray(after.entity))
    if (kept_step < 0).any():
        return
    visits = np.unique((entity * len(steps) + step)[_priced(before, price)])
    is_kept = np.isin(visits, (kept_entity * len(steps) + kept_step)[kept_entity >= 0])
    if not is_kept.any() or is_kept.all():
        return
    (owner, visit_step), kept = np.divmod(visits, len(steps)), np.flatnonzero(is_kept)
    is_last = np.r_[owner[kept[1:]] != owner[kept[:-1]], True]
    # For each kept row, the entity's rows up to its next kept row, or to its end.
    stop = np.where(is_last, owner.searchsorted(owner[kept], "right"), np.roll(kept, -1))
    # In a resampled table, entities may keep different days of the same period.
    stride = np.median((stop - kept)[~is_last]) if not is_last.all() else 1
    missed = np.r_[0, np.cumsum(~is_kept & np.isin(visit_step, kept_step))]
    gap = (missed[stop] > missed[kept]) & (stop - kept > 1.5 * stride)
    lasting = is_last & (visit_step[stop - 1] >= len(steps) - 1 - _CALENDAR_STEPS)
    if lasting.any():
        gap &= ~lasting | (stop - kept > (stop - kept)[lasting].min() + _CALENDAR_STEPS)
    if not gap.any():
        return
    first = np.argmax(gap)
    name, when = names.tolist()[owner[kept[first]]], before.clock.times(steps[visit_step[kept[[first]]]])[0]
    fault = f"rows of {name!r} after {str(when).removesuffix(' 00:00:00')}, while other entities keep theirs"
    raise InputError(
        f"`prepare` drops {'the last ' * bool(is_last[first])}{fault}. {needed_by} those rows' prices, or a "
        "loss would go unseen. Keep the rows: leave a missing label empty, in place of `dropna()`, and mark "
        "the rows to use in a true-or-false column that `data.universe` names."
    )


def _priced(rows: Prepared, price: str) -> np.ndarray:
    """Where `prepare` makes the price, a row has one if it lacks no value."""
    if len(found := matches(price, rows.frame.columns)) != 1:
        return rows.frame.notna().all(axis=1).to_numpy()[rows.order]
    numbers = pd.to_numeric(rows.column(found[0]), errors="coerce").to_numpy(float, na_value=np.nan)
    # Among prices, 0 or less marks a gap.
    return np.isfinite(numbers) & ((numbers > 0) | (np.mean(numbers <= 0) > 0.25))
