"""The folds and paths of a scheme, as values."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backfold.data.timeline import Timeline
from backfold.splits.purge import Zone, touching
from backfold.splits.rows import Rows
from backfold.study.scheme import Scheme
from backfold.study.spans import Span


class Layout(NamedTuple):
    """A scheme before the purge: table positions, as (start, stop)."""

    groups: list[tuple[int, int]]
    tests: list[tuple[int, ...]]
    """Each split's groups."""
    reach: list[tuple[int, int]]
    """Where each split may train."""
    window_starts: list[dict[Span, Any]] | None = None
    """For each split, as in `Fold`."""

    @classmethod
    def of_windows(cls, groups: list[tuple[int, int]], reach: list[tuple[int, int]]) -> "Layout":
        """Each split tests one group."""
        return cls(groups, [(number,) for number in range(len(groups))], reach)


@dataclass(frozen=True, eq=False)
class Block:
    """Test rows that lie together in time, or some whole entities: a group, or a part of one."""

    group: int
    rows: Rows
    size: int
    first: Any
    last: Any
    purge: Zone
    zone: Zone
    """What training must not touch: the block's labels, the purge and the embargo."""
    periods: np.ndarray
    """The table position at which each of its periods starts."""


@dataclass(frozen=True, eq=False)
class Fold:
    train: Rows
    blocks: tuple[int, ...]
    """The blocks that it tests, in time order."""
    size: int
    """Training rows."""
    purged: int = 0
    embargoed: int = 0
    window_starts: dict[Span, Any] = field(default_factory=dict)
    """The tick at which each shorter training window begins, where a grid varies the window."""


