"""The one purge rule."""

from typing import Any, NamedTuple

import numpy as np

from backfold.data.timeline import Timeline
from backfold.splits.rows import Rows
from backfold.study.scheme import Scheme


class Zone(NamedTuple):
    """A closed interval that no training label may touch."""

    first: Any
    last: Any


def zones(timeline: Timeline, index: np.ndarray, scheme: Scheme) -> tuple[Zone, Zone]:
    """For a block of test rows at `index`: the purge, and the purge with the embargo."""
    first, end = timeline.time[index[0]], timeline.end[index].max()
    purge = Zone(timeline.shift(first, scheme.purge, -1), timeline.shift(end, scheme.purge, +1))
    if scheme.forward:
        return purge, Zone(timeline.shift(purge.first, scheme.embargo, -1), purge.last)
    return purge, Zone(purge.first, timeline.shift(purge.last, scheme.embargo, +1))


def touching(timeline: Timeline, zone: Zone) -> Rows:
    """The rows whose labels overlap the zone."""
    start, stop = timeline.time.searchsorted(zone.first), timeline.time.searchsorted(zone.last, "right")
    edge = min(int(timeline.latest_end.searchsorted(zone.first)), int(start))
    reaching_in = timeline.end[edge:start] >= zone.first
    if reaching_in.all():
        return Rows.between(edge, int(stop))
    return Rows.union([Rows.where(reaching_in, edge), Rows.between(int(start), int(stop))])
