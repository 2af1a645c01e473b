"""Scores the selected candidate by shuffled k-fold, to show how far leakage would inflate its score."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from backfold.checks.base import Check, CheckResult
from backfold.metrics.registry import TRADING_METRIC
from backfold.splits.cutting import cut_shuffled
from backfold.stats.paths import Paths, always
from backfold.stats.tables import path_tables
from backfold.store.summary import Facts, Number

if TYPE_CHECKING:
    from backfold.sweep.executor import Executor
    from backfold.sweep.selection import Selection

SPLITS = 5


class ShuffledFacts(Facts):
    value: Number
    sharpe: Number = None
    inflation: Number
    """Its lead over the selected candidate's own score."""


class Shuffled(Check):
    title = "shuffled"

    def fits(self) -> int:
        return SPLITS

    def begin(self, executor: Executor, selection: Selection) -> bool:
        self._paths = executor.begin(partial(shuffled_paths, executor, selection.selected))
        return True

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        paths = self._paths().within(selection.winner_on_headline_rows)
        value = paths.score(self.plan.metrics[0])
        facts = ShuffledFacts(
            value=value,
            inflation=value - selection.winner_on_headline_rows.score(self.plan.metrics[0]),
            **({"sharpe": paths.score(TRADING_METRIC)} if paths.scorer.trader else {}),
        )
        return CheckResult(facts, path_tables(self.name, paths))


def shuffled_paths(executor: Executor, candidate: int) -> Paths:
    timeline = executor.plan.table.timeline
    folds = cut_shuffled(timeline, min(SPLITS, len(executor.plan.labelled.table)), executor.plan.study.seed)
    return executor.predict(folds, always(folds, candidate))[0]
