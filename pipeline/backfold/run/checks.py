"""The fifth stage: the checks that refit."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backfold.run.dispensing import dispensable
from backfold.run.planning import plan
from backfold.splits.cutting import cut_shuffled
from backfold.splits.overlap import OverlapCheck
from backfold.stats.paths import Paths, always
from backfold.stats.scoreboard import defined_mean
from backfold.sweep.executor import Executor
from backfold.sweep.importance import importance_table
from backfold.sweep.scoring import Sweep, evaluations_of
from backfold.sweep.selection import Assembled, assemble_blind, paths_of

SHUFFLED_SPLITS = 5


@dataclass
class Checked:
    shuffled: Paths | None = None
    walk_forward: Assembled | None = None
    null: np.ndarray | None = None
    """The best candidate's mean score in each rerun of the permutation check."""
    importance: pd.DataFrame | None = None
    sealed: Paths | None = None
    notes: list[str] = field(default_factory=list)


def run_checks(executor: Executor, main: Assembled, open_sealed: bool = False) -> Checked:
    checks, checked = executor.plan.study.checks, Checked()
    if "shuffled" in checks:
        with dispensable("The shuffled check was left out.", checked.notes):
            checked.shuffled = shuffled_paths(executor, main.selected)
    if executor.plan.walk_forward:
        board = Sweep.over(executor, "Walk-forward", executor.plan.walk_forward).complete()
        if causes := [
            cause for (_, candidate), cause in sorted(board.failures.items()) if candidate == main.selected
        ]:
            checked.notes.append(f"The walk-forward check was left out. The winner failed in it: {causes[0]}")
        else:
            checked.walk_forward = assemble_blind(executor, board, main.selected)
    if "permutation" in checks:
        checked.null = _null_scores(executor, main)
    if "importance" in checks:
        with dispensable("The importance check was left out.", checked.notes):
            checked.importance = importance_table(executor, main.selected)
    if open_sealed:
        opened = plan(executor.plan.loaded, opening=True)
        OverlapCheck(opened.table.timeline).check(opened.folds, "Sealed split")
        with Executor(opened, executor.progress) as own:
            (checked.sealed,) = paths_of(own, opened.folds, always(opened.folds, main.selected))
    return checked


def shuffled_paths(executor: Executor, candidate: int) -> Paths:
    timeline = executor.plan.table.timeline
    folds = cut_shuffled(timeline, min(SHUFFLED_SPLITS, len(timeline)), executor.plan.study.seed)
    return paths_of(executor, folds, always(folds, candidate))[0]


def _null_scores(executor: Executor, main: Assembled) -> np.ndarray:
    study, folds = executor.plan.study, executor.plan.folds
    # A small shift would leave features near their own labels, or put a label into a later row's features.
    shifts = np.random.default_rng(study.seed).uniform(0.1, 0.9, study.permutations)
    sweep = Sweep(
        executor,
        "Permutations",
        [trial for shift in shifts for trial in evaluations_of(folds, shift=float(shift))],
    )
    sweep.waiting &= main.board.eligible()
    means = defined_mean(sweep.complete().scores[:, :, 0].reshape(len(shifts), len(folds), -1), axis=1)
    return np.fmax.reduce(means, axis=1)
