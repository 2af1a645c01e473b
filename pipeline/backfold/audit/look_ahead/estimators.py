"""Tests that a user's `predict` or `transform` answers for a row the same without the later rows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from backfold.audit.findings import Finding
from backfold.audit.look_ahead.grid_points import varied
from backfold.audit.look_ahead.outputs import comparable, differs
from backfold.cluster.dispatch import call_each
from backfold.cluster.exhaustion import explain_exhaustion
from backfold.data.arrays import run_starts
from backfold.data.table import Table
from backfold.errors import BackfoldError, ClusterLost
from backfold.fitting.batch import quiet_single_thread
from backfold.fitting.fold_data import has_one_class
from backfold.fitting.jobs import Context
from backfold.fitting.predicting import forecast_with, transform_with
from backfold.fitting.traits import may_mix_rows, needs_names
from backfold.splits.rows import Rows
from backfold.store.digest import digest
from backfold.store.notes import Note
from backfold.study.estimators import steps_of
from backfold.study.failures import one_line
from backfold.study.secrets import hide_in_text
from backfold.sweep.executor import Executor
from backfold.sweep.selection import Selection

# Part of a stored outcome's key: raise it when the test changes.
_FORMAT = 1
_TRAIN_ROWS, _TEST_ROWS, _FEWEST_ENTITIES, _FEWEST_STEPS = 3000, 2000, 5, 8
_CUTS = (0.02, 0.13, 0.31, 0.53, 0.71, 0.89)
_HONEST, _LOOKS_AHEAD, _UNCHECKED = range(3)

Outcome = tuple[int, str]
"""One of the three above, with the method that looks ahead or the reason why it is unchecked."""


def model_look_aheads(executor: Executor, selection: Selection) -> list[Finding]:
    """Runs where the fits do, under the same time limit. Outcomes are stored, so a rerun needs no worker."""
    plan, findings = executor.plan, {}
    for candidate, (status, detail) in _outcomes(executor, selection):
        model = plan.candidates[candidate].model
        if status == _LOOKS_AHEAD:
            text = (
                f"models.{model} looks ahead: what {detail} gives for a row changes when later rows are "
                "taken away. Learn means, scales and thresholds in `fit`, and use only trailing windows."
            )
            findings[model] = Finding("looks_ahead", "leak", text)
        elif status == _UNCHECKED:
            text = f"models.{model} could not be audited for look-ahead: {detail}"
            findings.setdefault(model, Finding("causality", "warning", text))
    return list(findings.values())


def _audited(executor: Executor, selection: Selection) -> list[int]:
    """The selected candidate and a few of each model, of those that have code of the user's and a score."""
    plan = executor.plan
    failed = Counter(candidate for _, candidate in selection.scores.failures)
    scored = [
        number
        for number, one in enumerate(plan.candidates)
        if failed[number] < len(plan.folds) and not one.unfitted
    ]
    chosen = {*varied(plan.candidates, scored), *{selection.selected}.intersection(scored)}
    return [number for number in sorted(chosen) if may_mix_rows(plan.candidates[number].estimator)]


def _outcomes(executor: Executor, selection: Selection) -> Iterator[tuple[int, Outcome]]:
    if not (candidates := _audited(executor, selection)):
        return
    plan, store = executor.plan, executor.store
    key, known = digest("look-ahead", _FORMAT, plan.keys.whole_fit), {}
    for stored in store.find({key}):
        keys, scores = stored.scores_by_candidate()
        known[keys[0]] = int(scores[0, 0]), stored.notes_of(keys)[0][0].text
    for candidate in candidates:
        if (own := plan.candidate_keys[candidate]) not in known:
            split = max(
                at for at in range(len(plan.folds)) if (at, candidate) not in selection.scores.failures
            )
            train = plan.folds.train_rows(split, plan.candidates[candidate].view.window)
            task = candidate, train, plan.folds.test_rows(split)
            try:
                (known[own],) = call_each(executor.runner(), _examine, [task])
            except ClusterLost:
                raise
            except BackfoldError as error:
                # Not stored: the next run's workers may live, and have the memory.
                known[own] = _UNCHECKED, str(error)
            else:
                status, detail = known[own]
                store.put((key, key), [own], np.array([[status]]), notes=[[Note("fit warning", detail)]])
        yield candidate, known[own]


