"""The fifth stage: the checks that refit."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backfold.analysis.overlap import OverlapCheck
from backfold.analysis.paths import Paths, always
from backfold.analysis.scoreboard import defined_mean
from backfold.splits.cutting import cut_shuffled
from backfold.stages.assembling import Assembled, assemble_blind, paths_of
from backfold.stages.dispensing import dispensable
from backfold.stages.engine import Engine
from backfold.stages.importance import importance_table
from backfold.stages.planning import plan
from backfold.stages.sweep import Sweep, trials_of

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


def run_checks(engine: Engine, main: Assembled, open_sealed: bool = False) -> Checked:
    checks, checked = engine.plan.study.checks, Checked()
    if "shuffled" in checks:
        with dispensable("The shuffled check was left out.", checked.notes):
            checked.shuffled = shuffled_paths(engine, main.selected)
    if engine.plan.walk_forward:
        board = Sweep.over(engine, "Walk-forward", engine.plan.walk_forward).complete()
        if causes := [
            cause for (_, candidate), cause in sorted(board.failures.items()) if candidate == main.selected
        ]:
            checked.notes.append(f"The walk-forward check was left out. The winner failed in it: {causes[0]}")
        else:
            checked.walk_forward = assemble_blind(engine, board, main.selected)
    if "permutation" in checks:
        checked.null = _null_scores(engine, main)
    if "importance" in checks:
        with dispensable("The importance check was left out.", checked.notes):
            checked.importance = importance_table(engine, main.selected)
    if open_sealed:
        opened = plan(engine.plan.loaded, opening=True)
        OverlapCheck(opened.table.timeline).check(opened.folds, "Sealed split")
        with Engine(opened, engine.progress) as own:
            (checked.sealed,) = paths_of(own, opened.folds, always(opened.folds, main.selected))
    return checked


def shuffled_paths(engine: Engine, candidate: int) -> Paths:
    timeline = engine.plan.table.timeline
    folds = cut_shuffled(timeline, min(SHUFFLED_SPLITS, len(timeline)), engine.plan.study.seed)
    return paths_of(engine, folds, always(folds, candidate))[0]


def _null_scores(engine: Engine, main: Assembled) -> np.ndarray:
    study, folds = engine.plan.study, engine.plan.folds
    # A small shift would leave features near their own labels, or put a label into a later row's features.
    shifts = np.random.default_rng(study.seed).uniform(0.1, 0.9, study.permutations)
    sweep = Sweep(
        engine, "Permutations", [trial for shift in shifts for trial in trials_of(folds, shift=float(shift))]
    )
    sweep.waiting &= main.board.eligible()
    means = defined_mean(sweep.complete().scores[:, :, 0].reshape(len(shifts), len(folds), -1), axis=1)
    return np.fmax.reduce(means, axis=1)
