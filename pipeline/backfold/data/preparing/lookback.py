"""Measures how much history `prepare` needs, and finds the rows of a new table that lack it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.arrays import run_starts
from backfold.data.dtypes import as_categories, holds_numbers
from backfold.data.preparing.prepare import Prepared, in_time_order, prepare_rows, take_rows
from backfold.data.timeline import Clock
from backfold.errors import InputError
from backfold.study.spec import Data

# Where the stretches of the input begin, as shares of the room. Uneven, so that they follow no season.
_STARTS = (1.0, 0.0, 0.17, 0.41, 0.59, 0.83)
_FEWEST_STEPS, _FEWEST_ROWS = 64, 5000
# Of a value and of its feature's spread. An exponential mean never forgets entirely.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Lookback:
    steps: int | None
    """The earlier time steps of its entity that a row needs. None if it needs them all."""
    starts: dict[str, Any]
    """The tick at which each entity began: rows that reach back to it have all the history there is."""
    clock: Clock
    of_input: bool
    """Whether the input's steps are counted. Otherwise `prepare` makes the time, and its output's are."""
    by_entity: bool
    needed_by: str = "`prepare`"

    def lacking(self, history: Prepared, rows: Prepared) -> np.ndarray:
        """Which of `rows` have too little of `history` before them."""
        known, asked = self._row_keys(history), self._row_keys(rows)
        first = known.groupby("entity")["tick"].min()
        began = first.index.map(lambda entity: self.starts.get(entity, min(self.starts.values())))
        whole = first <= began
        # An entity that is new to the model begins where it first shows, if the table goes back far enough.
        steps, new = np.unique(known["tick"]), ~first.index.isin(list(self.starts))
        if steps[0] <= min(self.starts.values()):
            whole |= new
        elif self.steps is not None:
            whole |= new & (steps.searchsorted(first) >= self.steps)
        short = True if self.steps is None else _depths(known, asked) < self.steps
        return short & ~asked["entity"].isin(first.index[whole]).to_numpy()

    def require(self, history: Prepared) -> None:
        """Refuses a table whose latest rows lack history."""
        latest = (history.times == history.times.iloc[-1]).to_numpy()
        if len(short := np.flatnonzero(self.lacking(history, history) & latest)):
            keys = self._row_keys(history)
            entity = keys["entity"][short[0]]
            whose = f" of {entity!r}" if self.by_entity else ""
            found = _depths(keys, keys.iloc[short[:1]])[0]
            raise InputError(
                f"The rows{whose} at {history.times.iloc[-1]} lack history, so their features would be "
                f"wrong. {self.describe()} The table has {found:,} before them. Add the earlier rows."
            )

    def describe(self) -> str:
        if self.steps is None:
            since = self.clock.times([min(self.starts.values())])[0]
            return f"{self.needed_by} needs every time step since the study's data began, at {since}."
        each = " of each entity" * self.by_entity
        return f"{self.needed_by} needs {self.steps:,} earlier time step{'s' * (self.steps != 1)}{each}."

    def _row_keys(self, rows: Prepared) -> pd.DataFrame:
        return _row_keys(rows, self.clock, self.by_entity, list(self.starts))


def _row_keys(rows: Prepared, clock: Clock, by_entity: bool, known: list[str] | None = None) -> pd.DataFrame:
    """Each row's `tick` and `entity`."""
    column = rows.entity if by_entity else None
    entity = "" if column is None else as_categories(column, known).astype("str")
    return pd.DataFrame({"tick": clock.ticks(rows.times), "entity": entity})


