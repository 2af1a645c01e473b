"""What `prepare` and `function` models were given, before the sealed period, and what they made of it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from backfold.audit.look_ahead.cuts import Search
from backfold.audit.look_ahead.history import History, is_plain
from backfold.audit.look_ahead.outputs import Output, comparable, row_keys
from backfold.data.arrays import distinct
from backfold.data.dtypes import holds_numbers
from backfold.data.entities import entity_of
from backfold.data.preparing.prepare import Prepared, in_time_order
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.io.columns import all_matches
from backfold.io.times import parse_times
from backfold.study.spec import Data
from backfold.sweep.plan import Plan

_SAMPLE_ROWS, _FEWEST_ROWS = 20_000, 20


def price_of(plan: Plan) -> str | None:
    return plan.study.trading.price if plan.study.trading else None


def output_of(rows: Prepared, data: Data) -> Output:
    frame = rows.frame.take(rows.order).reset_index(drop=True)
    timeline = Timeline.of(rows.times, entity_of(frame, rows.entity_columns))
    target = all_matches([data.target], frame.columns)
    return Output(
        _with_ends(timeline, frame, data),
        frame,
        comparable(frame[target.pop()]) if len(target) == 1 else None,
    )


def _with_ends(timeline: Timeline, frame: pd.DataFrame, data: Data) -> Timeline:
    if data.horizon is not None:
        return timeline.with_horizon(data.horizon)
    for name in all_matches([data.label_end or ""], frame.columns):
        return timeline.with_ends(parse_times(frame[name], data.read), np.full(len(frame), False))
    return timeline


def prepare_search(plan: Plan) -> tuple[Search | None, bool]:
    """And whether the input's times had to be traced from the output, which may fail."""
    source, data, table = plan.inputs.source, plan.study.data, plan.table
    assert source is not None
    made = Output(table.timeline, table.features.frame(slice(None), shared=True))
    given, before = in_time_order(source, data, price_of(plan))
    clock = table.timeline.clock
    if before is None or (before.clock.dated, before.clock.zone) != (clock.dated, clock.zone):
        return _traced_search(plan, source, made), True
    timeline = Timeline.of(before.times, before.entity)
    ticks = clock.ticks(before.times)
    place = np.full(max(len(before.order), table.row.max() + 1), -1)
    place[before.order] = np.arange(len(before.order))
    origin = place[table.row]
    moved = np.unique(ticks[origin] - table.timeline.time) if (origin >= 0).all() else np.empty(0)
    # `prepare` may have put the clock back, as for another zone. A rise is a delay, and needs no allowance.
    traced = len(moved) == 1 or (0 < len(moved) <= 3 and moved.min() > 0)
    if traced and moved.max() > 0:
        ticks = ticks - moved.max()
    timeline = replace(timeline, time=ticks, end=ticks, steps=distinct(ticks), clock=clock)
    if not (traced and moved.min() >= 0 and len(moved) == 1):
        origin = _origins(timeline, table.timeline)
    if data.horizon is None:
        end = ticks.astype(table.timeline.end.dtype)
        end[origin[origin >= 0]] = table.timeline.end[origin >= 0]
        timeline = replace(timeline, end=end)
    else:
        timeline = timeline.with_horizon(data.horizon)
    stop = len(ticks) if plan.sealed_from is None else ticks.searchsorted(plan.sealed_from)
    fixed = {
        *before.time_columns,
        *before.entity_columns,
        *all_matches([data.label_end or ""], given.columns),
    }
    kept = np.bincount(origin[origin >= 0], minlength=len(ticks))[:stop] > 0
    history = History.of(given.iloc[:stop], timeline.take(slice(stop)), kept, fixed, ())
    if (search := Search(history, made, origin)).makes_bars:
        return search, False
    return Search(replace(history, labels=_label_columns(plan, history, origin)), made, origin), False


def _origins(given: Timeline, made: Timeline) -> np.ndarray:
    """For each made row, the last given row with its time and entity, or -1."""
    if given.entity is None or made.entity is None:
        given, made = replace(given, entity=None), replace(made, entity=None)
    keys = pd.Index(row_keys(given))
    last = np.flatnonzero(~keys.duplicated("last"))
    found = keys[last].get_indexer(row_keys(made))
    return np.asarray(np.where(found < 0, -1, last[found]))