def _examine(context: Context, task: tuple[int, Rows, Rows]) -> Outcome:
    """On a sample; or, for a model that cannot do with that, on one of the study's splits."""
    candidate, *split = task
    table = context.table
    with quiet_single_thread(context):
        with suppress(Exception, SystemExit):
            return _test(context, candidate, *_sample(table))
        try:
            return _test(context, candidate, *(rows.index(table.timeline) for rows in split))
        except (Exception, SystemExit) as error:
            if cause := explain_exhaustion(error):
                raise BackfoldError(hide_in_text(cause)) from None
            return _UNCHECKED, hide_in_text(one_line(error))


def _sample(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Training and test rows: the latest of the longest entities, so that there are many time steps."""
    index = Rows(np.array([[0, len(table)]]), labelled=True).index(table.timeline)
    if table.timeline.entity is not None:
        entity = table.timeline.entity[index]
        sizes = np.bincount(entity)
        longest = np.argsort(-sizes, kind="stable")
        count = max(sizes[longest].cumsum().searchsorted(_TRAIN_ROWS + _TEST_ROWS) + 1, _FEWEST_ENTITIES)
        index = index[np.isin(entity, longest[:count])]
    starts = run_starts(table.timeline.time[index])
    step = min(int(starts.searchsorted(len(index) - _TEST_ROWS)), len(starts) - _FEWEST_STEPS)
    first = starts[max(step, len(starts) // 2)]
    train = index[:first][-_TRAIN_ROWS:]
    if has_one_class(table, train):
        raise ValueError("The sample holds one class.")
    return train, index[first:]


def _test(context: Context, candidate: int, train: np.ndarray, test: np.ndarray) -> Outcome:
    table, model = context.table_of(candidate), context.fit(candidate, train)
    named = needs_names(context.estimators[candidate], table.features)
    whole, starts = _answers(model, table, test, named), run_starts(table.timeline.time[test])
    if _first_change(whole, _answers(model, table, test, named)):
        return _UNCHECKED, "it gives other values each time for the same rows. Seed it."
    stops, faults = set(starts[(np.array(_CUTS) * len(starts)).astype(int)].tolist()) - {0}, []
    for stop in sorted(stops):
        try:
            short = _answers(model, table, test[:stop], named)
        except Exception as error:
            faults.append(error)
        else:
            if method := _first_change(whole, short):
                return _LOOKS_AHEAD, method
    if stops and len(faults) == len(stops):
        raise faults[-1]
    return _HONEST, ""


def _answers(model: Any, table: Table, index: np.ndarray, named: bool) -> list[tuple[str, pd.DataFrame]]:
    """Each step's method and output. The model is copied, since predicting may change its state."""
    with suppress(Exception):
        model = deepcopy(model)
    *transformers, last = steps_of(model)
    features = (table.features.frame if named else table.features.matrix)(index)
    timeline, answers = table.timeline.take(index), []
    for step in transformers:
        features = transform_with(step, features, timeline)
        if may_mix_rows(step) and not issparse(features) and np.ndim(features) <= 2:
            answers.append((f"{type(step).__name__}.transform", pd.DataFrame(features).copy()))
    forecast = forecast_with(last, features, table.classes, timeline)
    return [*answers, (f"{type(last).__name__}.predict", pd.DataFrame(forecast.T))]


def _first_change(whole: list[tuple[str, pd.DataFrame]], short: list[tuple[str, pd.DataFrame]]) -> str | None:
    for (method, old), (_, new) in zip(whole, short, strict=True):
        # Where the columns differ, as dummies can, the later steps show whether that matters.
        if old.columns.equals(new.columns):
            for (_, before), (_, after) in zip(old.items(), new.items(), strict=True):
                if differs(comparable(before)[: len(after)], comparable(after)).any():
                    return method
    return None
