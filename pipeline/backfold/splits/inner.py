"""The folds of the nested check, which lie inside one split's training rows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from backfold.errors import InputError
from backfold.splits.combinations import tested_groups
from backfold.splits.cutting import cut, purged_folds, with_window_starts
from backfold.splits.folds import Folds, Layout
from backfold.splits.rows import Rows
from backfold.splits.schemes import window_starts
from backfold.splits.unlabelled import with_unlabelled
from backfold.study.scheme import Scheme


def cut_inner(outer: Folds, split: int, seed: int) -> Folds:
    """The folds that tune a candidate on one outer split's training rows, purged again."""
    if outer.as_cut and outer.timeline.labelled is not None:
        score_end = None if outer.score_end is None else outer.score_end[outer.timeline.labelled]
        tuning = cut_inner(replace(outer.as_cut, score_end=score_end), split, seed)
        own = outer.folds[split].blocks
        barred = Rows.union(
            [rows for at in own for rows in (outer.blocks[at].rows, outer.dependent_rows[at])]
        )
        return with_unlabelled(tuning, outer.timeline, barred)
    scheme, timeline, train = outer.scheme, outer.timeline, outer.folds[split].train
    if outer.score_end is not None:
        train = train.without(*(outer.dependent_rows[block] for block in outer.folds[split].blocks))
    try:
        if not train.count(timeline):
            raise InputError("Every training row's trade is still open in the test rows. Shorten `hold`.")
        if scheme.inner or scheme.forward or scheme.by_entity:
            inner = scheme.inner or Scheme(scheme="by_entity" if scheme.by_entity else "expanding", splits=3)
            if scheme.shorter and not inner.forward:
                raise InputError(f"{inner.scheme} has no training window, so it cannot choose one.")
            folds = cut(inner.inside(scheme), timeline, seed, train)
            if not scheme.shorter:
                return folds
            firsts = (folds.blocks[fold.blocks[0]].first for fold in folds.folds)
            return with_window_starts(folds, [window_starts(scheme, timeline, first) for first in firsts])
        edges = [0, *np.searchsorted(timeline.time, sorted(outer.group_starts.values())[1:]), len(timeline)]
        tested = {outer.blocks[block].group for block in outer.folds[split].blocks}
        groups = [
            span
            for group, span in enumerate(pairwise(edges))
            if group not in tested and train.clip(*span).count(timeline)
        ]
        if len(groups) < 2:
            return cut(Scheme(scheme="purged_kfold", splits=3).inside(scheme), timeline, seed, train)
        tests, reach = tested_groups(len(groups), 1, None, seed), [(0, len(timeline))] * len(groups)
        return purged_folds(scheme, timeline, Layout(groups, tests, reach), train, train)
    except InputError as error:
        raise InputError(
            f"Nested tuning inside split {split}: {error} `split.inner` sets the inner scheme."
        ) from None
