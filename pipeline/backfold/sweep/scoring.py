"""The third stage: every candidate on every fold, from the store where it can be."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from backfold.cluster.dispatch import dispatch
from backfold.fitting.batch import Batch, BatchResult, Job, Task, quiet_single_thread, score_forecasts
from backfold.fitting.process import older_objects_frozen
from backfold.metrics.outcomes import forecast_fields
from backfold.metrics.scorer import TestSet
from backfold.splits.folds import Folds
from backfold.splits.rows import Rows
from backfold.stats.scoreboard import Scoreboard
from backfold.store.fits import Note, Notes
from backfold.study.secrets import hide_in_text
from backfold.sweep.executor import Executor

# Moving and storing a byte of forecast takes a few nanoseconds, so it must have cost well more to make.
_WORTH_KEEPING = 3e-8
_KEEP_ALL_BYTES = 16 * 2**20


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One training set with one exam."""

    train: Rows
    test_set: TestSet
    shift: float = 0


def evaluations_of(folds: Folds, in_full: bool = False, shift: float = 0) -> list[Evaluation]:
    return [
        Evaluation(
            fold.train, TestSet.in_full(folds, split) if in_full else TestSet(folds.test_rows(split)), shift
        )
        for split, fold in enumerate(folds.folds)
    ]


