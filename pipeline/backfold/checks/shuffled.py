"""Scores the selected candidate by shuffled k-fold, to show how far leakage would inflate its score."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from backfold.checks.base import Check, CheckResult
from backfold.io.memory import MANY_ROWS
from backfold.metrics.registry import TRADING_METRIC
from backfold.splits.cutting import cut_shuffled
from backfold.stats.paths import Paths, always
from backfold.stats.tables import prediction_tables, scored_returns_tables
from backfold.store.summary import Facts, Number

if TYPE_CHECKING:
    from collections.abc import Callable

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
        self._paths: Callable[[], Paths] = partial(shuffled_paths, executor, selection.selected)
        # Cutting many rows takes much memory, which would add to that of the work in the foreground.
        if begins := len(self.plan.table) <= MANY_ROWS:
            self._paths = executor.begin(self._paths)
        return begins

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        if trader := self.plan.context.scorer.trader:
            trader.make_room()
        paths, metric = self._paths().within(selection.winner_on_headline_rows), self.plan.metrics[0]
        traded = {"sharpe": TRADING_METRIC} if paths.scorer.trader else {}
        returns, scores = scored_returns_tables(self.name, paths, metric, *traded.values())
        facts = ShuffledFacts(
            value=scores[metric],
            inflation=scores[metric] - selection.evidence_beside_headline.trace.value,
            **{key: scores[name] for key, name in traded.items()},
        )
        return CheckResult(facts, prediction_tables(f"{self.name}_", paths) | returns)


def shuffled_paths(executor: Executor, candidate: int) -> Paths:
    timeline = executor.plan.table.timeline
    folds = cut_shuffled(timeline, min(SPLITS, len(executor.plan.labelled.table)), executor.plan.study.seed)
    return executor.predict(folds, always(folds, candidate))[0]
