"""The leak audit, before any fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from backfold.audit.duplicates import duplicates, ties
from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding
from backfold.audit.long_labels import long_labels
from backfold.audit.target_leakage import target_leakage
from backfold.audit.time_proxies import time_proxies
from backfold.data.table import Features
from backfold.fitting.traits import unguarded
from backfold.io.reading import find_column
from backfold.splits.overlap import OverlapCheck
from backfold.sweep.plan import Plan

_SEVERITIES = ("leak", "warning", "note")


def audit(plan: Plan, check_findings: Sequence[Finding] = ()) -> list[Finding]:
    """All findings, gravest first. Folds that overlap are no finding, but an error."""
    table, data = plan.table, plan.study.data
    OverlapCheck(table.timeline).check(plan.folds, "Split")
    excerpt, cleared = Excerpt(table), cleared_features(plan)
    findings = [
        *target_leakage(excerpt, cleared),
        *_leaking_columns(plan, cleared),
        *check_findings,
        # A label that backfold made has the right end by construction.
        *(() if data.label else long_labels(excerpt)),
        *time_proxies(excerpt, cleared),
        *_unguarded_models(plan),
        *duplicates(table),
        *ties(table),
    ]
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def cleared_features(plan: Plan) -> set[str]:
    columns = [model.column for model in plan.study.models.values() if model.column]
    empty = pd.DataFrame(columns=list(dict.fromkeys([*plan.table.features.names, *columns])))
    return {find_column(empty, name, "cleared") for name in plan.study.data.cleared}


def _leaking_columns(plan: Plan, cleared: set[str]) -> Iterator[Finding]:
    """A column of predictions may have been filled in afterwards, as a feature may."""
    for number, made in plan.table.predictions.items():
        if (column := plan.candidates[number].estimator.column) and plan.selectable[number]:
            table = replace(plan.table, features=Features({column: made.numbers.dtype}, made.numbers))
            yield from target_leakage(Excerpt(table), cleared)


def _unguarded_models(plan: Plan) -> Iterator[Finding]:
    texts = (
        f"models.{one.model}: {text}"
        for one in plan.candidates
        for text in unguarded(one.estimator, len(plan.table))
    )
    return (Finding("unguarded", "warning", text) for text in dict.fromkeys(texts))