def _depths(history: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """How many of its entity's time steps in `history` come before each row."""
    steps = history.drop_duplicates()
    steps = steps.assign(depth=steps.groupby("entity").cumcount() + 1)
    rows = rows.astype({"tick": steps["tick"].dtype})
    found = pd.merge_asof(rows, steps, on="tick", by="entity", allow_exact_matches=False)
    return found["depth"].fillna(0).to_numpy(int)


def measure_lookback(
    source: pd.DataFrame, data: Data, prepare: Callable[..., Any], features: list[str]
) -> Lookback | None:
    """Runs `prepare` on stretches of the input, and sees how long each takes to agree with the whole.

    None if a row's features need no earlier row.
    """
    whole, timed = prepare_rows(source, data, prepare), in_time_order(source, data)[1]
    of_input = timed is not None and timed.clock == whole.clock
    history = timed if timed and of_input else whole
    by_entity = bool(history.entity_columns)
    firsts = np.flatnonzero(~owners.duplicated()) if (owners := history.entity) is not None else slice(1)
    starts = _row_keys(take_rows(history, firsts), whole.clock, by_entity).groupby("entity")["tick"].min()
    ticks = whole.clock.ticks(whole.times)
    order = timed.order if timed else np.arange(len(source))
    edges = np.r_[run_starts(timed.clock.ticks(timed.times)) if timed else order, len(source)]

    def needed(start: int, length: int) -> int | None:
        """None where the stretch is too short to tell."""
        part = source.take(order[edges[start] : edges[start + length]]).reset_index(drop=True)
        try:
            rows = prepare_rows(part, data, prepare)
        except InputError:
            return None
        keys = _row_keys(rows, whole.clock, by_entity)
        stretch = slice(edges[start], edges[start + length])
        given = _row_keys(take_rows(history, stretch), whole.clock, by_entity) if of_input else keys
        low, high = ticks.searchsorted(keys["tick"].min()), ticks.searchsorted(keys["tick"].max(), "right")
        # With the last row, which stands in for a missing partner.
        expected = _by_row(take_rows(whole, np.union1d(np.arange(low, high), len(ticks) - 1)), features)
        depths, first = _depths(given, keys), given.groupby("entity")["tick"].min()
        # The last quarter is passed over: a feature that reads later rows differs there for another reason.
        early = keys["tick"] <= np.quantile(given["tick"].unique(), 0.75, method="higher")
        cut = keys["entity"].isin(first.index[first > starts.reindex(first.index)])
        wrong = _differs(_by_row(rows, features), expected) & early.to_numpy()
        if not wrong.any():
            # Rows that `prepare` drops for want of history count too.
            return int(depths.min())
        need = int(depths[wrong].max()) + 1
        return need if depths[early & cut].max(initial=0) >= 1.25 * need else None

    steps = _search(needed, len(edges) - 1, len(source))
    return None if steps == 0 else Lookback(steps, starts.to_dict(), whole.clock, of_input, by_entity)


def _search(needed: Callable[[int, int], int | None], steps: int, rows: int) -> int | None:
    """Lengthens the stretches until all of them tell."""
    longest = steps - max(steps // 8, 1)
    length = min(max(_FEWEST_STEPS, steps * _FEWEST_ROWS // rows), steps // 2)
    while length:
        needs = []
        for start in dict.fromkeys(1 + int(share * (steps - length - 1)) for share in _STARTS):
            if (need := needed(start, length)) is None:
                break
            needs.append(need)
        else:
            # Where the need varies, as for a month's running total, the stretches may have missed the most.
            return 2 * max(needs) - min(needs)
        length = 0 if length == longest else min(4 * length, longest)
    return None


def _by_row(rows: Prepared, features: list[str]) -> pd.DataFrame:
    """The features, indexed by time, entity and position among the rows that share both."""
    keys = _row_keys(rows, rows.clock, by_entity=True)
    index = pd.MultiIndex.from_frame(keys.assign(tie=keys.groupby(["tick", "entity"]).cumcount()))
    return rows.frame.reindex(columns=features).take(rows.order).set_axis(index)


def _differs(found: pd.DataFrame, expected: pd.DataFrame) -> np.ndarray:
    partner = expected.index.get_indexer(found.index)
    differs = np.full(len(found), False)
    for name, column in found.items():
        pair = column, expected[name].take(partner)
        if all(map(holds_numbers, pair)):
            new, old = (one.to_numpy(float, na_value=np.nan) for one in pair)
            finite = old[np.isfinite(old)]
            spread = np.ptp(np.quantile(finite, [0.05, 0.95])) if len(finite) else 0
            differs |= ~np.isclose(new, old, _TOLERANCE, _TOLERANCE * spread + 1e-12, equal_nan=True)
        else:
            new, old = (as_categories(one).astype("str").fillna("").to_numpy() for one in pair)
            differs |= new != old
    return differs & (partner >= 0)
