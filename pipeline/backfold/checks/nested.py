"""Tunes inside each split: the headline's candidates are chosen on inner folds of the training rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from backfold.checks.base import Check, CheckResult
from backfold.errors import BackfoldError
from backfold.splits.cutting import cut_inner
from backfold.splits.overlap import OverlapCheck
from backfold.stats.paths import Picks, always
from backfold.stats.scoreboard import Scoreboard, best, defined_mean
from backfold.store.summary import Facts, Number

if TYPE_CHECKING:
    from backfold.splits.folds import Folds
    from backfold.sweep.executor import Executor
    from backfold.sweep.plan import Plan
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

    def choose(self, executor: Executor, scores: Scoreboard) -> Picks:
        """Each split's inner winner. Its refit is a cell of the main sweep."""
        sweep = executor.sweep_many(
            "Nested tuning", [(folds, 0) for folds in self.inner], self.plan.selectable
        )
        inner, self.seconds = sweep.run(), sweep.seconds
        bounds = np.cumsum([0, *map(len, self.inner)])
        eligible = np.tile(scores.eligible(), (len(self.inner), 1))
        for number, candidate in inner.failures:
            eligible[np.searchsorted(bounds, number, "right") - 1, candidate] = False
        records = []
        for split in range(len(self.inner)):
            if not eligible[split].any():
                cause = min(inner.failures.values())
                raise BackfoldError(f"Every candidate failed inside split {split}: {cause}")
            means = defined_mean(inner.scores[bounds[split] : bounds[split + 1], :, 0], axis=0)
            winner = best(means, eligible[split])
            records.append((split, winner, means[winner], scores.scores[split, winner, 0]))
        self.table = pd.DataFrame(records, columns=["split", "candidate", "inner_score", "score"])
        return {(split, block): records[split][1] for split, block in always(self.plan.folds, 0)}

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        wins = self.table["candidate"].value_counts()
        facts = NestedFacts(
            score=float(defined_mean(self.table["score"].to_numpy())),
            winners=len(wins),
            commonest=int(wins.index[0]),
            stability=wins.iloc[0] / len(self.table),
        )
        return CheckResult(facts, {self.name: self.table}, seconds=self.seconds)
