"""Audits `prepare` and `function` models for look-ahead, and words the findings."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from backfold.audit.findings import Finding, listed
from backfold.audit.look_ahead.cuts import Search
from backfold.audit.look_ahead.grid_points import PER_MODEL, varied
from backfold.audit.look_ahead.inputs import (
    function_history,
    output_of,
    prepare_search,
    price_of,
    search_by_other_time,
)
from backfold.audit.look_ahead.outputs import Output
from backfold.audit.look_ahead.probing import Prober
from backfold.audit.look_ahead.read_only import native_writer
from backfold.audit.look_ahead.unshifted import unshifted_label
from backfold.data.entities import entity_of
from backfold.data.predictions import Predictions
from backfold.data.preparing.prepare import Prepared, prepare_rows
from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.io.columns import all_matches, as_frame
from backfold.study.secrets import hide_in_text
from backfold.sweep.plan import Plan
from backfold.usercode.modules import import_function

_ONLY_THE_PAST = (
    "use only each row's past: no negative shifts, centred windows, backward fills, or statistics of the "
    "whole table or of the row's period"
)
_THOROUGH_GRID_POINTS = 16
_TRACED_ROWS = 20_000


def look_aheads(plan: Plan, cleared: Collection[str], thorough: bool = False) -> list[Finding]:
    by_function = {number: _audit_function(plan, number, thorough) for number in _grid_points(plan, thorough)}
    findings = {one.text.partition(" ")[0] + one.kind: one for found in by_function.values() for one in found}
    honest = [number for number, found in by_function.items() if not found]
    of_prepare = _audit_prepare(plan, cleared, honest, thorough) if plan.study.data.prepare else []
    return [*of_prepare, *findings.values()]


def selected_look_aheads(plan: Plan, selected: int, findings: Sequence[Finding]) -> list[Finding]:
    """For the selected grid point of a function, if it was not among those audited."""
    thorough, candidate = "causality" in plan.study.checks, plan.candidates[selected]
    selected = selected if candidate.shares_fit is None else candidate.shares_fit
    known = any(
        one.kind == "looks_ahead" and one.text.startswith(f"models.{candidate.model} ") for one in findings
    )
    if known or not _is_function(plan, selected) or selected in _grid_points(plan, thorough):
        return []
    return _audit_function(plan.labelled, selected, thorough)


def _is_function(plan: Plan, number: int) -> bool:
    return plan.candidates[number].unfitted and plan.candidates[number].estimator.function is not None


def _grid_points(plan: Plan, thorough: bool) -> list[int]:
    functions = [number for number in range(len(plan.candidates)) if _is_function(plan, number)]
    return varied(plan.candidates, functions, _THOROUGH_GRID_POINTS if thorough else PER_MODEL)


def _predictions(plan: Plan, number: int, frame: pd.DataFrame) -> np.ndarray:
    answer = plan.candidates[number].estimator.call(frame)
    return Predictions.of(answer, plan.table.classes, plan.table.predictions[number].kind).numbers


def _prediction_names(plan: Plan, number: int) -> list[str]:
    return [
        f"prediction {at} of candidate {number}"
        for at in range(plan.table.predictions[number].numbers.shape[1])
    ]


def _audit_function(plan: Plan, number: int, thorough: bool) -> list[Finding]:
    if writer := native_writer(plan.candidates[number].estimator.function):
        return [_writes(f"models.{plan.candidates[number].model}", writer)]
    (history, origin), names = function_history(plan), _prediction_names(plan, number)
    rows, describe = plan.inputs.prepared, plan.table.timeline.describe
    assert rows is not None

    def predicted(frame: pd.DataFrame) -> Output:
        times = prepare_rows(
            frame[rows.time_columns], plan.study.data.model_copy(update={"entity": None}), None
        ).times
        timeline = Timeline.of(times, entity_of(frame, rows.entity_columns))
        return Output(timeline, pd.DataFrame(_predictions(plan, number, frame), columns=names))

    prober, table = (
        Prober(predicted, list(names)),
        pd.DataFrame(plan.table.predictions[number].numbers, columns=names),
    )
    Search(history, Output(plan.table.timeline, table), origin).run(prober, thorough)
    candidate = plan.candidates[number]
    subject = f"models.{candidate.model}" + f" with {candidate.params}" * (candidate.params != "{}")
    for tick, cut in prober.found.later_rows.values():
        cause = f"its prediction at {describe(tick)} changes with the rows from {describe(cut)} on"
        return [
            Finding(
                "looks_ahead", "leak", f"{subject} looks ahead: {cause}. In the function, {_ONLY_THE_PAST}."
            )
        ]
    for tick in prober.found.labels.values():
        text = (
            f"{subject} looks ahead: its prediction at {describe(tick)} {_from_labels(plan, history.labels)}"
        )
        return [Finding("looks_ahead", "leak", text)]
    if prober.unsteady:
        text = (
            f"{subject} gives other predictions each run. Seed it, so that it can be audited for look-ahead."
        )
        return [Finding("causality", "warning", text)]
    return [] if prober.compared else [_unchecked(subject, prober)]


def _from_labels(plan: Plan, labels: Sequence[str]) -> str:
    horizon = plan.study.data.horizon
    lag = f"Lag it by at least the horizon, {horizon}" if horizon else "Lag it by at least one step"
    fix = "Use only labels whose `label_end` has passed" if horizon is None else lag
    return (
        f"is made from values of {listed(labels)} that were not yet known: it reads the row's own label, or "
        f"one that had not ended. {fix}."
    )


def _unchecked(subject: str, prober: Prober) -> Finding:
    failed = f"it failed on every shortened history ({hide_in_text(prober.fault)})"
    cause = failed if prober.fault else "it has too few rows to cut"
    return Finding("causality", "warning", f"{subject} could not be audited for look-ahead: {cause}.")


def _writes(subject: str, writer: str) -> Finding:
    text = (
        f"{subject} could not be audited for look-ahead: it calls `{writer}`, which would then write altered "
        "rows. Write files elsewhere."
    )
    return Finding("causality", "warning", text)


def _audit_prepare(
    plan: Plan, cleared: Collection[str], functions: list[int], thorough: bool
) -> list[Finding]:
    """Its features, the universe, `column` models' columns, and what the `functions` make of its output."""
    data, price = plan.study.data, price_of(plan)
    assert data.prepare is not None
    function = import_function(data.prepare, plan.study.folder)
    if writer := native_writer(function):
        return [_writes("`prepare`", writer)]
    made_by = {name: number for number in functions for name in _prediction_names(plan, number)}
    columns = [model.column for model in plan.study.models.values() if model.column]
    columns = sorted(all_matches(columns, plan.inputs.prepared.frame.columns)) if plan.inputs.prepared else []
    columns += [data.universe] if data.universe else []
    columns += data.label.known_columns if data.label else []
    names = [name for name in dict.fromkeys([*plan.table.features.names, *columns]) if name not in cleared]

    def output(rows: Prepared) -> Output:
        return _with_predictions(plan, output_of(rows, data), rows, functions, cleared)

    def as_given(frame: pd.DataFrame) -> Output:
        if not len(made := function(frame)):
            return Output(plan.table.timeline.take(slice(0)), pd.DataFrame())
        return output(prepare_rows(as_frame(made), data, None, price))

    prober = Prober(as_given, [*names, *made_by])
    search: Search | None
    search, traced = prepare_search(plan)
    if traced and (search is None or not _times_agree(search, prober)):
        search = search_by_other_time(plan)
    elif traced:
        # Only then are the ties in the order that the run gave them.
        prober.function = lambda frame: output(prepare_rows(frame, data, function, price))
    if search is None:
        text = (
            "`prepare` could not be audited for look-ahead: it makes both the time column and new rows, so "
            "the input's times are unknown. Name the input's own time column in `data.time`."
        )
        return [Finding("causality", "warning", text)]
    search.run(prober, thorough)
    findings = list(_of_prepare(plan, prober, search.history.labels, made_by))
    if data.horizon and not (data.label or search.history.labels or search.makes_bars or findings):
        findings += unshifted_label(search.history, prober, names)
    return findings


