"""Findings on breaks in the prices: splits that were not adjusted for, and holes in time."""

from collections.abc import Iterator
from itertools import groupby

from backfold.audit.findings import Finding
from backfold.data.labels.breaks import Break
from backfold.data.table import Table
from backfold.data.timeline import Timeline
from backfold.study.spans import Span


def broken_prices(table: Table, horizon: Span | None) -> Iterator[Finding]:
    for (kind, column), group in groupby(table.breaks, lambda one: (one.kind, one.column)):
        found = list(group)
        places = [_describe(one, table.timeline) for one in found]
        more = found[0].count - len(found)
        listed = "; ".join(places + [f"and {more:,} more"] * bool(more))
        if kind == "split":
            text = (
                f"{column!r} may not be adjusted for splits: {listed}. A split would count as a gain or a "
                "loss that nobody had. Use adjusted prices. If the price truly moved so, nothing is wrong."
            )
            yield Finding("unadjusted_split", "warning", text)
        elif horizon and horizon.is_duration:
            text = f"{column!r} has no rows {listed}. Rows whose horizon ends deep in a hole are unlabelled."
            yield Finding("hole", "note", text)
        else:
            text = (
                f"{column!r} has no rows {listed}. A horizon in steps counts a hole as one step, so the "
                "labels before it span the whole hole. Add the missing rows, or give `data.horizon` as a "
                "duration, which leaves those rows unlabelled."
            )
            yield Finding("hole", "warning", text)


def _describe(found: Break, timeline: Timeline) -> str:
    whose, after = "" if found.entity is None else f" for {found.entity!r}", timeline.describe(found.after)
    if found.kind == "hole":
        return f"between {timeline.describe(found.before)} and {after}{whose}"
    split = f"{1 / found.ratio:.0f}-for-1" if found.ratio < 1 else f"1-for-{found.ratio:.0f} reverse"
    return f"it moves by {found.ratio - 1:+.1%} at {after}{whose}, as in a {split} split"
