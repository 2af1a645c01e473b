"""Tunes inside each split: the headline's candidates are chosen on inner folds of the training rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from backfold.checks.base import Check, CheckResult
from backfold.errors import BackfoldError
from backfold.splits.inner import cut_inner
from backfold.splits.overlap import OverlapCheck
from backfold.stats.paths import Picks, always
from backfold.stats.scoreboard import Scoreboard, defined_mean
from backfold.store.summary import Facts, Number

if TYPE_CHECKING:
    from backfold.splits.folds import Folds
    from backfold.sweep.executor import Executor
    from backfold.sweep.plan import Plan
    from backfold.sweep.scoring import ScoreSweep
    from backfold.sweep.selection import Selection


class NestedFacts(Facts):
    score: Number
    winners: int
    commonest: int
    stability: float
    """The share of the splits that chose the commonest winner."""


class Nested(Check):
    title = "nested"

    def __init__(self, plan: Plan) -> None:
        from backfold.sweep.plan import check_size

        super().__init__(plan)
        self.inner: list[Folds] = []
        for split in range(len(plan.folds)):
            self.inner.append(cut_inner(plan.folds, split, plan.study.seed))
            # Cutting the rest would take long for a study that is past the limit.
            check_size(plan.fits * (1 + len(self.inner[-1])))
        OverlapCheck(plan.folds.timeline).check(plan.folds, "Split", self.inner)

    def fits(self) -> int:
        return sum(map(len, self.inner)) * int(self.plan.selectable.sum())

    def choose(self, executor: Executor, sweep: ScoreSweep) -> Picks:
        """Each split's inner winner. Its refit is a cell of the main sweep, which a race may yet lack."""
        scores, eligible = sweep.scores, None
        while eligible is None or (eligible != scores.eligible()).any():
            eligible = scores.eligible()
            inner = executor.sweep_many("Nested tuning", [(one, 0) for one in self.inner], eligible, "winner")
            inner.run()
            winners = [_winner(board, split) for split, board in enumerate(inner.boards)]
            sweep.complete(np.equal.outer(winners, np.arange(len(eligible))))
        records = [
            (split, winner, inner.boards[split].means()[winner], scores.scores[split, winner, 0])
            for split, winner in enumerate(winners)
        ]
        self.table = pd.DataFrame(records, columns=["split", "candidate", "inner_score", "score"])
        self.seconds = inner.seconds
        return {(split, block): winners[split] for split, block in always(self.plan.folds, 0)}

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        wins = self.table["candidate"].value_counts()
        facts = NestedFacts(
            score=float(defined_mean(self.table["score"].to_numpy())),
            winners=len(wins),
            commonest=int(wins.index[0]),
            stability=wins.iloc[0] / len(self.table),
        )
        return CheckResult(facts, {self.name: self.table}, seconds=self.seconds)


def _winner(inner: Scoreboard, split: int) -> int:
    if not inner.eligible().any():
        cause = min(inner.failures.values(), default="each has a failed fit in the sweep")
        raise BackfoldError(f"Every candidate failed inside split {split}: {cause}")
    return inner.selected()
