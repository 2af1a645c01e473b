"""Chooses where to cut a history, and on which part of it, so that the audit's cost is bounded."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.look_ahead.history import Cut, History, is_plain
from backfold.audit.look_ahead.outputs import Output, comparable, differs
from backfold.audit.look_ahead.probing import Prober
from backfold.data.arrays import distinct
from backfold.data.dtypes import holds_numbers

# Shares of the usable rows. Uneven, so that some fall inside any period.
_SPREAD = (0.53, 0.29, 0.83)
_THOROUGH_SPREAD = (*_SPREAD, 0.07, 0.41, 0.71, 0.97)
_AIMED, _THOROUGH_AIMED = 8, 16
# The function is given about as many rows as the history has, or so many if that is more.
_FEWEST_ROWS = 20_000
_WIDE_CUT, _WIDE_FUTURE = 0.31, 0.04
_FEWEST_ENTITIES, _FEWEST_STEPS = 3, 100
_RARE = 0.2


@dataclass(frozen=True, eq=False)
class Search:
    history: History
    table: Output
    """What the function made of all the rows."""
    origin: np.ndarray
    """Each of the table's rows' place in the history, or -1."""

    def run(self, prober: Prober, thorough: bool) -> None:
        """Probes small parts at several cuts, and then all entities at one."""
        history, shares = self.history, _THOROUGH_SPREAD if thorough else _SPREAD
        prober.drops_entities = bool(self._lost_entities.any())
        prober.drops_rows = prober.drops_entities or self._drops_rows
        spread = [self._cut_at(self._row_at(share)) for share in shares]
        aimed = self._aimed(_THOROUGH_AIMED if thorough else _AIMED)
        cuts = [cut for cut in dict.fromkeys([*spread[:2], *aimed, *spread[2:]]) if cut]
        budget = max(len(history), _FEWEST_ROWS) - _WIDE_CUT * len(history)
        size = len(history) if thorough else int(budget / (2.6 * max(len(cuts), 1)))
        all_entities = False
        for number, cut in enumerate(cuts):
            if number > 1 and not thorough and prober.spent > 1.5 * budget:
                break
            worked = prober.probe(self._part(cut, size, all_entities), cut, categories=cut != spread[1])
            if not (worked or all_entities) and history.timeline.entity is not None:
                # It may need one particular entity, such as an index.
                all_entities = True
                prober.probe(self._part(cut, size, all_entities), cut, categories=False)
        if 2 * size < len(history) and not prober.found and (wide := self._cut_at(self._row_at(_WIDE_CUT))):
            stop = np.sort(history.timeline.time)[int(self._share_before(wide) * (len(history) - 1))]
            if prober.suspects(history.before(max(stop, self._later(wide))), self.table, wide):
                prober.probe(history, wide, categories=False)
        if not prober.compared and not thorough and (last := spread[-1]):
            prober.probe(history, last, categories=False)

    def _share_before(self, cut: Cut) -> float:
        return min(float((self.history.timeline.time < cut.tick).mean()) + _WIDE_FUTURE, 1)

    @cached_property
    def _steps(self) -> np.ndarray:
        return distinct(np.sort(self.history.timeline.time))

    @cached_property
    def _made_steps(self) -> np.ndarray:
        return distinct(self.table.timeline.time)

    @cached_property
    def _shared(self) -> dict[str, np.ndarray]:
        """For each column of numbers that the table has from the history: the rows in which it changed."""
        frame, found = self.history.frame, self.origin >= 0
        return {
            str(name): differs(comparable(frame[name])[self.origin[found]], comparable(column)[found])
            for name, column in self.table.frame.items()
            if name in frame and holds_numbers(column) and holds_numbers(frame[name]) and found.any()
        }

    @cached_property
    def makes_bars(self) -> bool:
        """Whether a row of the table may stand for several time steps of the history."""
        made = self._made_steps
        spanned = self._steps.searchsorted(made[-1], "right") - self._steps.searchsorted(made[0])
        if spanned < 1.5 * len(made):
            return False
        varying = [changed for name, changed in self._shared.items() if self.table.frame[name].nunique() > 20]
        return bool(2 * sum(not changed.any() for changed in varying) <= len(varying))

    def _row_at(self, share: float) -> int:
        """A row of the history at this share of the table."""
        time, at = self.history.timeline.time, self._first_complete
        at += int(share * (len(self.origin) - 1 - at))
        if self.origin[at] >= 0:
            return int(self.origin[at])
        return int(np.where(time <= self.table.timeline.time[at], time, time.min()).argmax())

    @cached_property
    def _first_complete(self) -> int:
        """The table's first row by which most features have had a value, if that is not too late."""
        starts = [int(column.notna().to_numpy().argmax()) for _, column in self.table.frame.items()]
        return max((start for start in starts if start < 0.7 * len(self.origin)), default=0)

    def _cut_at(self, row: int) -> Cut | None:
        """The first after this row. It never falls inside a bar that is compared."""
        made, time = self._made_steps, self._filled_gaps.get(row, self.history.timeline.time[row])
        after = made.searchsorted(time, "right")
        if self.makes_bars:
            if after + 1 >= len(made):
                return None
            # A bar may be stamped at either end, and a week's takes in the whole day of its stamp.
            tick = made[after] + made.dtype.type((made[after + 1] - made[after]) / 3)
            return Cut(
                self._steps[min(self._steps.searchsorted(tick, "right"), len(self._steps) - 1)],
                made[after],
                row,
            )
        following = self._steps.searchsorted(time, "right")
        if after == len(made) or following == len(self._steps):
            return None
        tick = self._steps[following]
        # Only where rows come through as they are is it sure that none sums up the next step too.
        unchanged = any(not changed.any() for changed in self._shared.values())
        tick = tick if unchanged and (self.origin >= 0).all() else max(tick, made[after])
        return Cut(tick, tick, row)

    def _later(self, cut: Cut) -> Any:
        """A time by which the labels at the cut have long ended."""
        made = self._made_steps
        return made[min(made.searchsorted(cut.tick) + 2 * self._label_steps + 5, len(made) - 1)] + 1

    @cached_property
    def _label_steps(self) -> int:
        line, made = self.table.timeline, self._made_steps
        some = np.s_[:: len(line) // 1000 + 1]
        return int(np.quantile(made.searchsorted(line.end[some]) - made.searchsorted(line.time[some]), 0.9))

    def _part(self, cut: Cut, size: int, all_entities: bool) -> History:
        """About `size` rows round the cut: some entities' whole histories, or else a stretch of time."""
        history, time = self.history, self.history.timeline.time
        if len(history) <= 2 * size:
            return history
        own, chosen = history.entity[cut.row], np.full(len(history), True)
        spans = self._spans
        if not all_entities and len(spans) > _FEWEST_ENTITIES:
            alive = (spans["min"] < cut.tick) & (spans["max"] >= cut.tick) & ~self._lost_entities[spans.index]
            draw = np.random.default_rng(cut.row).random(len(spans)) + alive + 2 * (spans.index == own)
            ranked = spans.iloc[np.argsort(-draw.to_numpy())]
            count = max(int((ranked["size"].cumsum() <= size).sum()), _FEWEST_ENTITIES)
            chosen = np.isin(history.entity, ranked.index[:count])
        if chosen.sum() > size and not self._lost_entities[own]:
            times, made = np.sort(time[chosen]), self._made_steps
            at = times.searchsorted(cut.tick)
            warm_up = self._steps.searchsorted(self.table.timeline.time[self._first_complete])
            needed = made[max(made.searchsorted(cut.compared) - _FEWEST_STEPS, 0)]
            start = self._steps[max(self._steps.searchsorted(needed) - warm_up, 0)]
            start = min(start, times[max(at - 3 * size // 4, 0)])
            stop = max(self._later(cut), times[min(at + size // 4, len(times) - 1)])
            chosen &= (time >= start) & (time <= stop)
        return history.take(np.flatnonzero(chosen))

    @cached_property
    def _spans(self) -> pd.DataFrame:
        return pd.Series(self.history.timeline.time).groupby(self.history.entity).agg(["min", "max", "size"])

    @cached_property
    def _lost_entities(self) -> np.ndarray:
        """By entity: whether the history has it and the table does not."""
        line = self.history.timeline
        if line.entity is None or self.table.timeline.entity is None:
            return np.full(max(len(line.entities), 1), False)
        made = {str(self.table.timeline.entities[code]) for code in np.unique(self.table.timeline.entity)}
        lost = np.array([str(name) not in made for name in line.entities])
        return lost & (np.bincount(line.entity, minlength=len(lost)) > 0) & ~lost.all()

    @cached_property
    def _by_entity(self) -> np.ndarray:
        return self.history.timeline.entity_order()

    def _enclosed(self, present: np.ndarray) -> np.ndarray:
        """The rows that are not `present`, between two of their entity that are."""
        order, enclosed = self._by_entity, np.full(len(present), False)
        if present.any() and not present.all():
            entity, held = self.history.entity[order], np.flatnonzero(present[order])
            gaps = np.flatnonzero(~present[order])
            gaps = gaps[(gaps > held[0]) & (gaps < held[-1])]
            following = held.searchsorted(gaps)
            enclosed[order[gaps[entity[held[following - 1]] == entity[held[following]]]]] = True
        return enclosed

    @cached_property
    def _drops_rows(self) -> bool:
        repeated = np.bincount(self.origin[self.origin >= 0], minlength=1).max() > 1
        return bool(
            repeated or self.makes_bars or (self.origin < 0).any() or self._enclosed(self.history.kept).any()
        )

    def _aimed(self, most: int) -> list[Cut | None]:
        """Cuts just after rows that are special in some way, where a rare look-ahead would show."""
        usable = self.history.timeline.time < self._made_steps[-1]
        kinds = [rows for special in self._special_rows() if len(rows := special[usable[special]])]
        merit, chosen = np.bincount(np.concatenate([[0], *kinds]), minlength=len(usable)), list[int]()
        for rows in kinds:
            if len(chosen) < most and not np.isin(chosen, rows).any():
                best = rows[merit[rows] == merit[rows].max()]
                chosen.append(int(best[len(best) // 2]))
        return [self._cut_at(row) for row in chosen]

    def _special_rows(self) -> Iterator[np.ndarray]:
        """Sets of the history's rows, the likeliest first."""
        history, frame, time = self.history, self.history.frame, self.history.timeline.time
        if self._lost_entities.any():
            ends = self._spans["max"][self._lost_entities[self._spans.index]]
            yield np.flatnonzero((history.entity == ends.idxmin()) & (time == ends.min()))
        if self.makes_bars:
            return
        dropped = np.flatnonzero(self._enclosed(history.kept))
        yield from np.array_split(dropped, 2)
        found, after_warm_up = (
            self.origin[self.origin >= 0],
            time >= self.table.timeline.time[self._first_complete],
        )
        following = np.empty(len(history), int)
        following[self._by_entity] = np.roll(self._by_entity, -1)
        for _, column in frame.items():
            present = column.notna().to_numpy()
            yield np.flatnonzero(self._enclosed(present) & present[following] & after_warm_up)
        yield from (found[changed] for changed in self._shared.values() if changed.mean() < _RARE)
        yield np.array(list(self._filled_gaps), int)
        yield from self._filled_warm_ups()
        rare = {name: _rare(column) for name, column in self.table.frame.items()}
        for name in sorted(
            rare, key=lambda name: self.table.frame[name].iloc[rare[name][:1000]].nunique() == 1
        ):
            rows = self.origin[rare[name]]
            yield rows[rows >= 0]
        for name, column in frame.items():
            if name not in history.fixed and name not in self.table.frame and is_plain(column):
                rows = _rare(column)
                yield rows[after_warm_up[rows]]

    @cached_property
    def _filled_gaps(self) -> dict[int, Any]:
        """For some rows that a gap in time follows: the time of the first row that the function put in it."""
        if self.makes_bars or (self.origin >= 0).all():
            return {}
        line = self.table.timeline
        order = line.entity_order()
        rows, times = self.origin[order], line.time[order]
        last = np.flatnonzero((rows[:-1] >= 0) & (rows[1:] < 0) & (times[1:] > times[:-1]))
        return {int(rows[at]): times[at + 1] for at in last[:: len(last) // 100 + 1]}

    def _filled_warm_ups(self) -> Iterator[np.ndarray]:
        """The second row of an entity, if a feature that always moves begins by standing still."""
        line = self.table.timeline
        first = np.arange(len(line)) if line.entity is None else np.flatnonzero(line.entity == line.entity[0])
        start = self.table.frame.iloc[first[:500]].select_dtypes("floating")
        if len(start) > 20 and self.origin[first[1]] >= 0:
            still = start.diff() == 0
            if (still.iloc[1] & (start.iloc[0] != 0) & ~still.iloc[len(start) // 2 :].any()).any():
                yield self.origin[first[:1]]


def _rare(column: pd.Series) -> np.ndarray:
    """The rows that lack the column's usual value, if it has one."""
    some = column.iloc[np.random.default_rng(0).integers(len(column), size=200)]
    shares = some.value_counts(normalize=True, dropna=False)
    if shares.iloc[0] < 1 - _RARE:
        return np.empty(0, int)
    usual = shares.index[0]
    return np.flatnonzero(
        (column.notna() if pd.isna(usual) else column.notna() & (column != usual)).to_numpy(bool)
    )