def _traced_search(plan: Plan, source: pd.DataFrame, made: Output) -> Search | None:
    """Where `prepare` makes the time, only the rows that it keeps have one."""
    rows, first, origin = np.unique(plan.table.row, return_index=True, return_inverse=True)
    if rows[-1] >= len(source):
        return None
    frame = source.take(rows).reset_index(drop=True)
    # Whole numbers and text may be what the time is made of.
    fixed = [name for name, column in frame.items() if column.dtype.kind != "f" or (column % 1 == 0).all()]
    history = History.of(frame, plan.table.timeline.take(first), np.full(len(rows), True), fixed, ())
    return Search(replace(history, labels=_label_columns(plan, history, origin)), made, origin)


def search_by_other_time(plan: Plan) -> Search | None:
    """Where `prepare` makes the time and new rows: by an input column of rising times that span the table."""
    source, data, line = plan.inputs.source, plan.study.data, plan.table.timeline
    assert source is not None
    entities = [min(found) for name in data.entity_names if (found := all_matches([name], source.columns))]
    entity = entity_of(source, entities)
    for name, column in source.items():
        if holds_numbers(column) or name in entities:
            continue
        try:
            timeline = Timeline.of(parse_times(column, data.read), entity)
        except InputError:
            continue
        if not (timeline.clock.dated and line.clock.dated and timeline.clock.zone == line.clock.zone):
            continue
        ticks = line.clock.ticks(timeline.clock.times(timeline.time))
        moves = pd.Series(ticks).groupby(timeline.entity_codes).diff()
        spanned = (line.time >= ticks.min()) & (line.time <= ticks.max())
        if spanned.mean() > 0.9 and not (moves < 0).any():
            timeline = replace(timeline, time=ticks, end=ticks, steps=np.unique(ticks), clock=line.clock)
            # Whole numbers may be the rest of the time.
            fixed = [other for other, values in source.items() if values.dtype.kind != "f"]
            history = History.of(source, timeline, np.full(len(ticks), True), fixed, ())
            history = history if plan.sealed_from is None else history.before(plan.sealed_from)
            made = Output(line, plan.table.features.frame(slice(None)))
            return Search(history, made, _origins(history.timeline, line))
    return None


def _label_columns(plan: Plan, history: History, origin: np.ndarray) -> tuple[str, ...]:
    """The input's columns that fix their own row's label, as it is or by an order-keeping function."""
    if plan.study.data.label:
        return ()
    rows = np.flatnonzero(origin >= 0)
    rows = (
        rows[:: len(rows) // _SAMPLE_ROWS + 1] if plan.table.classes is None else _of_each_class(plan, rows)
    )
    target, found = plan.table.target[rows], []
    if len(rows) < _FEWEST_ROWS or not np.ptp(target):
        return ()
    named = all_matches([plan.study.data.target], history.frame.columns)
    varied = (target != np.median(target)).sum() >= _FEWEST_ROWS
    for name, column in history.frame.iloc[origin[rows]].items():
        if (name not in named and name in history.fixed) or not is_plain(column):
            continue
        values = comparable(column)
        same = name in named and np.array_equal(values, comparable(pd.Series(plan.table.labels(rows))))
        if same or ((varied or name in named) and name not in history.ordering and _gives(values, target)):
            found.append(str(name))
    return tuple(found)


def _of_each_class(plan: Plan, rows: np.ndarray) -> np.ndarray:
    shuffled = pd.Series(np.random.default_rng(0).permutation(rows))
    return np.asarray(shuffled.groupby(plan.table.target[shuffled]).head(_SAMPLE_ROWS // 4))


def _gives(values: np.ndarray, target: np.ndarray) -> bool:
    order = np.argsort(values, kind="stable")
    moves, same = np.diff(target[order]), values[order][1:] == values[order][:-1]
    return bool(
        not pd.isna(values).any() and not moves[same].any() and ((moves >= 0).all() or (moves <= 0).all())
    )


def function_history(plan: Plan) -> tuple[History, np.ndarray]:
    """The prepared table, and each labelled row's place in it."""
    rows, data = plan.inputs.prepared, plan.study.data
    assert rows is not None
    frame = rows.in_order(plan.sealed_from)
    entity = entity_of(frame, rows.entity_columns)
    timeline = _with_ends(Timeline.of(rows.times[: len(frame)], entity), frame, data)
    fixed = {
        *rows.time_columns,
        *rows.entity_columns,
        *all_matches([data.label_end or ""], frame.columns),
    }
    history = History.of(frame, timeline, np.full(len(frame), True), fixed, ())
    origin = pd.Index(rows.row).get_indexer(plan.table.row)
    return replace(history, labels=_label_columns(plan, history, origin)), origin
