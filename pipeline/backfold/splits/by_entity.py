"""Folds that hold out whole entities in turn. Time plays no part in them, so nothing is purged."""

from dataclasses import replace

import numpy as np
import pandas as pd

from backfold.data.dtypes import as_categories
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.splits.folds import Block, Fold, Folds
from backfold.splits.purge import Zone
from backfold.splits.rows import Rows
from backfold.study.scheme import DEFAULT_SPLITS, Scheme

# A split is scored in parts, so that some of its entities can choose a candidate for the others.
_PARTS, _PERIODS = 4, 40


def cut_by_entity(scheme: Scheme, timeline: Timeline, seed: int, training: Rows, testing: Rows) -> Folds:
    """The entities are dealt at random into splits, a split's into blocks, and a block's into periods."""
    if timeline.entity is None:
        raise InputError("by_entity holds out entities, so it needs an entity column.")
    index, count = testing.index(timeline), scheme.splits or DEFAULT_SPLITS
    tested, first = np.unique(timeline.entity[index], return_index=True)
    if len(tested) < count:
        raise InputError(
            f"by_entity cannot make {count} splits of {len(tested)} entities. "
            "Lower `splits`, or use a scheme over time."
        )
    # By their text, so that 7 and "7" are dealt alike.
    names = as_categories(pd.Series(timeline.entities)).cat.codes.to_numpy()[tested]
    dealt = np.random.default_rng(seed).permutation(np.argsort(names, kind="stable"))
    period_of, periods = np.full(len(timeline.entities), -1), 0
    allowed = np.ones(len(period_of), bool) if training.entities is None else training.entities
    blocks: list[Block] = []
    folds = []
    for split, held in enumerate(np.array_split(dealt, count)):
        begun = len(blocks)
        for part in _parts(held, _PARTS):
            groups = _parts(part, max(1, _PERIODS // (count * _PARTS)))
            for group in groups:
                period_of[tested[group]], periods = periods, periods + 1
            rows = replace(testing, entities=_mask(tested[part], timeline))
            own, starts = rows.index(timeline), index[[first[group].min() for group in groups]]
            zone = Zone(timeline.time[own[0]], timeline.end[own].max())
            blocks.append(
                Block(split, rows, len(own), zone.first, timeline.time[own[-1]], zone, zone, starts)
            )
        train = replace(training, entities=allowed & ~_mask(tested[held], timeline))
        folds.append(Fold(train, tuple(range(begun, len(blocks))), train.count(timeline)))
    paths = np.array([[block.group for block in blocks]])
    return Folds(scheme, timeline, tuple(blocks), tuple(folds), paths, period_of=period_of)


def held_out_table(folds: Folds) -> pd.DataFrame:
    """`entity`, and the `split` that tests it."""
    codes = [np.flatnonzero(np.asarray(folds.test_rows(split).entities)) for split in range(len(folds))]
    entities = pd.Index(folds.timeline.entities).take(np.concatenate(codes))
    return pd.DataFrame({"entity": entities, "split": np.repeat(range(len(folds)), list(map(len, codes)))})


def _parts(members: np.ndarray, most: int) -> list[np.ndarray]:
    return np.array_split(members, min(most, len(members)))


def _mask(codes: np.ndarray, timeline: Timeline) -> np.ndarray:
    return np.bincount(codes, minlength=len(timeline.entities)) > 0
