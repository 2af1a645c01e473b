"""Reruns the whole search with the features moved in time, where no candidate has skill."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from backfold.checks.base import Check, CheckResult
from backfold.stats.verdict import FurtherTest
from backfold.store.summary import Facts, Number

if TYPE_CHECKING:
    from backfold.sweep.executor import Executor
    from backfold.sweep.selection import Selection


class PermutationFacts(Facts):
    observed: Number
    p_value: float
    reruns: int


class Permutation(Check):
    title = "permutation"
    required = True

    def fits(self) -> int:
        return self.plan.study.permutations * len(self.plan.folds) * int(self.plan.selectable.sum())

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        study, folds = self.plan.study, self.plan.folds
        # A small shift would leave features near their own labels, or put a label into later features.
        shifts = np.random.default_rng(study.seed).uniform(0.1, 0.9, study.permutations).tolist()
        reruns = executor.sweep_many(
            "Permutations", [(folds, shift) for shift in shifts], selection.scores.eligible(), "both"
        )
        reruns.run()
        null = np.array(
            [np.fmax.reduce(one.means()[one.finished()], initial=np.nan) for one in reruns.boards]
        )
        observed = selection.scores.means()[selection.selected]
        # By the size of the splits' scores, since their mean may be 0 but for rounding.
        rounding = 1e-12 * np.fmax.reduce(np.abs(selection.scores.scores[:, selection.selected, 0]))
        p_value = float(np.mean(~(observed - np.r_[observed, null] > rounding)))
        test = FurtherTest("the search rerun with the features moved in time", p_value)
        facts = PermutationFacts(observed=observed, p_value=p_value, reruns=len(null))
        return CheckResult(facts, {"null": pd.DataFrame({"value": null})}, test)
