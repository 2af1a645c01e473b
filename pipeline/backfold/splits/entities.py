"""Holds out entities, so that a model is tested on ones that it never saw."""

from dataclasses import replace

import numpy as np

from backfold.data.timeline import Timeline
from backfold.errors import InputError, suggest
from backfold.splits.rows import Rows
from backfold.study.scheme import Scheme
from backfold.study.spans import Span


def hold_out(scheme: Scheme, timeline: Timeline, seed: int, rows: Rows) -> tuple[Rows, Rows]:
    """The rows that may be trained on, and those that may be tested."""
    if scheme.unseen is None:
        return rows, rows
    if timeline.entity is None:
        raise InputError("`unseen` holds out entities, so it needs an entity column.")
    present = np.bincount(timeline.entity[rows.index(timeline)], minlength=len(timeline.entities)) > 0
    names = {str(timeline.entities[code]): code for code in np.flatnonzero(present)}
    unseen = np.zeros(len(present), bool)
    if isinstance(scheme.unseen, tuple):
        for name in scheme.unseen:
            if name not in names:
                raise InputError(
                    f"`unseen` names {name!r}, which has no labelled rows. {suggest(name, names)}"
                )
            unseen[names[name]] = True
    else:
        if not str(scheme.unseen).removesuffix("%").replace(".", "", 1).isdigit():
            raise InputError(f"`unseen` takes a count, a share such as 25%, or a list: [{scheme.unseen}].")
        count = Span.parse(scheme.unseen).count(len(names))
        unseen[np.random.default_rng(seed).permutation(list(names.values()))[:count]] = True
    if not 0 < unseen.sum() < len(names):
        raise InputError(
            f"`unseen` holds out {unseen.sum()} of {len(names)} entities. Leave at least one on each side."
        )
    return replace(rows, entities=present & ~unseen), replace(rows, entities=unseen)
