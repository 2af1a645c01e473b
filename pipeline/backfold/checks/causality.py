"""The look-ahead audit in its thorough form: on the whole table, and at more times."""

from backfold.audit.findings import Finding
from backfold.checks.base import Check


class Causality(Check):
    title = "causality"

    def audit(self) -> list[Finding]:
        from backfold.audit.auditing import cleared_features
        from backfold.audit.look_ahead.functions import look_aheads

        return look_aheads(self.plan.labelled, cleared_features(self.plan), thorough=True)
