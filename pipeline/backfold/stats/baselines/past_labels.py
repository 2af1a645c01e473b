"""Which labels had ended by each row's time, and whether the user would have had them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.indexers import BaseIndexer
from scipy import fft

from backfold.data.table import Table
from backfold.study.spans import Span
from backfold.study.spec import Data

_ROWS, _ENTITIES, _LONGEST_LAG = 4000, 50, 1000
# Of changes, since any slow feature is near a slow label. Below 1, so that a logarithm still repeats it.
_REPEATS = 0.9


@dataclass(frozen=True, eq=False)
class Ended:
    """A row may read the labels at `order[first:stop]`, which are in the order of their ends."""

    order: np.ndarray
    group_start: np.ndarray
    """For each place in `order`, where its group begins."""
    latest: np.ndarray
    """For each row, the place in `order` of the last label that it may read; -1 for none."""

    def rows(self) -> np.ndarray:
        """For each row, the position of that label's row; -1 for none."""
        return np.where(self.latest < 0, -1, self.order[self.latest])

    def recent(self, values: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
        """(columns, rows): the mean of `values` (rows, columns) over the last labels; and their number."""
        stop = np.arange(1, len(self.order) + 1)
        start = np.maximum(stop - window, self.group_start)
        means = pd.DataFrame(values[self.order]).rolling(_Windows(start=start, stop=stop), 1).mean()
        return means.to_numpy().T[:, self.latest], (stop - start)[self.latest]


class _Windows(BaseIndexer):
    def get_window_bounds(  # type: ignore[no-untyped-def]
        self, num_values=0, min_periods=None, center=None, closed=None, step=None
    ):
        return self.start, self.stop


@dataclass(frozen=True, eq=False)
class PastLabels:
    table: Table
    data: Data

    @cached_property
    def delay(self) -> int | None:
        """For labels that do not look ahead, the shortest lag at which a feature repeats them, or None.

        0 for labels that do look ahead: whoever waits for one has the earlier ones.
        """
        timeline = self.table.timeline
        return 0 if (timeline.end > timeline.time).any() else _repeated_lag(self.table)

    @cached_property
    def _known(self) -> np.ndarray:
        """For each row, the first time step at which its label may be read."""
        timeline, horizon, steps = self.table.timeline, self.data.horizon, self.delay or 1
        ends = timeline.with_horizon(Span(steps)).end if steps > 1 else timeline.end
        if horizon and not horizon.is_duration and not self.data.label:
            # Ends that are counted in steps stop at the table's last one, though the labels go on.
            steps = horizon.count(len(timeline.steps))
        return np.maximum(np.searchsorted(timeline.steps, ends), timeline.step + steps)

    @cached_property
    def _by_entity(self) -> np.ndarray:
        order, entity = np.argsort(self._known, kind="stable"), self.table.timeline.entity
        return order if entity is None else _sorted_by(entity, order)

    @cached_property
    def within_entity(self) -> Ended:
        return self._ended(self._by_entity, self._entity)

    def within_phase(self, phases: np.ndarray) -> Ended:
        """Among the entity's rows whose time steps have the row's own code."""
        phase = phases[self.table.timeline.step]
        group = phase * max(1, len(self.table.timeline.entities)) + self._entity
        return self._ended(_sorted_by(phase, self._by_entity), group)

    @property
    def _entity(self) -> np.ndarray:
        entity = self.table.timeline.entity
        return np.zeros(len(self.table), np.int32) if entity is None else entity

    def _ended(self, order: np.ndarray, group: np.ndarray) -> Ended:
        group, places = group[order], np.arange(len(order))
        start = np.maximum.accumulate(np.where(np.r_[True, group[1:] != group[:-1]], places, 0))
        offset = start * (int(self._known.max()) + 1)
        found = np.searchsorted(
            offset + self._known[order], offset + self.table.timeline.step[order], "right"
        )
        latest = np.empty(len(order), np.intp)
        latest[order] = np.where(found > start, found - 1, -1)
        return Ended(order, start, latest)


def _sorted_by(codes: np.ndarray, order: np.ndarray) -> np.ndarray:
    # NumPy sorts codes of up to 16 bits in linear time.
    return order[np.argsort(codes.astype(np.min_scalar_type(codes.max()))[order], kind="stable")]


def _repeated_lag(table: Table) -> int | None:
    timeline = table.timeline
    rows = np.arange(min(len(table), _ROWS))
    if timeline.entity is not None:
        rows = np.flatnonzero(timeline.entity % -(-len(timeline.entities) // _ENTITIES) == 0)[: 5 * _ROWS]
        rows = _sorted_by(timeline.entity, rows)
    entity = np.zeros(len(rows)) if timeline.entity is None else timeline.entity[rows]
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
