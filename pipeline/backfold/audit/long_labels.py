"""Finds labels that overlap further than their declared horizon.

From one row to the next, a label that sums L steps gains one step and loses one. The step that it gains is
lost again L rows later, so its changes correlate at -1/2 at lag L and nowhere else. A series that is merely
persistent, or seasonal, has no such lone spike.
"""

import numpy as np

from backfold.audit.autocorrelation import autocorrelation
from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding

_MOST_ROWS, _MOST_LAGS = 200_000, 2000
_SPIKE = 0.15
_STANDARD_ERRORS = 4


def long_labels(excerpt: Excerpt) -> list[Finding]:
    table = excerpt.table
    entity = np.zeros(len(table), np.uint8) if table.timeline.entity is None else table.timeline.entity
    # By entity and then time. NumPy sorts narrow integers in linear time.
    rows = np.argsort(entity.astype(np.min_scalar_type(entity.max())), kind="stable")[:_MOST_ROWS]
    time, entity = table.timeline.time[rows], entity[rows]
    starts = np.flatnonzero(np.r_[True, (time[1:] != time[:-1]) | (entity[1:] != entity[:-1])])
    labels = np.add.reduceat(table.target[rows], starts) / np.diff(starts, append=len(rows))
    time, entity, end = time[starts], entity[starts], table.timeline.end[rows[starts]]
    length = _summed_steps(labels, entity, len(np.unique(time)), table.classes is not None)
    if length is None:
        return []
    # The last label to share a step with a row's is that of L - 1 rows later.
    gap = length - 1
    unpurged = (end[:-gap] < time[gap:])[entity[:-gap] == entity[gap:]]
    if unpurged.sum() <= 0.1 * len(unpurged):
        return []
    text = (
        f"The labels behave as if each covered {length} time steps, and {unpurged.mean():.0%} of them are "
        "declared to end sooner, so training labels can overlap the test rows. "
        f"Set `data.horizon: {length}`, or correct `label_end`. A whole number counts time steps; "
        "a duration such as 5D counts calendar time, weekends included."
    )
    return [Finding("long_labels", "warning", text)]


def _summed_steps(labels: np.ndarray, entity: np.ndarray, steps: int, classes: bool) -> int | None:
    sizes = np.bincount(entity)
    lags = min(_MOST_LAGS, sizes.max() // 4)
    changes = np.diff(labels) * (entity[1:] == entity[:-1])
    if lags < 4 or not changes.any():
        return None
    of_changes = autocorrelation([changes], lags)
    levels = autocorrelation([labels - (np.bincount(entity, labels) / np.maximum(sizes, 1))[entity]], lags)
    length = 2 + int(of_changes[2:].argmin())
    spike, others = -of_changes[length], np.delete(of_changes[: 2 * length + 2], [0, 1, length])
    if classes:
        # The sign of such a sum keeps only 1 / sqrt(8 L) of the spike.
        lone = spike > max(0.6 / np.sqrt(8 * length), np.abs(others).max() / 0.8)
        fades = levels[length // 2] > 0.22 and np.abs(levels[length : 2 * length + 4]).max() < 0.3 * levels[1]
    else:
        # Noise on the labels shows at lag 1, but so does an autoregression, whose lag 2 is smaller still.
        lone = spike > max(_SPIKE, 1.7 * np.abs(others).max(), min(abs(of_changes[1]), 2 * _SPIKE))
        fades = levels[1] > 0.35 and -0.35 < levels[length] < levels[1] - 0.2
    return length if lone and fades and spike * np.sqrt(steps) > _STANDARD_ERRORS else None
