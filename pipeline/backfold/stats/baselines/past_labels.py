"""Which labels had ended by each row's time, and whether the user would have had them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.indexers import BaseIndexer
from scipy import fft

from backfold.data.arrays import narrow, run_starts, stable_order
from backfold.data.spilling import SpilledArrays
from backfold.data.table import Table
from backfold.io.memory import make_room
from backfold.study.spans import Span
from backfold.study.spec import Data

_ROWS, _ENTITIES, _LONGEST_LAG = 4000, 50, 1000
# Of changes, since any slow feature is near a slow label. Below 1, so that a logarithm still repeats it.
_REPEATS = 0.9
SLAB_ROWS = 2**18


@dataclass(frozen=True, eq=False)
class Ended:
    """The labels by group and then by their ends. A row may read its group's up to `latest`."""

    order: np.ndarray
    group_start: np.ndarray
    """For each place in `order`, where its group begins."""
    latest: np.ndarray
    """For each row, the place in `order` of the last label that it may read; -1 for none."""

    def rows(self) -> np.ndarray:
        """For each row, the position of that label's row; -1 for none."""
        return np.where(self.latest < 0, -1, self.order.take(self.latest))

    def recent(self, values: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's mean of `values` (columns, places in `order`) over the last labels; and their count."""
        means, counts = np.empty(values.shape), np.empty(len(self.order), np.int32)
        for first in range(0, len(counts), SLAB_ROWS):
            # Each slab begins with the labels that its first windows reach back to.
            lead, last = min(first, window), min(first + SLAB_ROWS, len(counts))
            rows, stop = slice(first - lead, last), np.arange(1, last - first + lead + 1)
            start = np.maximum(stop - window, self.group_start[rows] - rows.start).clip(0)
            rolling = pd.DataFrame(values[:, rows].T).rolling(_Windows(start=start, stop=stop), 1)
            means[:, first:last], counts[first:last] = (
                rolling.mean().to_numpy().T[:, lead:],
                (stop - start)[lead:],
            )
        for own in means:
            own[:] = own[self.latest]
        return means, counts[self.latest]


class _Windows(BaseIndexer):
    def get_window_bounds(  # type: ignore[no-untyped-def]
        self, num_values=0, min_periods=None, center=None, closed=None, step=None
    ):
        return self.start, self.stop


@dataclass(frozen=True, eq=False)
class PastLabels:
    table: Table
    data: Data
    _arrays: SpilledArrays[str] = field(default_factory=SpilledArrays)

    @cached_property
    def delay(self) -> int | None:
        """For labels that do not look ahead, the shortest lag at which a feature repeats them, or None.

        0 for labels that do look ahead: whoever waits for one has the earlier ones.
        """
        timeline = self.table.timeline.without_unlabelled()
        return 0 if (timeline.end > timeline.time).any() else _repeated_lag(self.table.without_unlabelled())

    def _known(self) -> np.ndarray:
        """For each row, the first time step at which its label may be read."""
        timeline, horizon, steps = (
            self.table.timeline.without_unlabelled(),
            self.data.horizon,
            self.delay or 1,
        )
        ends = timeline.with_horizon(Span(steps)).end if steps > 1 else timeline.end
        if horizon and not horizon.is_duration and not self.data.label:
            # Ends that are counted in steps stop at the table's last one, though the labels go on.
            steps = horizon.count(len(timeline.steps))
        known = np.maximum(np.searchsorted(timeline.steps, ends), timeline.step + steps)
        if steps > 1 and timeline.entity is not None:
            # An entity counts its own steps, and may have skipped some of the table's last ones.
            last = np.flatnonzero(known == len(timeline.steps) - 1)
            tail = np.flatnonzero(known >= len(timeline.steps) - 1)
            later = pd.Series(-timeline.step[tail], tail).groupby(timeline.entity[tail]).rank("dense") - 1
            known[last] += later[last].to_numpy() < steps
        if self.table.timeline.labelled is None:
            return known
        every_row = np.full(len(self.table), len(timeline.steps))
        every_row[self.table.timeline.labelled] = known
        return every_row

    @property
    def _by_entity(self) -> list[np.ndarray]:
        """The rows' positions, entities, steps and `_known`, by entity and then in the order of that."""
        names, timeline = ("order", "entity", "step", "known"), self.table.timeline
        if "known" not in self._arrays:
            entity = timeline.entity_codes
            known = narrow(self._known())
            order = _sorted_by(entity, np.argsort(known, kind="stable"))
            self._arrays["order"] = narrow(order)
            for name, values in zip(names[1:], (entity, narrow(timeline.step), known), strict=True):
                self._arrays[name] = values.take(order)
        return [self._arrays[name] for name in names]

    @property
    def within_entity(self) -> Ended:
        return _ended(*self._by_entity)

    def within_phase(self, phases: np.ndarray) -> Ended:
        """Among the entity's rows whose time steps have the row's own code."""
        order, entity, step, known = self._by_entity
        group = phases.take(step)
        if self.table.timeline.entity is not None:
            group = narrow(entity * (phases.max() + np.int64(1)) + group)
        # Rows move only within their entity, which keeps the reads close together.
        moved = stable_order(group)
        # One after another, so that each is freed before the next is copied.
        group = group.take(moved)
        order = order.take(moved)
        step = step.take(moved)
        known = known.take(moved)
        del moved, entity
        make_room(len(order))
        return _ended(order, group, step, known)


def _ended(order: np.ndarray, group: np.ndarray, step: np.ndarray, known: np.ndarray) -> Ended:
    starts = run_starts(group)
    start = np.repeat(narrow(starts), np.diff(starts, append=len(order)))
    offset = np.multiply(start, int(known.max()) + 1, dtype=np.int64)
    found = np.searchsorted(offset + known, np.add(offset, step, out=offset), "right")
    found[found == start] = 0
    found -= 1
    latest = np.empty(len(order), np.int32)
    latest[order] = found
    return Ended(order, start, latest)


def _sorted_by(codes: np.ndarray, order: np.ndarray) -> np.ndarray:
    return order[stable_order(codes[order])]


def _repeated_lag(table: Table) -> int | None:
    timeline = table.timeline
    rows = np.arange(min(len(table), _ROWS))
    if timeline.entity is not None:
        rows = np.flatnonzero(timeline.entity % -(-len(timeline.entities) // _ENTITIES) == 0)[: 5 * _ROWS]
        rows = _sorted_by(timeline.entity, rows)
    entity = timeline.entity_codes[rows]
    label, inside = np.diff(table.target[rows].astype(float)), entity[1:] == entity[:-1]
    label, size, lags = label * inside, fft.next_fast_len(2 * len(rows)), []
    spectrum, longest = fft.rfft(label, size).conj(), min(_LONGEST_LAG, len(rows) // 4)
    for values in _comparable_features(table, rows):
        change = np.nan_to_num(np.diff(values)) * inside
        lag = int(np.argmax(np.abs(fft.irfft(fft.rfft(change, size) * spectrum, size)[: longest + 1])))
        if not lag:
            continue
        paired = (entity[lag + 1 :] == entity[: -lag - 1]) & np.isfinite(np.diff(values)[lag:])
        own, earlier = change[lag:][paired], label[:-lag][paired]
        if (own @ earlier) ** 2 > _REPEATS**2 * (own @ own) * (earlier @ earlier):
            lags.append(lag)
    ties = (np.diff(timeline.step[rows])[inside] == 0).any()
    return None if not lags else 1 if ties else min(lags)


def _comparable_features(table: Table, rows: np.ndarray) -> list[np.ndarray]:
    """The numeric features, and those text features that name classes, as the classes' positions."""
    features = table.features.take(rows)
    columns = list(features.numbers.T.astype(float))
    if table.classes is not None and features.others is not None:
        positions = {str(name): position for position, name in enumerate(table.classes)}
        columns += [
            column.astype(str).map(positions).to_numpy(float) for _, column in features.others.items()
        ]
    return columns
