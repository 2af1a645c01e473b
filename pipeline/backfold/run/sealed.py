"""Opens the sealed period. It has the form of a check, but the caller asks for it, and not the study."""

from backfold.checks.base import Check, CheckResult
from backfold.run.planning import make_plan
from backfold.splits.overlap import OverlapCheck
from backfold.stats.baselines.comparing import compare
from backfold.stats.evidence import weigh
from backfold.stats.inference import label_steps
from backfold.stats.paths import always
from backfold.stats.prediction_tables import prediction_table
from backfold.stats.tables import baseline_tables, returns_tables, unlabelled_tables
from backfold.stats.verdict import tested
from backfold.store.summary import Sealed
from backfold.sweep.executor import Executor
from backfold.sweep.selection import Selection


class SealedPeriod(Check):
    title = "sealed"
    required = True
    opened: Executor
    """Once it has run: the executor of the whole table, which uses the run's workers and ends with them."""

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        opened = make_plan(self.plan.inputs, opening=True)
        timeline = opened.table.timeline
        OverlapCheck(timeline).check(opened.folds, "Sealed split")
        own = self.opened = executor.enter_context(Executor(opened, executor.progress, cluster_of=executor))
        (paths,) = own.predict(opened.folds, always(opened.folds, selection.selected))
        standing = compare(paths, weigh(paths, opened.metrics[0]), selection.counting, own.baseline_paths)
        facts = Sealed(
            start=timeline.describe(opened.sealed_from),
            opened=True,
            label_steps=label_steps(timeline),
            **tested(standing.evidence),
        )
        tables = returns_tables(self.name, paths) | baseline_tables(f"{self.name}_", standing)
        tables |= unlabelled_tables(f"{self.name}_", paths)
        return CheckResult(facts, {self.name: prediction_table(paths), **tables})
