"""Finds labels that overlap further than their declared horizon.

From one row to the next, a label that sums L steps gains one step and loses one. The step that it gains is
lost again L rows later, so its changes correlate at -1/2 at lag L and nowhere else. A series that is merely
persistent, or seasonal, has no such lone spike.

A label that is the highest of L steps keeps one value for at most L rows, and one that marks an event within
L steps for at least L.
"""

import numpy as np

from backfold.audit.autocorrelation import autocorrelation
from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding

_MOST_ROWS, _MOST_LAGS = 200_000, 2000
_SPIKE = 0.15
_STANDARD_ERRORS = 4
_FEWEST_RUNS = 10


def long_labels(excerpt: Excerpt, return_steps: int | None) -> list[Finding]:
    """`return_steps` is the length of the labels, if they are known to be a price's returns."""
    table, rows = excerpt.table, excerpt.by_entity[:_MOST_ROWS]
    time, entity = table.timeline.time[rows], table.timeline.entity_codes[rows]
    starts = np.flatnonzero(np.r_[True, (time[1:] != time[:-1]) | (entity[1:] != entity[:-1])])
    labels = np.add.reduceat(table.target[rows], starts) / np.diff(starts, append=len(rows))
    time, entity, end = time[starts], entity[starts], table.timeline.end[rows[starts]]
    length = return_steps or _summed_steps(labels, entity, len(np.unique(time)), table.classes is not None)
    summed, length = length is not None, length or _repeated_steps(labels, entity)
    if length is None or length == 1:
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
        "a duration such as 5D counts calendar time, weekends included. If the target is a window "
        "that does end in time, such as a trailing mean, list the target in `data.cleared`."
    )
    # A present state that lasts a fixed time, such as a repair, has the same runs.
    return [Finding("long_labels", "leak" if summed or (end > time).any() else "warning", text)]


def _repeated_steps(labels: np.ndarray, entity: np.ndarray) -> int | None:
    """The window of a label that is a maximum, a minimum, or whether an event occurs."""
    starts = np.flatnonzero(np.r_[True, (labels[1:] != labels[:-1]) | (entity[1:] != entity[:-1])])
    owner = entity[starts]
    # An entity's first run is cut short. Its last may be too, but a failure ends an entity.
    whole = np.r_[False, owner[1:] == owner[:-1]]
    lengths, values = np.diff(starts, append=len(labels))[whole], labels[starts][whole]
    if len(lengths) < 2 * _FEWEST_RUNS:
        return None
    if len(levels := np.unique(values)) == 2:
        for level in levels:
            runs, gaps = lengths[values == level], lengths[values != level]
            length = int(np.bincount(runs).argmax())
            piled = (runs == length).sum() >= max(
                _FEWEST_RUNS, 0.25 * len(runs), 3 * (runs == length + 1).sum()
            )
            # Shifts and weekends come at regular gaps, and blocks of one size at multiples of it.
            irregular = np.bincount(gaps).max() < 0.3 * len(gaps) and (gaps % length == 0).mean() < 0.7
            if length > 2 and piled and irregular and (runs < length).sum() <= 1 + 0.03 * len(runs):
                return length
        return None
    counts = np.bincount(lengths)
    length = int(np.quantile(lengths, 0.98, method="lower"))
    piled = length > 2 and counts[length] >= max(_FEWEST_RUNS, 2.5 * counts[length - 1])
    # Runs that are all as long are a slow series that was filled forwards.
    return length if piled and (lengths < length - 1).mean() > 0.3 and len(levels) > 20 else None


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
        # A state that is recorded in blocks of one size changes only at multiples of it.
        gaps = np.diff(np.flatnonzero(changes))
        if (gaps % length == 0).sum() > 0.9 * len(gaps):
            return None
        # The sign of such a sum keeps only 1 / sqrt(8 L) of the spike.
        lone = spike > max(0.6 / np.sqrt(8 * length), np.abs(others).max() / 0.8)
        fades = levels[length // 2] > 0.22 and np.abs(levels[length : 2 * length + 4]).max() < 0.3 * levels[1]
    else:
        # Noise on the labels shows at lag 1, but so does an autoregression, whose lag 2 is smaller still.
        lone = spike > max(_SPIKE, 1.7 * np.abs(others).max(), min(abs(of_changes[1]), 2 * _SPIKE))
        fades = levels[1] > 0.35 and -0.35 < levels[length] < levels[1] - 0.2
    return length if lone and fades and spike * np.sqrt(steps) > _STANDARD_ERRORS else None
