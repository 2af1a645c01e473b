"""Scores candidates on evaluations, from the store where it can."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from backfold.fitting.batch import quiet_single_thread, score_forecasts
from backfold.metrics.outcomes import forecast_fields
from backfold.splits.folds import Folds
from backfold.stats.scoreboard import Scoreboard
from backfold.store.fits import Notes
from backfold.sweep.base import Evaluation, Sweep, without_secrets
from backfold.sweep.plan import Plan

if TYPE_CHECKING:
    from backfold.sweep.executor import Executor

# Moving and storing a byte of forecast takes a few nanoseconds, so it must have cost well more to make.
_WORTH_KEEPING = 3e-8
_KEEP_ALL_BYTES = 16 * 2**20


class ScoreSweep(Sweep):
    """Takes what the store has when it is made. `run` fits the rest."""

    def __init__(
        self,
        executor: "Executor",
        label: str,
        evaluations: Sequence[Evaluation],
        folds: Folds | None = None,
        candidates: np.ndarray | bool = True,
    ) -> None:
        """With `folds`, whose splits the evaluations are, it also gathers what selection needs.

        `candidates` says which of them to score.
        """
        self._began, self.seconds = time.perf_counter() - executor.waited, 0.0
        """Until the last score, without the wait for the cluster."""
        plan = executor.plan
        pending = np.full((len(evaluations), len(plan.candidates)), candidates)
        super().__init__(executor, evaluations, pending, _keep_above(plan, folds))
        self.scores = Scoreboard(len(evaluations), len(plan.candidates), plan.context.scorer.names, folds)
        self.scores.selectable = plan.selectable
        self.scores.failures = self.failures
        self.fallbacks: Counter[tuple[int, str]] = Counter()
        """How many cells a fast path left to clone-and-fit, by candidate and cause. Reused ones count."""
        total = int(pending.sum())
        self._reuse()
        self.reused = total - int(pending.sum())
        self._unbegun = np.array(pending.any(axis=1))
        executor.progress.begin(label, total, self.reused)

    def run(self, evaluations: Iterable[int] | None = None) -> Scoreboard:
        """Fits what all or some evaluations lack. It may be called after a fault, and from many threads."""
        chosen, executor = (
            list(range(len(self.evaluations)) if evaluations is None else evaluations),
            self.executor,
        )
        with self._lock:
            self._unbegun[chosen] = False
            executor.costs.unbegun = int(self._unbegun.sum()) * len(self.plan.context.families)
        self._fit(chosen)
        if not self.pending.any():
            executor.store.settle()
            executor.progress.end()
            self.seconds = self.seconds or time.perf_counter() - executor.waited - self._began
        return self.scores

    def _reuse(self) -> None:
        """Takes stored scores, and scores the stored forecasts that have none under these metrics."""
        evaluations, numbers, with_forecasts = defaultdict(list), defaultdict(list), set()
        for evaluation, (forecast_key, _) in enumerate(self._keys):
            evaluations[forecast_key].append(evaluation)
        for candidate, key in enumerate(self.plan.candidate_keys):
            numbers[key].append(candidate)
        for stored in self.executor.store.find(set(evaluations)):
            for evaluation in evaluations[stored.forecast_key]:
                if stored.kept:
                    with_forecasts.add(evaluation)
                if stored.scores_key == self._keys[evaluation][1]:
                    keys, scores = stored.scores_by_candidate()
                    pairs = [(row, number) for row, key in enumerate(keys) for number in numbers.get(key, ())]
                    rows, candidates = np.array(pairs, int).reshape(-1, 2).T
                    notes = stored.notes_of([keys[row] for row in rows])
                    self._accept(evaluation, candidates, scores[rows], None, notes)
        for evaluation in with_forecasts:
            for candidate in np.flatnonzero(self.pending[evaluation]).tolist():
                if found := self._stored_forecast(evaluation, candidate):
                    self._rescore(evaluation, candidate, *found)

    def _rescore(self, evaluation: int, candidate: int, forecast: np.ndarray, notes: Notes) -> None:
        context, one = self.plan.context, self.evaluations[evaluation]
        with quiet_single_thread(context):
            scores, warned = score_forecasts(context, one.test_set, one.train, forecast[None])
        notes = [*notes, *without_secrets(warned)]
        self._accept(evaluation, np.array([candidate]), scores, None, [notes])
        self.executor.store.put(
            self._keys[evaluation], [self.plan.candidate_keys[candidate]], scores, notes=[notes]
        )

    def _accept(
        self,
        evaluation: int,
        candidates: np.ndarray,
        scores: np.ndarray,
        forecasts: object,
        notes: Sequence[Notes],
    ) -> int:
        with self._lock:
            new = self.pending[evaluation, candidates]
            self.pending[evaluation, candidates] = False
            self.scores.record(evaluation, candidates[new], scores[new])
            # Equal candidates have one key, so a stored result may name a cell more than once.
            noted = dict(compress(zip(candidates.tolist(), notes, strict=True), new)) if any(notes) else {}
            for candidate, own in noted.items():
                self.fallbacks.update((candidate, note.text) for note in own if note.kind == "fallback")
                self.executor.warnings.update(note.text for note in own if note.kind != "fallback")
        return int(new.sum())


def _keep_above(plan: Plan, folds: Folds | None) -> float:
    if folds is None:
        return np.inf
    rows = sum(folds.blocks[block].size for fold in folds.folds for block in fold.blocks)
    small = rows * len(plan.candidates) * forecast_fields(plan.table) * 8 <= _KEEP_ALL_BYTES
    return 0 if small or len(plan.candidates) == 1 else _WORTH_KEEPING
