"""Sends the cells of a sweep to the workers, and stores what comes back.

A cell is one candidate on one evaluation.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from backfold.cluster.dispatch import dispatch
from backfold.fitting.jobs import Batch, BatchResult, Job, Task
from backfold.metrics.outcomes import forecast_fields
from backfold.metrics.scorer import TestSet
from backfold.splits.folds import Folds
from backfold.splits.rows import Rows
from backfold.store.notes import Note, Notes
from backfold.study.secrets import hide_in_text
from backfold.study.spans import Span

if TYPE_CHECKING:
    from backfold.sweep.executor import Executor


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One training set with one test set."""

    train: Rows
    test_set: TestSet
    shift: float = 0
    windows: dict[Span, Rows] = field(default_factory=dict)
    """The training rows of the candidates that have a shorter window."""


def evaluations_of(folds: Folds, in_full: bool = False, shift: float = 0) -> list[Evaluation]:
    return [
        Evaluation(
            fold.train,
            TestSet.in_full(folds, split) if in_full else TestSet(folds.test_rows(split)),
            shift,
            folds.windows(split),
        )
        for split, fold in enumerate(folds.folds)
    ]


class Sweep(ABC):
    def __init__(
        self, executor: "Executor", evaluations: Sequence[Evaluation], pending: np.ndarray, keep_above: float
    ) -> None:
        """Forecasts come back from the workers if they cost `keep_above` seconds a byte or more."""
        self.executor, self.plan, self.evaluations = executor, executor.plan, evaluations
        self.pending = pending
        """(evaluations, candidates): the cells that are still to be fitted."""
        keys = self.plan.keys
        self._keys = [
            (keys.forecast(one.train, one.test_set, one.shift, one.windows), keys.scores(one.test_set))
            for one in evaluations
        ]
        """For each evaluation: the key of its forecasts, and that of each scorer's scores."""
        self._keep_above, self._lock = keep_above, threading.Lock()
        self._jobs: list[list[int]] = []

    @abstractmethod
    def _accept(
        self,
        evaluation: int,
        candidates: np.ndarray,
        scores: np.ndarray,
        forecasts: np.ndarray,
        notes: Sequence[Notes],
    ) -> int:
        """Takes some cells' results, and returns how many of them were pending."""

    @abstractmethod
    def _fail(self, evaluation: int, candidate: int, cause: str) -> None:
        """Takes the failure of a cell that was pending."""

    def _stored_forecast(self, evaluation: int, candidate: int) -> tuple[np.ndarray, Notes] | None:
        key, fields = self.plan.candidate_keys[candidate], forecast_fields(self.plan.table)
        return self.executor.store.forecast(self._keys[evaluation][0], key, fields)

    def _store_keys(self, evaluation: int, candidate: int) -> tuple[bytes, bytes]:
        forecast_key, scores_keys = self._keys[evaluation]
        return forecast_key, scores_keys[self.plan.context.scorer_numbers[candidate]]

    def _fit(self, evaluations: Iterable[int]) -> None:
        if work := self.work(evaluations):
            dispatch(self.executor.runner(), work, self.executor.costs, self._receive)

    def work(self, evaluations: Iterable[int]) -> Batch:
        """A job for each distinct training set, so that evaluations that share one share its fits."""
        together: dict[object, list[int]] = {}
        for number in evaluations:
            if self.pending[number].any():
                one = self.evaluations[number]
                trains = (rows.identity() for rows in (one.train, *one.windows.values()))
                key = (one.shift, *trains) if self.plan.study.sharing else number
                together.setdefault(key, []).append(number)
        everything = [
            Task(number, family.members) for number, family in enumerate(self.plan.context.families)
        ]
        work: Batch = []
        for members in together.values():
            needed, tasks = np.asarray(self.pending[members].any(axis=0)), everything
            unwanted: frozenset[int] = frozenset()
            if shared := self.plan.context.shared_fits:
                unwanted = frozenset(np.flatnonzero(~needed).tolist())
                needed[[member for candidate, member in shared.items() if needed[candidate]]] = True
            if not needed.all():
                lacking = (
                    replace(task, members=tuple(m for m in task.members if needed[m])) for task in tasks
                )
                tasks = [task for task in lacking if task.members]
            with self._lock:
                number = len(self._jobs)
                self._jobs.append(members)
            first, test_sets = (
                self.evaluations[members[0]],
                tuple(self.evaluations[m].test_set for m in members),
            )
            work.append(
                (
                    Job(
                        number, first.train, test_sets, first.shift, self._keep_above, first.windows, unwanted
                    ),
                    tasks,
                )
            )
        return work

    def _receive(self, batch_result: BatchResult) -> None:
        done = 0
        for result in batch_result.results:
            keys = [self.plan.candidate_keys[candidate] for candidate in result.candidates]
            kept = [key for key, is_kept in zip(keys, result.kept, strict=True) if is_kept]
            notes = [own and without_secrets(own) for own in result.notes]
            seconds = float(result.seconds[result.kept].sum())
            for number, scores, forecasts in zip(
                self._jobs[result.job], result.scores, result.forecasts, strict=True
            ):
                done += self._accept(number, result.candidates, scores, forecasts, notes)
                if kept:
                    self.executor.forecast_keys.add(self._keys[number][0])
                store_keys = self._store_keys(number, result.candidates[0])
                self.executor.store.put(store_keys, keys, scores, kept, forecasts, seconds, notes)
        with self._lock:
            for job, member, cause in batch_result.failures:
                for number, candidate in product(self._jobs[job], self.plan.context.served_by(member)):
                    if self.pending[number, candidate]:
                        self.pending[number, candidate], done = False, done + 1
                        self._fail(number, candidate, hide_in_text(cause))
            self.executor.warnings |= batch_result.warnings
        self.executor.progress.advance(done)


def without_secrets(notes: Notes) -> Notes:
    return [Note(kind, hide_in_text(text)) for kind, text in notes]
