"""The final period that is kept back until the user opens it."""

from typing import Any

import numpy as np

from backfold.data.arrays import distinct
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.splits.cutting import hold_out, purged_folds
from backfold.splits.folds import Folds, Layout
from backfold.splits.rows import Rows
from backfold.splits.schemes import training_start, window_starts
from backfold.splits.unlabelled import with_unlabelled
from backfold.study.scheme import Scheme
from backfold.study.spans import Span


def seal_start(timeline: Timeline, span: Span) -> Any:
    """The first time of the last `span` of labelled time steps."""
    steps = distinct(timeline.time)
    if span.is_duration:
        first = len(distinct(timeline.time[: timeline.window_start(span)]))
    else:
        first = len(steps) - span.count(len(steps))
    if first <= 0 or not timeline.known_before(steps[first]).any():
        raise InputError(
            f"`sealed` ({span}) leaves none of the {len(steps):,} time steps to study. Shorten it."
        )
    return steps[first]


def cut_sealed(scheme: Scheme, timeline: Timeline, first: Any, seed: int) -> Folds:
    """One fold that trains on the past, as far back as the scheme reaches, and tests the sealed period."""
    if timeline.labelled is not None:
        return with_unlabelled(cut_sealed(scheme, timeline.without_unlabelled(), first, seed), timeline)
    start = int(np.searchsorted(timeline.time, first))
    holdout = Scheme(scheme="holdout", purge=scheme.purge, embargo=scheme.embargo)
    # The entities are drawn as the study's own folds drew them.
    known = hold_out(scheme, timeline, seed, Rows.where(timeline.known_before(first)))
    training, testing = (Rows(Rows.between(0, len(timeline)).ranges, rows.entities) for rows in known)
    if not testing.clip(start, len(timeline)).count(timeline):
        raise InputError("The sealed period holds no rows of the unseen entities. Lengthen `sealed`.")
    reach = training_start(scheme, timeline, first, stop=first), start
    layout = Layout(
        [(start, len(timeline))], [(0,)], [reach], [window_starts(scheme, timeline, first, first)]
    )
    return purged_folds(holdout, timeline, layout, training, testing)
