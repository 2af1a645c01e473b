"""The causality check: a feature's past values must not depend on what comes after them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.findings import Finding, listed
from backfold.data.preparing.prepare import Prepared, in_time_order, prepare_rows
from backfold.data.timeline import distinct
from backfold.errors import InputError
from backfold.sweep.plan import Plan
from backfold.usercode.modules import import_function

_CUTS = (0.31, 0.53, 0.71, 0.89)
_CUTS_AT_GAPS = 4
# By bytes per value. Sums in another order differ by less.
_TOLERANCE = {4: 1e-5, 8: 1e-9}


def look_aheads(plan: Plan, cleared: Collection[str]) -> list[Finding]:
    prepare, source = plan.study.data.prepare, plan.inputs.source
    assert prepare is not None
    assert source is not None
    rerunner = _Rerunner(plan, import_function(prepare, plan.study.folder), *_timed_input(plan, source))
    names = [name for name in plan.table.features.names if name not in cleared]
    try:
        whole = rerunner.prepared(rerunner.frame)
        unsteady = _changed(whole, rerunner.prepared(rerunner.frame), names, None)
    except InputError as error:
        return [Finding("causality", "warning", f"The causality check could not rerun `prepare`. {error}")]

    findings, tried = [], 0
    names = [name for name in names if name not in unsteady]
    for cut, rerun in rerunner.reruns(whole):
        tried += 1
        for name, tick in _changed(whole, rerun, names, cut).items():
            names.remove(name)
            when, since = (plan.table.timeline.describe(moment) for moment in (tick, cut))
            text = (
                f"{name!r} looks ahead: its value at {when} changes with the rows from {since} on. In "
                "`prepare`, use only each row's past: no negative shifts, centred windows, backward fills or "
                "statistics of the whole table. Scale and encode in the model's steps."
            )
            findings.append(Finding("looks_ahead", "leak", text, (name,)))
    if unsteady:
        text = f"`prepare` gives other values of {listed(list(unsteady))} each run. Seed it, to check them."
        findings.append(Finding("causality", "warning", text, tuple(unsteady)))
    if not tried:
        text = "The causality check found nothing to compare: `prepare` failed on every shortened history."
        findings.append(Finding("causality", "warning", text))
    return findings


def _price(plan: Plan) -> str | None:
    return plan.study.trading.price if plan.study.trading else None


def _timed_input(plan: Plan, source: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """The input before the sealed period, each row's tick, and the columns that may be altered."""
    given, before = in_time_order(source, plan.study.data, _price(plan))
    timeline = plan.table.timeline
    if before is not None and before.clock == timeline.clock:
        ticks = timeline.clock.ticks(before.times)
        kept = np.full(len(ticks), True) if plan.sealed_from is None else ticks < plan.sealed_from
        roles = {*before.time_columns, before.entity_column, plan.study.data.label_end}
        alterable = [name for name in given.select_dtypes(["number", "bool"]) if name not in roles]
        # The rows as they were read: their times are parsed again, and only once.
        return source.take(before.order[kept]), ticks[kept], alterable
    # `prepare` makes the time, so a row that it dropped takes that of the next row which it kept.
    rows, first = np.unique(plan.table.row, return_index=True)
    made, position = timeline.time[first], np.arange(min(rows[-1] + 1, len(source)))
    following = rows.searchsorted(position)
    # Where time starts again, as for the next entity, the dropped rows could be of either end.
    kept = (rows[following] == position) | (made[following] >= made[np.maximum(following - 1, 0)])
    return source.take(position[kept]), made[following[kept]], list(source.select_dtypes("floating"))


