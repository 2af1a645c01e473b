"""Gets the forecasts of chosen cells: stored ones, or else by fitting them again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from backfold.data.spilling import SpilledArrays
from backfold.errors import BackfoldError
from backfold.splits.folds import Folds
from backfold.store.notes import Notes
from backfold.sweep.base import Sweep, evaluations_of

if TYPE_CHECKING:
    from backfold.sweep.executor import Executor


class PredictSweep(Sweep):
    def __init__(self, executor: "Executor", folds: Folds, cells: Collection[tuple[int, int]]) -> None:
        """`cells` are pairs of a split and a candidate."""
        pending = np.zeros((len(folds), len(executor.plan.candidates)), bool)
        pending[tuple(zip(*cells, strict=True))] = True
        evaluations = [
            replace(one, test_set=replace(one.test_set, scored=False)) for one in evaluations_of(folds)
        ]
        super().__init__(executor, evaluations, pending, keep_above=0)
        self._cells = cells
        self._forecasts: SpilledArrays[tuple[int, int]] = SpilledArrays()
        self._failures: dict[tuple[int, int], str] = {}

    def run(self) -> Mapping[tuple[int, int], np.ndarray]:
        store, progress = self.executor.store, self.executor.progress
        # The store knows of an earlier run's forecasts once it has looked for their keys.
        list(store.find({forecast_key for forecast_key, _ in self._keys}))
        for split, candidate in sorted(self._cells):
            if found := self._stored_forecast(split, candidate):
                self._accept(split, np.array([candidate]), None, found[0][None], [found[1]])
        if self.pending.any():
            progress.begin("Predictions", len(self._cells), len(self._forecasts))
            self._fit(range(len(self.evaluations)))
            store.settle()
            progress.end()
        for (split, candidate), cause in self._failures.items():
            raise BackfoldError(
                f"Candidate {candidate} failed on split {split} when its predictions were needed: {cause}"
            )
        return self._forecasts

    def _fail(self, evaluation: int, candidate: int, cause: str) -> None:
        self._failures[evaluation, candidate] = cause

    def _accept(
        self,
        evaluation: int,
        candidates: np.ndarray,
        scores: object,
        forecasts: np.ndarray,
        notes: Sequence[Notes],
    ) -> int:
        new = int(self.pending[evaluation, candidates].sum())
        self.pending[evaluation, candidates] = False
        for candidate, forecast, own in zip(candidates.tolist(), forecasts, notes, strict=True):
            self._forecasts[evaluation, candidate] = forecast
            # A stored forecast may carry the warnings of its scores, which are not asked for here.
            self.executor.warnings.update(note.text for note in own if note.kind == "fit warning")
        return new
