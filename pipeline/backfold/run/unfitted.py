"""Makes the predictions of `column` and `function` models, and puts them in the table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.predictions import Predictions
from backfold.data.preparing.lookback import Lookback, measure_lookback
from backfold.data.preparing.prepare import Prepared, in_time_order, prepare_rows
from backfold.data.table import Table
from backfold.errors import InputError
from backfold.io.columns import find_column
from backfold.metrics.metric import Metric
from backfold.study.candidates import Candidate
from backfold.study.unfitted import UnfittedModel
from backfold.sweep.plan import Inputs, Plan

MAX_PREDICTIONS = 250_000_000


def answer_of(model: UnfittedModel, table: pd.DataFrame) -> pd.DataFrame:
    """What the model says of each row of `Prepared.in_order`."""
    return model.call(table) if model.column is None else table[[find_column(table, model.column, "column")]]


def with_predictions(inputs: Inputs, table: Table, sealed_from: Any) -> Table:
    """No function sees a row from the tick `sealed_from` on. A row that lacks a prediction is not tested."""
    unfitted = {number: one for number, one in enumerate(inputs.candidates) if one.unfitted}
    if not unfitted:
        return table
    rows: Prepared | None = inputs.prepared
    assert rows is not None
    frame, position = rows.in_order(sealed_from), pd.Index(rows.row).get_indexer(table.row)
    made: dict[int, Predictions] = {}
    testable = np.ones(len(table), bool)
    labelled = slice(None) if table.timeline.labelled is None else table.timeline.labelled
    for number, candidate in unfitted.items():
        if candidate.shares_fit is not None:
            made[number] = made[candidate.shares_fit]
            continue
        with _named(candidate):
            answer = answer_of(candidate.estimator, frame).take(position)
            made[number] = Predictions.of(answer, table.classes)
            if not (present := made[number].present)[labelled].any():
                raise InputError(
                    "it has no prediction for any labelled row. Check its windows or its column."
                )
            if not (testable := testable & present)[labelled].any():
                raise InputError("it predicts none of the rows that the models before it do.")
        _check_size(made[number].numbers.size * len(unfitted))
    # A grid point whose scores happen to lie from 0 to 1 is read as its siblings are.
    scoring = {unfitted[number].model for number, one in made.items() if one.kind == "scores"}
    for number, one in made.items():
        if unfitted[number].model in scoring and one.kind == "probabilities" and one.numbers.shape[1] == 1:
            made[number] = replace(one, kind="scores")
    timeline = table.timeline if testable.all() else replace(table.timeline, testable=testable)
    return replace(table, predictions=made, timeline=timeline)


@contextmanager
def _named(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        point = f" with {candidate.params}" * (candidate.params != "{}")
        raise InputError(f"models.{candidate.model}{point}: {error}") from error.__cause__


def _check_size(predictions: int) -> None:
    if predictions > MAX_PREDICTIONS:
        raise InputError(
            f"The `column` and `function` models would hold {predictions:,} predictions in memory; the limit "
            f"is {MAX_PREDICTIONS:,}. Shrink their grids, or sample them with `random`."
        )


def check_probabilities(table: Table, candidates: Sequence[Candidate], metrics: Sequence[Metric]) -> None:
    for name in (metric.name for metric in metrics if table.task in metric.needs_probabilities):
        for number, one in table.predictions.items():
            if one.kind != "probabilities":
                raise InputError(
                    f"The metric {name} needs probabilities, and the model {candidates[number].model} gives "
                    f"{one.kind}. Give probabilities from 0 to 1, or use a metric such as accuracy."
                )


def prediction_notes(table: Table, candidates: Sequence[Candidate]) -> list[str]:
    """Which rows are not tested for want of a prediction, and which models' numbers are read as scores."""
    notes, timeline = [], table.timeline.without_unlabelled()
    labelled = slice(None) if table.timeline.labelled is None else table.timeline.labelled
    lacking: dict[str, Any] = defaultdict(bool)
    for number, one in table.predictions.items():
        lacking[candidates[number].model] |= ~one.present[labelled]
    for model, rows in lacking.items():
        if rows.any():
            first, last = map(timeline.describe, timeline.time[rows][[0, -1]])
            notes.append(
                f"The model {model} lacks a prediction in {rows.sum():,} of {len(rows):,} labelled rows, "
                f"between {first} and {last}. No candidate is tested on those rows; estimators still train "
                "on them."
            )
    scoring = (candidates[number].model for number, one in table.predictions.items() if one.kind == "scores")
    for model in dict.fromkeys(scoring):
        assert table.classes is not None
        notes.append(
            f"The model {model} gives numbers outside 0 to 1, so they are read as scores: it predicts the "
            f"class {table.classes[1]} where they are above 0."
        )
    return notes


def unfitted_lookback(plan: Plan, candidate: int, prepare: Callable[..., Any] | None) -> Lookback | None:
    """How much history `prepare` and the model need between them."""
    data, source, table = plan.study.data, plan.inputs.source, plan.labelled.table
    assert source is not None
    model, made = plan.candidates[candidate].estimator, table.predictions[candidate]
    names = [f"prediction {number} of the model" for number in range(made.numbers.shape[1])]
    closed_from = plan.sealed_from if len(table) < len(plan.inputs.table) else None
    timed = in_time_order(source, data)[1]
    if closed_from is not None and timed and timed.clock == table.timeline.clock:
        source = source.take(timed.order[timed.clock.ticks(timed.times) < closed_from])

    def prepare_and_predict(frame: pd.DataFrame) -> pd.DataFrame:
        prepared = prepare(frame) if prepare else frame
        rows = prepare_rows(prepared, data, None)
        answer = answer_of(model, rows.in_order(closed_from))
        numbers = np.full((len(prepared), len(names)), np.nan)
        numbers[rows.order[: len(answer)]] = Predictions.of(answer, table.classes, made.kind).numbers
        return prepared.assign(**dict(zip(names, numbers.T, strict=True)))

    lookback = measure_lookback(source, data, prepare_and_predict, names)
    return lookback and replace(lookback, needed_by="The model")
