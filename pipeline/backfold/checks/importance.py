"""Permutation importance of the selected candidate's features, out of sample."""

from __future__ import annotations

from typing import TYPE_CHECKING

from backfold.checks.base import Check, CheckResult

if TYPE_CHECKING:
    from backfold.sweep.executor import Executor
    from backfold.sweep.selection import Selection


class Importance(Check):
    title = "importance"

    def fits(self) -> int:
        return len(self.plan.folds.path_blocks)

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        from backfold.sweep.importance import importance_table

        return CheckResult(tables={self.name: importance_table(executor, selection.selected)})