@dataclass(frozen=True, eq=False)
class Folds:
    """A scheme cut on a timeline. A fold's position in `folds` is its split number."""

    scheme: Scheme
    timeline: Timeline
    blocks: tuple[Block, ...]
    folds: tuple[Fold, ...]
    paths: np.ndarray
    """(paths, blocks): the split that gives each block to each path; -1 for a block that no path takes."""
    score_end: np.ndarray | None = None
    """For each row, the latest time that its score depends on, if that can be later than its label's end."""
    as_cut: "Folds | None" = None
    """Where the blocks also hold unlabelled rows: the folds on the labelled rows alone."""
    period_of: np.ndarray | None = None
    """Under by_entity, each entity's period. A period is then some whole entities, not a stretch of time."""

    def without_unlabelled(self) -> "Folds":
        return self.as_cut or self

    @cached_property
    def scored(self) -> Timeline:
        """The timeline with each row's interval running to the latest time that its score depends on."""
        return self.timeline if self.score_end is None else replace(self.timeline, end=self.score_end)

    def __len__(self) -> int:
        return len(self.folds)

    def windows(self, split: int) -> dict[Span, Rows]:
        """The training rows of each shorter window: the latest of the split's own, and so purged alike."""
        fold, time = self.folds[split], self.timeline.time
        return {
            window: fold.train.clip(int(time.searchsorted(start)), len(time))
            for window, start in fold.window_starts.items()
        }

    def train_rows(self, split: int, window: Span | None) -> Rows:
        own = self.folds[split].train
        return own if window is None else self.windows(split).get(window, own)

    def test_rows(self, split: int) -> Rows:
        parts = [self.blocks[block].rows for block in self.folds[split].blocks]
        if self.period_of is None:
            return Rows.union(parts)
        return replace(parts[0], entities=np.any([np.asarray(part.entities) for part in parts], axis=0))

    def place_in_test(self, split: int, block: int) -> slice | np.ndarray:
        """Where a block's rows lie among its split's test rows."""
        if self.period_of is None:
            start = sum(self.blocks[other].size for other in self.folds[split].blocks if other < block)
            return slice(start, start + self.blocks[block].size)
        return self._places[block]

    def block_index(self, block: int) -> np.ndarray:
        """The positions of a block's rows in the table."""
        return (
            self.blocks[block].rows.index(self.timeline) if self.period_of is None else self._indexes[block]
        )

    @cached_property
    def _indexes(self) -> list[np.ndarray]:
        """Kept, because finding some entities' rows takes a pass over the whole table."""
        return [block.rows.index(self.timeline) for block in self.blocks]

    @cached_property
    def _places(self) -> dict[int, np.ndarray]:
        places: dict[int, np.ndarray] = {}
        for split, fold in enumerate(self.folds):
            entity = np.asarray(self.timeline.entity)[self.test_rows(split).index(self.timeline)]
            places |= {
                at: np.flatnonzero(np.asarray(self.blocks[at].rows.entities)[entity]) for at in fold.blocks
            }
        return places

    def choice_rows(self, split: int, block: int) -> Rows:
        """The rows of a block whose scores may choose a candidate for other blocks.

        They are purged like training rows: against the split's other blocks, or against whatever follows.
        """
        own, timeline = self.blocks[block], self.scored
        if self.scheme.by_entity:
            return own.rows
        # Only trading reads the unlabelled rows, and only its scores have ends of their own.
        rows = replace(own.rows, labelled=self.as_cut is not None and self.score_end is None)
        if not self.scheme.forward:
            others = [self.dependent_rows[other] for other in self.folds[split].blocks if other != block]
            return rows.without(*others)
        limit = timeline.shift(timeline.shift(own.last, self.scheme.purge, -1), self.scheme.embargo, -1)
        start, stop = own.rows.ranges[0, 0], own.rows.ranges[-1, 1]
        settled = rows.without(Rows.where(timeline.end[start:stop] > limit, start))
        size = self.without_unlabelled().blocks[block].size
        # A window shorter than its labels counts whole, but only for windows that its labels do not reach.
        return settled if 2 * replace(settled, labelled=True).count(timeline) >= size else rows

    @cached_property
    def dependent_rows(self) -> list[Rows]:
        """For each block, the rows whose scores depend on it, or lie in its purge or embargo."""
        return [touching(self.scored, block.zone) for block in self.blocks]

    @property
    def group_starts(self) -> dict[int, Any]:
        """Each group's first time."""
        return {block.group: block.first for block in reversed(self.blocks)}

    @cached_property
    def period_offsets(self) -> np.ndarray:
        """Where each block's periods begin among those of all blocks."""
        return np.cumsum([0, *(len(block.periods) for block in self.blocks)])

    @cached_property
    def last_trained(self) -> np.ndarray:
        """The time at which each split's training ranges end."""
        return self.timeline.time[[fold.train.ranges[-1, 1] - 1 for fold in self.folds]]

    @property
    def path_blocks(self) -> np.ndarray:
        return np.flatnonzero(self.paths[0] >= 0)

    def path_table(self) -> pd.DataFrame:
        """The split that gives each group (column) to each path (row)."""
        columns = {self.blocks[block].group: self.paths[:, block] for block in self.path_blocks}
        return pd.DataFrame(columns).rename_axis(index="path", columns="group")

    def group_table(self) -> pd.DataFrame:
        """Each group's first and last time, time steps and rows."""
        if self.as_cut:
            return self.as_cut.group_table()
        steps = self.timeline.steps
        parts = pd.DataFrame(
            [(block.group, block.first, block.last, block.size) for block in self.blocks],
            columns=["group", "start", "end", "rows"],
        )
        groups = parts.groupby("group", as_index=False).agg({"start": "min", "end": "max", "rows": "sum"})
        groups.insert(
            3, "steps", np.searchsorted(steps, groups["end"]) - np.searchsorted(steps, groups["start"]) + 1
        )
        return self._with_times(groups)

    def split_table(self) -> pd.DataFrame:
        """Each split's test groups, first and last test time, and its rows by role."""
        if self.as_cut:
            return self.as_cut.split_table()
        records = []
        for split, fold in enumerate(self.folds):
            blocks = [self.blocks[block] for block in fold.blocks]
            records.append(
                {
                    "split": split,
                    "groups": sorted({block.group for block in blocks}),
                    "start": min(block.first for block in blocks),
                    "end": max(block.last for block in blocks),
                    "train": fold.size,
                    "test": sum(block.size for block in blocks),
                    "purged": fold.purged,
                    "embargoed": fold.embargoed,
                    "trained_on_later": bool(self.last_trained[split] > blocks[0].first),
                }
            )
        return self._with_times(pd.DataFrame(records))

    def _with_times(self, table: pd.DataFrame) -> pd.DataFrame:
        times = self.timeline.clock.times
        return table.assign(start=times(table["start"].to_numpy()), end=times(table["end"].to_numpy()))
