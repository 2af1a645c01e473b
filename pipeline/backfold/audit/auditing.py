"""The leak audit, before any fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from backfold.audit.duplicates import duplicates, ties
from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding
from backfold.audit.look_ahead.functions import look_aheads
from backfold.audit.shared_clock import own_times, shared_clock
from backfold.audit.spellings import spellings
from backfold.audit.table_checks import faulty_labels, leaking_features
from backfold.audit.time_proxies import time_proxies
from backfold.data.table import Features
from backfold.fitting.traits import unguarded
from backfold.io.columns import find_column
from backfold.splits.overlap import OverlapCheck
from backfold.sweep.plan import Plan

_SEVERITIES = ("leak", "warning", "note")


def audit(plan: Plan, check_findings: Sequence[Finding] = ()) -> list[Finding]:
    """All findings, gravest first. Folds that overlap are no finding, but an error."""
    plan = plan.labelled
    table, data = plan.table, plan.study.data
    OverlapCheck(table.timeline).check(plan.folds, "Split")
    excerpt, cleared = Excerpt(table), cleared_features(plan)
    if plan.folds.scheme.by_entity:
        cleared |= own_times(excerpt)
    findings = [
        *leaking_features(excerpt, plan.inputs, cleared),
        *_leaking_columns(plan, cleared),
        *(() if "causality" in plan.study.checks else look_aheads(plan, cleared)),
        *check_findings,
        *faulty_labels(
            excerpt, plan.study, plan.folds, not all(one.rules.lag for one in plan.context.traders)
        ),
        *(
            shared_clock(table, data.target in data.cleared)
            if plan.folds.scheme.by_entity
            else time_proxies(excerpt, cleared, plan.folds)
        ),
        *_unguarded_models(plan),
        *duplicates(table, plan.folds, data.target in data.cleared),
        *ties(table),
        *spellings(table, cleared),
    ]
    return gravest_first(findings)


def gravest_first(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(findings), key=lambda finding: _SEVERITIES.index(finding.severity))


def cleared_features(plan: Plan) -> set[str]:
    data, price = plan.study.data, plan.study.trading and plan.study.trading.price
    columns = [*(model.column for model in plan.study.models.values()), data.target, price, data.universe]
    columns += data.label.known_columns if data.label else []
    empty = pd.DataFrame(columns=list(dict.fromkeys([*plan.table.features.names, *filter(None, columns)])))
    return {find_column(empty, name, "cleared") for name in data.cleared}


def _leaking_columns(plan: Plan, cleared: set[str]) -> Iterator[Finding]:
    """A column of predictions may have been filled in afterwards, as a feature may."""
    for number, made in plan.table.predictions.items():
        if (
            (column := plan.candidates[number].estimator.column)
            and plan.selectable[number]
            and plan.candidates[number].shares_fit is None
        ):
            table = replace(plan.table, features=Features({column: made.numbers.dtype}, made.numbers))
            yield from leaking_features(Excerpt(table), plan.inputs, cleared)


def _unguarded_models(plan: Plan) -> Iterator[Finding]:
    texts = (
        f"models.{one.model}: {text}"
        for one in plan.candidates
        for text in unguarded(one.estimator, len(plan.table))
    )
    return (Finding("unguarded", "warning", text) for text in dict.fromkeys(texts))