@dataclass(frozen=True, eq=False)
class _Rerunner:
    plan: Plan
    function: Callable[..., Any]
    frame: pd.DataFrame
    ticks: np.ndarray
    alterable: list[str]

    def prepared(self, frame: pd.DataFrame) -> "_Output":
        return _Output(
            prepare_rows(frame.reset_index(drop=True), self.plan.study.data, self.function, _price(self.plan))
        )

    def reruns(self, whole: "_Output") -> Iterator[tuple[Any, "_Output"]]:
        """Pairs of a time and an output whose rows before that time must be those of the whole."""
        steps = distinct(whole.ticks)
        for cut in self._cuts(steps):
            # A history can be too short for `prepare`.
            with suppress(InputError):
                short = self.prepared(self.frame[self.ticks < cut])
                wanted = steps[steps.searchsorted(cut) - 1]
                if 2 * len(whole.ticks) < len(self.frame) and short.ticks[-1] < wanted:
                    # It merges rows, and the cut may have fallen inside the last bar.
                    yield short.ticks[-1], short
                    continue
                yield cut, short
                if short.ticks[-1] < wanted:
                    # It dropped the last rows, where a look-ahead would have shown.
                    yield cut, self.prepared(self._with_permuted_future(cut))

    def _cuts(self, steps: np.ndarray) -> np.ndarray:
        """Spread through time, and just after missing values, where a backward fill shows."""
        chosen = [int(share * len(steps)) for share in _CUTS]
        for _, column in self.frame.items():
            gaps = steps.searchsorted(self.ticks[column.isna().to_numpy()], "right")
            if len(gaps := gaps[(gaps > 0) & (gaps < len(steps))]):
                chosen.append(gaps[len(gaps) // 2])
        positions = [position for position in dict.fromkeys(chosen) if position]
        return steps[positions[: len(_CUTS) + _CUTS_AT_GAPS]]

    def _with_permuted_future(self, cut: Any) -> pd.DataFrame:
        order, later = np.arange(len(self.frame)), self.ticks >= cut
        order[later] = np.random.default_rng(self.plan.study.seed).permutation(order[later])
        altered = self.frame.copy(deep=False)
        for name in self.alterable:
            altered[name] = self.frame[name].array.take(order)
        return altered


@dataclass(frozen=True, eq=False)
class _Output:
    rows: Prepared

    @cached_property
    def ticks(self) -> np.ndarray:
        return self.rows.clock.ticks(self.rows.times)

    @cached_property
    def keys(self) -> pd.MultiIndex:
        """Each row's time and entity, how many rows share them, and which of those it is."""
        entity = self.rows.entity_column
        keys = pd.DataFrame({"time": self.ticks, "entity": self.rows.column(entity) if entity else 0})
        groups = keys.groupby(["time", "entity"], sort=False)
        return pd.MultiIndex.from_frame(keys.assign(size=groups.transform("size"), number=groups.cumcount()))

    def values(self, name: str) -> np.ndarray:
        """Rows with one time and entity cannot be told apart, so their values are sorted."""
        column = self.rows.column(name)
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(float, na_value=np.nan)
        else:
            values = column.astype("str").fillna("").to_numpy(str)
        firsts = self.keys.get_level_values("number") == 0
        return values if firsts.all() else values[np.lexsort((values, firsts.cumsum()))]


def _changed(whole: _Output, rerun: _Output, names: list[str], cut: Any) -> dict[str, Any]:
    """The features that differ in a row before `cut` which both hold, and the latest such row's time."""
    partner = whole.keys.get_indexer(rerun.keys)
    compared = np.flatnonzero((partner >= 0) & (cut is None or rerun.ticks < cut))
    found = {}
    for name in names:
        if name not in rerun.rows.frame or name not in whole.rows.frame:
            continue
        old, new = whole.values(name)[partner[compared]], rerun.values(name)[compared]
        if old.dtype.kind == new.dtype.kind == "f":
            tolerance = _TOLERANCE.get(getattr(whole.rows.frame[name].dtype, "itemsize", 8), 0)
            finite = np.abs(old[np.isfinite(old)])
            scale = np.median(finite) if len(finite) else 0
            differs = ~np.isclose(old, new, tolerance, tolerance * scale + 1e-14, equal_nan=True)
        else:
            differs = old.astype(str) != new.astype(str)
        if differs.any():
            found[name] = rerun.ticks[compared[differs][-1]]
    return found
