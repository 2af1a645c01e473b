"""Tests that no feature that `prepare` makes depends on later rows."""

from backfold.audit.findings import Finding
from backfold.checks.base import Check


class Causality(Check):
    title = "causality"

    def audit(self) -> list[Finding]:
        from backfold.audit.auditing import cleared_features
        from backfold.audit.look_ahead import look_aheads

        return look_aheads(self.plan, cleared_features(self.plan))
