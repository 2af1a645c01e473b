"""Sample weights that come from the label intervals of one training set."""

import numpy as np

from backfold.data.timeline import Timeline
from backfold.study.spans import Span

_YEARS = {"seconds": 1 / (365.25 * 86_400), "days": 1 / 365.25, "months": 1 / 12}


def uniqueness(timeline: Timeline) -> np.ndarray:
    """Each label's mean, over the periods it covers, of 1 / the entity's labels that cover the period.

    A period runs from one time step to the next. A label that ends at its own time covers the period before.
    """
    if not len(timeline):
        return np.empty(0)
    stop = np.searchsorted(timeline.steps, timeline.end) + 1
    start = np.minimum(timeline.step + 1, stop - 1)
    if timeline.entity is not None:
        apart = timeline.entity.astype(np.int64) * (len(timeline.steps) + 2)
        start, stop = start + apart, stop + apart
    edges, position = np.unique(np.concatenate([start, stop]), return_inverse=True)
    opens, closes = np.split(position, 2)
    covering = np.cumsum(np.bincount(opens, minlength=len(edges)) - np.bincount(closes, minlength=len(edges)))
    shares = np.divide(np.diff(edges), covering[:-1], out=np.zeros(len(edges) - 1), where=covering[:-1] > 0)
    total = np.concatenate([[0], np.cumsum(shares)])
    return (total[closes] - total[opens]) / (stop - start)


def time_decay(timeline: Timeline, half_life: Span) -> np.ndarray:
    """1 at the newest row, halving with each `half_life` before it."""
    if not len(timeline):
        return np.empty(0)
    if half_life.is_duration:
        # Refuses a duration on plain numbers.
        timeline.clock.add(timeline.time[-1:], half_life, -1)
        age = timeline.clock.years(timeline.time[-1] - timeline.time)
        halvings = age / (half_life.amount * _YEARS[half_life.unit])
    else:
        halvings = (timeline.step[-1] - timeline.step) / half_life.count(len(timeline.steps))
    return np.exp2(-halvings)
