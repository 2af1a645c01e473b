"""Gathers what a run's steps have found into its verdict, and its test for decay."""

from backfold.audit.persistent_features import persistent_features
from backfold.run.correcting import multiple_testing
from backfold.run.state import Run
from backfold.stats.chronology import Decay, find_decay
from backfold.stats.verdict import Judgement
from backfold.sweep.selection import Selection


def forward_selection(run: Run) -> Selection | None:
    """The search on past rows only, if a check has repeated it so."""
    return next((result.forward for result in run.results.values() if result.forward), None)


def judge(run: Run) -> tuple[Judgement, Decay]:
    plan, selection, forward = run.plan, run.selection, forward_selection(run)
    scheme = plan.folds.scheme
    judged = Judgement(
        headline=selection.headline_evidence,
        leaking=any(finding.severity == "leak" for finding in run.findings),
        further=[result.test for result in run.results.values() if result.test],
        persistent=[] if scheme.forward or scheme.by_entity else persistent_features(plan.labelled.table),
        forward=forward.headline_evidence if forward else None,
        multiple_testing=multiple_testing(run.entry, selection),
    )
    if scheme.by_entity:
        return judged, Decay(None)
    return judged, find_decay(
        [one.winner_against(selection.strongest) for one in (selection, forward) if one]
    )
