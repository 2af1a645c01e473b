"""Scores the selected candidate at several ages on the same rows, to tell how often to retrain it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from backfold.checks.base import Check, CheckResult
from backfold.errors import BackfoldError, InputError
from backfold.splits.ages import FITS, cut_ages
from backfold.splits.overlap import OverlapCheck
from backfold.stats.ageing import ageing
from backfold.stats.paths import always
from backfold.stats.tables import path_tables, searched_constant_tables
from backfold.store.summary import Facts, Number, TestedScore

if TYPE_CHECKING:
    from backfold.splits.folds import Folds
    from backfold.sweep.executor import Executor
    from backfold.sweep.plan import Plan
    from backfold.sweep.selection import Selection


class StalenessFacts(Facts):
    found: bool | None
    """None where there is too little data to tell."""
    loss: TestedScore
    """Of retraining every `ages` windows, against retraining every window."""
    lead: Number
    """Of the newest models, over the best constant."""
    retrain_every: int | None
    """In windows. None unless a loss was found."""
    ages: int
    window_steps: int
    window_days: Number
    """A window's mean length. None where the times are plain numbers."""
    training_rows: int


class Staleness(Check):
    title = "staleness"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        try:
            self._cut(plan.folds)
        except InputError as error:
            self.obstacle = str(error)

    def _cut(self, own: Folds) -> None:
        self.folds = cut_ages(own, self.plan.study.seed)
        OverlapCheck(own.timeline).check(self.folds, "Staleness split")

    def fits(self) -> int:
        return FITS

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        if not self.plan.learns[selection.selected]:
            raise BackfoldError("The selected candidate learns nothing here, so it cannot be retrained.")
        if window := self.plan.candidates[selection.selected].view.window:
            own = self.plan.folds
            self._cut(replace(own, scheme=own.scheme.with_window(window)))
        (paths,) = executor.predict(self.folds, always(self.folds, selection.selected))
        paths = replace(paths, common_scales=True)
        found, folds = ageing(paths, self.plan.metrics[0]), self.folds.without_unlabelled()
        clock, starts = folds.timeline.clock, np.array([block.first for block in folds.blocks])
        facts = StalenessFacts(
            found=found.found,
            loss=TestedScore(**found.loss.interval(), p_value=found.loss.p_value),
            lead=found.lead,
            retrain_every=found.retrain_every,
            ages=len(paths),
            window_steps=paths.steps // len(starts),
            window_days=365.25 * clock.years(np.diff(starts).mean()) if clock.dated else None,
            training_rows=folds.folds[0].size,
        )
        tables = {self.name: found.table, f"{self.name}_fits": _fit_table(folds)}
        tables |= searched_constant_tables(f"{self.name}_", paths, found.evidence)
        return CheckResult(facts, tables | path_tables(self.name, paths))


def _fit_table(folds: Folds) -> pd.DataFrame:
    """Each split's training rows: their count, first and last time, and latest label end."""
    timeline, records = folds.timeline, []
    for split, fold in enumerate(folds.folds):
        index = fold.train.index(timeline)
        records.append((split, len(index), *timeline.time[index[[0, -1]]], timeline.end[index].max()))
    table = pd.DataFrame(records, columns=["split", "rows", "start", "end", "label_end"])
    return table.assign(**{key: timeline.clock.times(table[key].to_numpy()) for key in table.columns[2:]})
