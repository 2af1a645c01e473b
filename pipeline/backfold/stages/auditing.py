"""The leak audit, before any fit."""

from backfold.analysis.findings import Finding
from backfold.stages.planning import Plan


def audit(plan: Plan) -> list[Finding]:
    return []