class Sweep:
    """Fills a scoreboard. `begin`, then `run` for all trials or for parts of them at once, then `end`."""

    def __init__(
        self, executor: Executor, label: str, trials: Sequence[Evaluation], folds: Folds | None = None
    ) -> None:
        """With `folds`, whose splits the trials are, the board also gathers what analysis needs."""
        self.executor, self.label, self.trials = executor, label, trials
        plan = self._plan = executor.plan
        self.board = Scoreboard(len(trials), len(plan.candidates), plan.context.scorer.names, folds)
        self.waiting = np.ones((len(trials), len(plan.candidates)), bool)
        """Which cells are still to be fitted. Clear some before `begin` to leave them out."""
        self.reused, self.seconds = 0, 0.0
        self.fallbacks: Counter[tuple[int, str]] = Counter()
        """How many cells a fast path left to clone-and-fit, by candidate and cause. Reused ones count."""
        self.forecasts: dict[tuple[int, int], np.ndarray] | None = None
        """Set to {} before `begin` to collect every cell's forecast, by trial and candidate."""
        self._unbegun = np.zeros(len(trials), bool)
        self._lock = threading.Lock()
        self._jobs: list[list[int]] = []

    @classmethod
    def over(cls, executor: Executor, label: str, folds: Folds) -> "Sweep":
        return cls(executor, label, evaluations_of(folds, in_full=True), folds)

    def complete(self) -> Scoreboard:
        self.begin()
        self.run()
        return self.end()

    def begin(self) -> None:
        self._began, self._waited = time.perf_counter(), self.executor.waited
        total = int(self.waiting.sum())
        self.reuse()
        self._unbegun[:] = self.waiting.any(axis=1)
        if self.forecasts is None or self.waiting.any():
            self.executor.progress.begin(self.label, total, self.reused)

    def run(self, trials: Iterable[int] | None = None) -> None:
        """Fits what these trials still lack. It may be called again after a fault, and from many threads."""
        chosen = list(range(len(self.trials)) if trials is None else trials)
        with self._lock:
            self._unbegun[chosen] = False
            self.executor.costs.unbegun = int(self._unbegun.sum()) * len(self._plan.context.families)
        if work := self.work(chosen):
            runner, in_process = self.executor.runner(), self._plan.study.cluster.workers == 0
            # Whoever runs it in parts freezes once for all: asking whether that was done is slow.
            with nullcontext() if in_process or trials is not None else older_objects_frozen():
                dispatch(runner, work, self.executor.costs, self._receive)

    def end(self) -> Scoreboard:
        self.executor.store.settle()
        self.executor.progress.end()
        self.seconds = time.perf_counter() - self._began - (self.executor.waited - self._waited)
        return self.board

    @cached_property
    def _keys(self) -> list[tuple[bytes, bytes]]:
        keys = self._plan.keys
        return [
            (keys.forecast(one.train, one.test_set, one.shift), keys.marks(one.test_set))
            for one in self.trials
        ]

    def reuse(self) -> None:
        """Takes stored marks, and scores stored forecasts that have none under these metrics."""
        by_key: dict[bytes, list[int]] = {}
        for trial, (forecast_key, _) in enumerate(self._keys):
            by_key.setdefault(forecast_key, []).append(trial)
        numbers: dict[bytes, list[int]] = {}
        for candidate, key in enumerate(self._plan.candidate_keys):
            numbers.setdefault(key, []).append(candidate)
        before, with_forecasts = int(self.waiting.sum()), set()
        for entry in self.executor.store.find(set(by_key)):
            for trial in by_key[entry.forecast_key]:
                if entry.kept:
                    with_forecasts.add(trial)
                if self.forecasts is None and entry.scores_key == self._keys[trial][1]:
                    keys, marks = entry.scores_by_candidate()
                    pairs = [(row, number) for row, key in enumerate(keys) for number in numbers.get(key, ())]
                    rows, candidates = np.array(pairs, int).reshape(-1, 2).T
                    self._record(trial, candidates, marks[rows], entry.notes_of([keys[row] for row in rows]))
        for trial in with_forecasts if self.forecasts is None else range(len(self.trials)):
            self._reuse_forecasts(trial)
        self.reused += before - int(self.waiting.sum())

    def _reuse_forecasts(self, trial: int) -> None:
        plan, store, one = self._plan, self.executor.store, self.trials[trial]
        for candidate in np.flatnonzero(self.waiting[trial]).tolist():
            key = plan.candidate_keys[candidate]
            if (found := store.forecast(self._keys[trial][0], key, forecast_fields(plan.table))) is None:
                continue
            forecast, notes = found
            if self.forecasts is not None:
                self.forecasts[trial, candidate], self.waiting[trial, candidate] = forecast, False
                self._note(candidate, notes)
                continue
            with quiet_single_thread(plan.context):
                marks, warned = score_forecasts(plan.context, one.test_set, one.train, forecast[None])
            notes = [*notes, *_without_secrets(warned)]
            self._record(trial, np.array([candidate]), marks, [notes])
            store.put(self._keys[trial], [key], marks, notes=[notes])

    def _record(self, trial: int, candidates: np.ndarray, marks: np.ndarray, notes: Sequence[Notes]) -> int:
        with self._lock:
            new = self.waiting[trial, candidates]
            self.waiting[trial, candidates] = False
            self.board.record(trial, candidates[new], marks[new])
            # Equal candidates have one key, so a stored entry may name a cell more than once.
            noted = dict(compress(zip(candidates.tolist(), notes, strict=True), new)) if any(notes) else {}
            for candidate, own in noted.items():
                self._note(candidate, own)
        return int(new.sum())

    def _note(self, candidate: int, notes: Notes) -> None:
        for note in notes:
            if note.kind == "fallback":
                self.fallbacks[candidate, note.text] += 1
            # Predictions alone are scored in passing, and a rerun does not score them.
            elif note.kind == "fit warning" or self.forecasts is None:
                self.executor.warnings.add(note.text)

    @cached_property
    def _keep_above(self) -> float:
        if self.forecasts is not None:
            return 0
        if self.board.folds is None:
            return np.inf
        rows = sum(
            self.board.folds.blocks[block].size for fold in self.board.folds.folds for block in fold.blocks
        )
        candidates = len(self._plan.candidates)
        small = rows * candidates * forecast_fields(self._plan.table) * 8 <= _KEEP_ALL_BYTES
        return 0 if small or candidates == 1 else _WORTH_KEEPING

    def work(self, trials: Iterable[int]) -> Batch:
        """A job for each distinct training set, so that trials that share one share its fits."""
        sharing, families = self._plan.study.sharing, self._plan.context.families
        together: dict[object, list[int]] = {}
        for trial in trials:
            if self.waiting[trial].any():
                one = self.trials[trial]
                together.setdefault((one.shift, one.train.identity()) if sharing else trial, []).append(trial)
        everything = [Task(number, family.members) for number, family in enumerate(families)]
        work: Batch = []
        for members in together.values():
            needed, tasks = np.asarray(self.waiting[members].any(axis=0)), everything
            if not needed.all():
                lacking = (
                    replace(task, members=tuple(m for m in task.members if needed[m])) for task in everything
                )
                tasks = [task for task in lacking if task.members]
            with self._lock:
                number = len(self._jobs)
                self._jobs.append(members)
            first, test_sets = (
                self.trials[members[0]],
                tuple(self.trials[member].test_set for member in members),
            )
            work.append((Job(number, first.train, test_sets, first.shift, self._keep_above), tasks))
        return work

    def _receive(self, batch_result: BatchResult) -> None:
        done = 0
        for outcome in batch_result.outcomes:
            keys = [self._plan.candidate_keys[candidate] for candidate in outcome.candidates]
            kept = [key for key, is_kept in zip(keys, outcome.kept, strict=True) if is_kept]
            notes = [own and _without_secrets(own) for own in outcome.notes]
            seconds = float(outcome.seconds[outcome.kept].sum())
            for trial, marks, forecasts in zip(
                self._jobs[outcome.job], outcome.marks, outcome.forecasts, strict=True
            ):
                done += self._record(trial, outcome.candidates, marks, notes)
                self.executor.store.put(self._keys[trial], keys, marks, kept, forecasts, seconds, notes)
                if self.forecasts is not None:
                    for candidate, forecast in zip(outcome.candidates.tolist(), forecasts, strict=True):
                        self.forecasts[trial, candidate] = forecast
        with self._lock:
            for job, candidate, cause in batch_result.failures:
                for trial in self._jobs[job]:
                    if self.waiting[trial, candidate]:
                        self.waiting[trial, candidate], done = False, done + 1
                        self.board.failures[trial, candidate] = hide_in_text(cause)
            self.executor.warnings |= batch_result.warnings
        self.executor.progress.advance(done)


def _without_secrets(notes: Notes) -> Notes:
    return [Note(kind, hide_in_text(text)) for kind, text in notes]


def forecasts_of(executor: Executor, folds: Folds, cells: Iterable[tuple[int, int]]) -> Sweep:
    """A finished sweep whose `forecasts` has these (split, candidate) cells: kept ones, or else refitted."""
    sweep = Sweep(executor, "Predictions", evaluations_of(folds))
    sweep.forecasts, sweep.waiting[:] = {}, False
    for cell in cells:
        sweep.waiting[cell] = True
    sweep.complete()
    return sweep