def _times_agree(search: Search, prober: Prober) -> bool:
    """Whether the input's first rows get the times that were traced to them."""
    start = search.history.take(np.arange(min(len(search.history), _TRACED_ROWS)))
    if (made := prober.call(start.frame)) is None or not len(made.timeline):
        return True
    given, times = start.timeline.time, made.timeline.time
    merged = np.isin(given, times).sum() > 1.5 * len(times)
    return bool(np.isin(times, given).all() and not merged and times[-1] >= np.median(given))


def _with_predictions(
    plan: Plan, output: Output, rows: Prepared, functions: list[int], cleared: Collection[str]
) -> Output:
    if not functions:
        return output
    # A cleared feature may come from later rows, so the functions get one value of it throughout.
    known, frame = plan.table.features.frame(slice(-1, None)), output.frame.copy(deep=False)
    given = rows.in_order().assign(**{name: known[name].iloc[0] for name in cleared if name in known})
    for number in functions:
        with suppress(InputError):
            frame[_prediction_names(plan, number)] = _predictions(plan, number, given)
    return replace(output, frame=frame)


def _of_prepare(
    plan: Plan, prober: Prober, labels: Sequence[str], made_by: dict[str, int]
) -> Iterator[Finding]:
    found, describe = prober.found, plan.table.timeline.describe
    for name in sorted({*found.later_rows, *found.labels}.intersection(made_by)):
        text = (
            f"models.{plan.candidates[made_by[name]].model} looks ahead: it reads a column that `prepare` "
            f"makes from later rows, or from labels that had not ended. In `prepare`, {_ONLY_THE_PAST}."
        )
        yield Finding("looks_ahead", "leak", text)
    found.discard(made_by)
    by_entity = " Shift and roll within each entity." * (plan.study.data.entity is not None)
    for name, (tick, cut) in found.later_rows.items():
        text = (
            f"{name!r} looks ahead: its value at {describe(tick)} changes with the rows from {describe(cut)} "
            f"on{', or with labels that had not ended' * bool(labels)}. In `prepare`, {_ONLY_THE_PAST}."
            f"{by_entity} Scale and encode in the model's steps. If it is truly known in advance, list it in "
            "`data.cleared`."
        )
        yield Finding("looks_ahead", "leak", text, (name,))
    for name, tick in found.labels.items():
        if name not in found.later_rows:
            text = f"{name!r} looks ahead: its value at {describe(tick)} {_from_labels(plan, labels)}"
            yield Finding("looks_ahead", "leak", text, (name,))
    if selected := list(found.selected):
        text = (
            f"`prepare` looks ahead to select features: whether it keeps {listed(selected)} depends on the "
            f"rows from {describe(found.selected[selected[0]])} on. Select features in the model's steps, "
            "as with SelectKBest."
        )
        yield Finding("looks_ahead", "leak", text, tuple(selected))
    if found.rows is not None:
        text = (
            "`prepare` looks ahead to select rows: whether it keeps, drops or repeats one at "
            f"{describe(found.rows)} depends on later rows or on the row's own label. That is so of a filter "
            "on survivors, of removing outliers of the target, and of resampling classes. Keep each row that "
            "would have been predicted at its time, and use class weights or a robust loss. Leave a label "
            "that is no real value missing."
        )
        yield Finding("looks_ahead", "leak", text)
    if unsteady := [name for name in prober.unsteady if name not in made_by]:
        text = f"`prepare` gives other values of {listed(unsteady)} each run. Seed it, to check them."
        yield Finding("causality", "warning", text, tuple(unsteady))
    if not prober.compared:
        yield _unchecked("`prepare`", prober)
