"""Cuts a timeline into folds. A scheme only says where tests lie and how far training reaches."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from backfold.data.arrays import distinct, evenly_spaced, run_starts
from backfold.data.entities import joined_name
from backfold.data.timeline import Timeline
from backfold.errors import InputError, suggest
from backfold.splits.by_entity import cut_by_entity
from backfold.splits.folds import Block, Fold, Folds, Layout
from backfold.splits.purge import touching, zones
from backfold.splits.rows import Rows
from backfold.splits.schemes import SCHEMES, LayOut
from backfold.splits.unlabelled import on_all_rows, with_unlabelled
from backfold.study.scheme import Scheme
from backfold.study.spans import Span

# Enough periods to estimate a long-run variance from, few enough to keep for every candidate.
_PERIODS = 120
_WINDOW_PERIODS = 24
# A split that tests one group alone is scored in parts, so that some can choose a candidate for the others.
_PARTS = 4


def cut(
    scheme: Scheme,
    timeline: Timeline,
    seed: int = 0,
    within: Rows | None = None,
    lay_out: LayOut | None = None,
) -> Folds:
    """The scheme's folds over all rows, or over those `within`, which are counted among the labelled.

    `lay_out` stands in for the scheme's own layout.
    """
    if timeline.labelled is not None:
        return with_unlabelled(cut(scheme, timeline.without_unlabelled(), seed, within, lay_out), timeline)
    training, testing = hold_out(scheme, timeline, seed, within or Rows.between(0, len(timeline)))
    # Forward windows stay where they are, so that they can train on rows that cannot be tested.
    testing = testing if scheme.forward else _testable(timeline, testing)
    if not (lay_out := lay_out or SCHEMES[scheme.scheme].lay_out):
        return cut_by_entity(scheme, timeline, seed, training, testing)
    whole = within is None and testing.entities is None and timeline.testable is None
    steps = distinct(timeline.time if whole else timeline.time[testing.index(timeline)])
    return purged_folds(scheme, timeline, lay_out(scheme, timeline, steps, seed), training, testing)


def _testable(timeline: Timeline, rows: Rows) -> Rows:
    return rows if timeline.testable is None else rows.without(Rows.where(~timeline.testable))


def _with_tests(layout: Layout, timeline: Timeline, testing: Rows) -> Layout:
    """Without the splits that have no row to test. Only a split that tests one group can be such."""
    kept = [number for number, group in enumerate(layout.groups) if testing.clip(*group).count(timeline)]
    if not kept:
        raise InputError("No test row has a prediction from every model. Test a period that they all cover.")
    if len(kept) == len(layout.groups):
        return layout
    groups, reach = ([spans[number] for number in kept] for spans in (layout.groups, layout.reach))
    starts = layout.window_starts and [layout.window_starts[number] for number in kept]
    return Layout.of_windows(groups, reach)._replace(window_starts=starts)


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
        for name in (one if isinstance(one, str) else joined_name(one) for one in scheme.unseen):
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


@dataclass(frozen=True)
class _Group:
    span: Rows
    purge: Rows
    embargo: Rows
    """The rows that each removes from training, with those of the one before."""
    blocks: tuple[int, ...]


def purged_folds(scheme: Scheme, timeline: Timeline, layout: Layout, training: Rows, testing: Rows) -> Folds:
    """Purges a layout. Trains on rows of `training` and tests on rows of `testing`."""
    if timeline.testable is not None:
        testing = _testable(timeline, testing)
        layout = _with_tests(layout, timeline, testing)
    alone = len(layout.tests if scheme.forward else layout.tests[0]) == 1
    parts = _PARTS if alone else 1
    windows = scheme.forward and not alone
    periods = _WINDOW_PERIODS if windows else -(-_PERIODS // (len(layout.groups) * parts))
    blocks: list[Block] = []
    groups, off_path = [], []
    for number, (start, stop) in enumerate(layout.groups):
        rows = testing.clip(start, stop)
        index = rows.index(timeline)
        purge, embargo = zones(timeline, index, scheme)
        # Where windows overlap, a path takes each row from the latest window that tests it.
        taken = layout.groups[number + 1][0] if number + 1 < len(layout.groups) else stop
        edges = [*_even_cuts(timeline, index, parts), stop] if taken >= stop else [start, taken, stop]
        first_block = len(blocks)
        for begin, end in pairwise(edges):
            part = index[index.searchsorted(begin) : index.searchsorted(end)]
            if len(part):
                if begin >= taken:
                    off_path.append(len(blocks))
                blocks.append(_block(scheme, timeline, number, rows.clip(begin, end), part, periods))
        own = tuple(range(first_block, len(blocks)))
        groups.append(
            _Group(Rows.between(start, stop), touching(timeline, purge), touching(timeline, embargo), own)
        )

    folds = tuple(
        _fold(timeline, split, training.clip(*reach), [groups[group] for group in tested])
        for split, (tested, reach) in enumerate(zip(layout.tests, layout.reach, strict=True))
    )
    tested_by: list[list[int]] = [[] for _ in blocks]
    for split, fold in enumerate(folds):
        for block in fold.blocks:
            tested_by[block].append(split)
    paths = np.array(tested_by).T
    paths[:, off_path] = -1
    made = Folds(scheme, timeline, tuple(blocks), folds, paths)
    starts = layout.window_starts or []
    return with_window_starts(made, starts) if any(starts) else made


def with_window_starts(folds: Folds, starts: list[dict[Span, Any]]) -> Folds:
    pairs = zip(folds.folds, starts, strict=True)
    folds = replace(folds, folds=tuple(replace(fold, window_starts=own) for fold, own in pairs))
    for split in range(len(folds)):
        for window, rows in folds.windows(split).items():
            if not rows.count(folds.timeline):
                raise InputError(
                    f"split.train: the purge leaves the window {window} no training rows in split {split}. "
                    "Lengthen it, or shorten the horizon, `purge` or `embargo`."
                )
    return folds


def _even_cuts(timeline: Timeline, index: np.ndarray, count: int) -> np.ndarray:
    """The table positions that cut rows into `count` runs of about equally many whole time steps."""
    if count == 1 or (len(index) and timeline.time[index[0]] == timeline.time[index[-1]]):
        return index[:1].copy()
    starts = run_starts(timeline.time[index])
    return index[evenly_spaced(starts, min(count, len(starts)))]


def _block(
    scheme: Scheme, timeline: Timeline, group: int, rows: Rows, index: np.ndarray, periods: int
) -> Block:
    first, last = timeline.time[index[0]], timeline.time[index[-1]]
    purge, zone = zones(timeline, index, scheme)
    return Block(group, rows, len(index), first, last, purge, zone, _even_cuts(timeline, index, periods))


def _fold(timeline: Timeline, split: int, reach: Rows, tested: list[_Group]) -> Fold:
    untested = reach.without(*(group.span for group in tested))
    purged = untested.without(*(group.purge for group in tested))
    train = purged.without(*(group.embargo for group in tested))
    sizes = [rows.count(timeline) for rows in (untested, purged, train)]
    blocks = sum((group.blocks for group in tested), ())
    fold = Fold(train, blocks, sizes[2], sizes[0] - sizes[1], sizes[1] - sizes[2])
    if not fold.size:
        first = timeline.describe(timeline.time[tested[0].span.ranges[0, 0]])
        raise InputError(
            f"Split {split}, whose test starts at {first}, has no training rows: of {sizes[0]:,}, "
            f"{fold.purged:,} are purged and {fold.embargoed:,} embargoed. Shorten the horizon, `purge` or "
            "`embargo`, or leave more of the timeline for training."
        )
    return fold


def cut_shuffled(timeline: Timeline, splits: int, seed: int) -> Folds:
    """Shuffled k-fold. It leaks, and serves only to measure by how much."""
    if timeline.labelled is not None:
        dealt = cut_shuffled(timeline.without_unlabelled(), splits, seed)
        drawn = np.random.default_rng(seed).integers(len(dealt), size=len(timeline))
        drawn[timeline.labelled | (False if timeline.testable is None else ~timeline.testable)] = -1
        for split, own in enumerate(dealt.blocks):
            drawn[np.flatnonzero(timeline.labelled)[own.rows.index(dealt.timeline)]] = split
        parts = ((split, Rows.where(drawn == split).narrowed()) for split in range(len(dealt)))
        widened = (_block(dealt.scheme, timeline, at, rows, rows.index(timeline), 1) for at, rows in parts)
        return on_all_rows(dealt, timeline, tuple(widened))
    scheme, member = Scheme(), np.full(len(timeline), -1)
    testable = _testable(timeline, Rows.between(0, len(timeline))).index(timeline)
    member[testable] = np.random.default_rng(seed).permutation(len(testable)) % splits
    splits = min(splits, len(testable))
    blocks, folds = [], []
    for split in range(splits):
        tested = member == split
        block = _block(scheme, timeline, split, Rows.where(tested).narrowed(), np.flatnonzero(tested), 1)
        blocks.append(block)
        folds.append(Fold(Rows.where(~tested).narrowed(), (split,), len(timeline) - block.size))
    return Folds(scheme, timeline, tuple(blocks), tuple(folds), np.arange(splits)[None, :])
