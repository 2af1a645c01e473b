"""The leak audit, before any fit."""

from collections.abc import Iterator

from backfold.audit.duplicates import duplicates, ties
from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding
from backfold.audit.long_labels import long_labels
from backfold.audit.look_ahead import look_aheads
from backfold.audit.target_leakage import target_leakage
from backfold.audit.time_proxies import time_proxies
from backfold.fitting.training import unguarded
from backfold.io.reading import find_column
from backfold.run.planning import Plan
from backfold.splits.overlap import OverlapCheck

_SEVERITIES = ("leak", "warning", "note")


def audit(plan: Plan) -> list[Finding]:
    """The findings, gravest first. Folds that overlap are no finding, but an error."""
    table, data = plan.table, plan.study.data
    overlap = OverlapCheck(table.timeline)
    overlap.check(plan.folds, "Split", plan.inner)
    if plan.walk_forward:
        overlap.check(plan.walk_forward, "Walk-forward split")

    excerpt = Excerpt(table)
    cleared = {find_column(table.features.frame(slice(0)), name, "cleared") for name in data.cleared}
    findings = [
        *target_leakage(excerpt, cleared),
        *(look_aheads(plan, cleared) if "causality" in plan.study.checks else ()),
        # A label that backfold made has the right end by construction.
        *(() if data.label else long_labels(excerpt)),
        *time_proxies(excerpt, cleared),
        *_unguarded_models(plan),
        *duplicates(table),
        *ties(table),
    ]
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def _unguarded_models(plan: Plan) -> Iterator[Finding]:
    texts = (
        f"models.{one.model}: {text}"
        for one in plan.candidates
        for text in unguarded(one.estimator, len(plan.table))
    )
    return (Finding("unguarded", "warning", text) for text in dict.fromkeys(texts))
