"""Each row's role in each split, as stretches of time to draw."""

from collections import defaultdict

import numpy as np
import pandas as pd

from backfold.splits.folds import Folds
from backfold.splits.purge import touching
from backfold.splits.rows import Rows

_RESOLUTION = 2000


def role_table(folds: Folds) -> pd.DataFrame:
    """`split`, `role` (train, test, purged or embargoed), `start`, `end`, `last` and a test block's `path`.

    `last` is the time of a stretch's last row, and `end` that of the next. Stretches closer than can be drawn
    are joined.
    """
    folds = folds.without_unlabelled()
    timeline, scheme = folds.timeline, folds.scheme
    grain = len(timeline) // _RESOLUTION
    purges = [touching(timeline, block.purge) for block in folds.blocks]
    embargoes = [touching(timeline, block.zone) for block in folds.blocks]
    records = []
    for split, fold in enumerate(folds.folds):
        tests = [folds.blocks[block].rows for block in fold.blocks]
        purged = Rows.union([purges[block] for block in fold.blocks])
        embargoed = Rows.union([embargoes[block] for block in fold.blocks]).without(purged)
        reach = (fold.train.ranges[0, 0], tests[0].ranges[0, 0]) if scheme.forward else (0, len(timeline))
        stretches = [
            ("train", fold.train, -1),
            ("purged", purged.without(*tests).clip(*reach), -1),
            ("embargoed", embargoed.clip(*reach), -1),
        ]
        by_group = defaultdict(list)
        for number, rows in zip(fold.blocks, tests, strict=True):
            path = np.flatnonzero(folds.paths[:, number] == split)
            by_group[folds.blocks[number].group, int(path[0]) if len(path) else -1].append(rows)
        stretches += [("test", Rows.union(parts), path) for (_, path), parts in by_group.items()]
        for role, rows, path_number in stretches:
            widening = np.array([0, grain])
            for start, stop in Rows.union([Rows(rows.ranges + widening)]).ranges - widening:
                records.append((split, role, start, stop, path_number))
    table = pd.DataFrame(records, columns=["split", "role", "start", "end", "path"])
    # The last row is drawn as wide as the step before it.
    last = timeline.time[-1]
    before = timeline.time[max(0, np.searchsorted(timeline.time, last) - 1)]
    edges = np.append(timeline.time, last + (last - before))
    places = {"start": table["start"], "end": table["end"], "last": table["end"] - 1}
    return table.assign(**{key: timeline.clock.times(edges[at]) for key, at in places.items()})
