"""How far back training reaches in a fit that comes after a scheme's own splits."""

from typing import Any

import numpy as np

from backfold.data.timeline import Timeline, distinct
from backfold.splits.schemes import SCHEMES
from backfold.study.scheme import Scheme


def training_start(scheme: Scheme, timeline: Timeline, sealed_from: Any = None, stop: Any = None) -> int:
    """The position of the first training row, in a window that ends before `stop` or with the last row.

    A share counts the time steps before `sealed_from`, as it did in the splits.
    """
    time, clock = timeline.time, timeline.clock
    if scheme.start is not None:
        return int(np.searchsorted(time, clock.tick(scheme.start, "start")))
    steps = distinct(time)
    studied = steps if sealed_from is None else distinct(time[timeline.known_before(sealed_from)])
    window = SCHEMES[scheme.scheme].window(scheme, clock, studied)
    if window is None:
        return 0
    if window.is_duration:
        return timeline.window_start(window, stop)
    end = len(steps) if stop is None else int(np.searchsorted(steps, stop))
    return int(np.searchsorted(time, steps[max(end - window.count(len(studied)), 0)]))
