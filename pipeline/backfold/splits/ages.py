"""Folds whose paths test the same rows with models of different ages."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from backfold.data.arrays import distinct
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.splits.cutting import cut
from backfold.splits.folds import Fold, Folds, Layout
from backfold.splits.rows import Rows
from backfold.splits.schemes import training_start
from backfold.splits.unlabelled import with_unlabelled
from backfold.study.scheme import Scheme

FITS, AGES = 24, 8


def cut_ages(own: Folds, seed: int) -> Folds:
    """A model is fitted as each of `FITS` equal windows begins. Path `age` tests it `age` windows later.

    Each model has as many training rows as the others, for an older one would otherwise have fewer.
    """
    if own.scheme.by_entity:
        raise InputError("Under by_entity the entities share no clock for a model to age by.")
    keys = ("purge", "unseen", "embargo") if own.scheme.forward else ("purge", "unseen")
    scheme = Scheme.checked({"scheme": "expanding"} | {key: getattr(own.scheme, key) for key in keys})
    timeline = own.timeline.without_unlabelled()
    fresh = cut(scheme, timeline, seed, lay_out=lambda _, __, steps, ___: _windows(own, timeline, steps))
    size, scored = min(fold.size for fold in fresh.folds), len(fresh) - AGES + 1
    if scored < 1:
        raise InputError("Too few of its windows have a row to test.")
    folds = tuple(
        Fold(
            _latest(fold.train, timeline, size),
            tuple(range(max(0, split - AGES + 1), min(split + 1, scored))),
            size,
        )
        for split, fold in enumerate(fresh.folds)
    )
    paths = np.arange(AGES - 1, len(fresh)) - np.arange(AGES)[:, None]
    aged = with_unlabelled(Folds(scheme, timeline, fresh.blocks[AGES - 1 :], folds, paths), own.timeline)
    return replace(aged, score_end=own.score_end)


def _windows(own: Folds, timeline: Timeline, steps: np.ndarray) -> Layout:
    """They follow the first third of the rows, or the study's own training window if that is shorter."""
    time, earliest = timeline.time, training_start(own.scheme, timeline, stop=own.blocks[0].first)
    rolls = training_start(own.scheme, timeline) > earliest
    first = time[earliest + (len(time) - earliest) // 3]
    steps = steps[steps >= (min(first, own.blocks[0].first) if rolls else first)]
    if timeline.testable is not None:
        steps = np.intersect1d(steps, distinct(time[timeline.testable]))
    if not (length := len(steps) // FITS):
        raise InputError(
            f"It needs {FITS} time steps after the first training window, and there are {len(steps)}."
        )
    starts = steps[-FITS * length :: length]
    edges = [*time.searchsorted(starts).tolist(), len(time)]
    reach = [
        (training_start(own.scheme, timeline, stop=start) if rolls else earliest, edge)
        for start, edge in zip(starts, edges, strict=False)
    ]
    return Layout.of_windows(list(pairwise(edges)), reach)


def _latest(rows: Rows, timeline: Timeline, count: int) -> Rows:
    return rows.clip(int(rows.index(timeline)[-count]), len(timeline))
