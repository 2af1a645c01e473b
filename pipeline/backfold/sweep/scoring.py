"""Scores candidates on evaluations, from the store where it can."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from backfold.fitting.batch import quiet_single_thread, score_forecasts
from backfold.metrics.outcomes import forecast_fields
from backfold.splits.folds import Folds
from backfold.stats.racing import Goal, Race
from backfold.stats.scoreboard import Scoreboard
from backfold.store.notes import Notes
from backfold.sweep.base import Sweep, evaluations_of, without_secrets
from backfold.sweep.plan import Plan

if TYPE_CHECKING:
    from backfold.sweep.executor import Executor

# Moving and storing a byte of forecast takes a few nanoseconds, so it must have cost well more to make.
_WORTH_KEEPING = 3e-8
_KEEP_ALL_BYTES = 16 * 2**20


class ScoreSweep(Sweep):
    """One search or several, side by side. It takes what the store has when it is made; `run` fits the rest.

    A grid search asks for all its cells in one round, and a race in several.
    """

    def __init__(
        self,
        executor: "Executor",
        label: str,
        shifted_folds: Sequence[tuple[Folds, float]],
        candidates: np.ndarray | None = None,
        goal: Goal = "both",
    ) -> None:
        """Each set of folds has its features rotated by a share.

        With `candidates`, only those are scored, and nothing is gathered that only selection needs.
        """
        self._began, self.seconds = time.perf_counter() - executor.waited, 0.0
        """Until the last score, without the wait for the cluster."""
        plan, selecting = executor.plan, candidates is None
        self.raced = plan.study.search == "race"
        in_full, count = selecting or self.raced, len(plan.candidates)
        evaluations = [one for folds, shift in shifted_folds for one in evaluations_of(folds, in_full, shift)]
        keep_above = _keep_above(plan, shifted_folds[0][0]) if selecting else np.inf
        super().__init__(executor, evaluations, np.zeros((len(evaluations), count), bool), keep_above)
        self.boards = [
            Scoreboard(len(folds), count, plan.context.scorer.names, folds if in_full else None, self.raced)
            for folds, _ in shifted_folds
        ]
        self._cells = [(board, split) for board in self.boards for split in range(len(board.scores))]
        wanted = np.ones(count, bool) if candidates is None else candidates
        for board in self.boards:
            board.selectable = plan.selectable & wanted
        self._rounds = [_rounds(board, wanted, goal) for board in self.boards]
        self.fallbacks: Counter[tuple[int, str]] = Counter()
        """How many cells a fast path left to clone-and-fit, by candidate and cause. Reused ones count."""
        self.reused, self.round, self._label, self._advancing = 0, 0, label, threading.Lock()
        self._advance()

    @property
    def scores(self) -> Scoreboard:
        """The first search's."""
        return self.boards[0]

    def run(self, evaluations: Iterable[int] | None = None) -> Scoreboard:
        """Fits all that is lacking, or what some evaluations lack in this round.

        It may be called after a fault, and from many threads.
        """
        chosen = list(range(len(self.evaluations)) if evaluations is None else evaluations)
        while True:
            with self._lock:
                self._unbegun[chosen] = False
                self.executor.costs.unbegun = int(self._unbegun.sum()) * len(self.plan.context.families)
            self._fit(chosen)
            self._advance()
            if evaluations is not None or not self.pending.any():
                break
        if not self.pending.any():
            self.executor.store.settle()
            self.executor.progress.end()
            self.seconds = self.seconds or time.perf_counter() - self.executor.waited - self._began
        return self.scores

    def complete(self, cells: np.ndarray) -> None:
        """Scores these cells of the first search too, where a race has left them out."""
        if self._ask([cells], self._label):
            self.run()

    def _advance(self) -> None:
        """Once a round is over, begins the next one that the store cannot answer."""
        with self._advancing:
            while not self.pending.any():
                with self._lock:
                    asked = [next(rounds, None) for rounds in self._rounds]
                if all(cells is None for cells in asked):
                    return
                label = f"{self._label}, round {self.round + 1}" if self.raced else self._label
                self.round += self._ask(asked, label)

    def _ask(self, cells: Sequence[np.ndarray | None], label: str) -> bool:
        """Makes each search's new cells pending, and takes those that are stored. False if none is new."""
        new = [
            ~board.fitted & (False if own is None else own)
            for board, own in zip(self.boards, cells, strict=True)
        ]
        for board, own in zip(self.boards, new, strict=True):
            board.fitted |= own
        lacking = np.vstack(new)
        if not (total := int(lacking.sum())):
            return False
        self._reuse(lacking)
        reused = total - int(lacking.sum())
        if self.raced and self.round:
            self.executor.progress.next_round(label, total, reused)
        else:
            self.executor.progress.end()
            self.executor.progress.begin(label, total, reused)
        # Only now, so that no other thread fits what the store has.
        self.pending, self._unbegun, self.reused = (
            lacking,
            np.array(lacking.any(axis=1)),
            self.reused + reused,
        )
        return True

    def _reuse(self, lacking: np.ndarray) -> None:
        """Takes stored scores, and scores the stored forecasts that have none under these metrics."""
        evaluations, numbers, with_forecasts = defaultdict(list), defaultdict(list), set()
        for evaluation in np.flatnonzero(lacking.any(axis=1)).tolist():
            evaluations[self._keys[evaluation][0]].append(evaluation)
        for candidate, key in enumerate(self.plan.candidate_keys):
            numbers[self.plan.context.scorer_numbers[candidate], key].append(candidate)
        for stored in self.executor.store.find(set(evaluations)):
            for evaluation in evaluations[stored.forecast_key]:
                if stored.kept:
                    with_forecasts.add(evaluation)
                for scorer, scores_key in enumerate(self._keys[evaluation][1]):
                    if stored.scores_key != scores_key:
                        continue
                    keys, scores = stored.scores_by_candidate()
                    pairs = [
                        (row, number)
                        for row, key in enumerate(keys)
                        for number in numbers.get((scorer, key), ())
                    ]
                    rows, candidates = np.array(pairs, int).reshape(-1, 2).T
                    notes = stored.notes_of([keys[row] for row in rows])
                    self._record(lacking, evaluation, candidates, scores[rows], notes)
        # Another sweep of this run may have made a forecast that is not yet in the store's files.
        for evaluation in with_forecasts | self._made_in_this_run(evaluations):
            for candidate in np.flatnonzero(lacking[evaluation]).tolist():
                if found := self._stored_forecast(evaluation, candidate):
                    self._rescore(lacking, evaluation, candidate, *found)

    def _made_in_this_run(self, evaluations: dict[bytes, list[int]]) -> set[int]:
        return {
            one for key in self.executor.forecast_keys.intersection(evaluations) for one in evaluations[key]
        }

    def _rescore(
        self, lacking: np.ndarray, evaluation: int, candidate: int, forecast: np.ndarray, notes: Notes
    ) -> None:
        context, one = self.plan.context, self.evaluations[evaluation]
        with quiet_single_thread(context):
            scores, warned = score_forecasts(
                context.scorer_of(candidate), one.test_set, one.train, forecast[None]
            )
        notes = [*notes, *without_secrets(warned)]
        self._record(lacking, evaluation, np.array([candidate]), scores, [notes])
        self.executor.store.put(
            self._store_keys(evaluation, candidate),
            [self.plan.candidate_keys[candidate]],
            scores,
            notes=[notes],
        )

    def _accept(
        self,
        evaluation: int,
        candidates: np.ndarray,
        scores: np.ndarray,
        forecasts: object,
        notes: Sequence[Notes],
    ) -> int:
        return self._record(self.pending, evaluation, candidates, scores, notes)

    def _fail(self, evaluation: int, candidate: int, cause: str) -> None:
        board, split = self._cells[evaluation]
        board.failures[split, candidate] = cause

    def _record(
        self,
        lacking: np.ndarray,
        evaluation: int,
        candidates: np.ndarray,
        scores: np.ndarray,
        notes: Sequence[Notes],
    ) -> int:
        board, split = self._cells[evaluation]
        with self._lock:
            new = lacking[evaluation, candidates]
            lacking[evaluation, candidates] = False
            board.record(split, candidates[new], scores[new])
            # Equal candidates have one key, so a stored result may name a cell more than once.
            noted = dict(compress(zip(candidates.tolist(), notes, strict=True), new)) if any(notes) else {}
            for candidate, own in noted.items():
                self.fallbacks.update((candidate, note.text) for note in own if note.kind == "fallback")
                self.executor.warnings.update(note.text for note in own if note.kind != "fallback")
        return int(new.sum())


def _rounds(board: Scoreboard, wanted: np.ndarray, goal: Goal) -> Iterator[np.ndarray]:
    if not board.raced:
        yield wanted
        return
    baselines = wanted & ~board.selectable
    yield from (cells | baselines for cells in Race(board, goal).cells())


def _keep_above(plan: Plan, folds: Folds) -> float:
    rows = sum(folds.blocks[block].size for fold in folds.folds for block in fold.blocks)
    fits = len(plan.candidates) - len(plan.context.shared_fits)
    small = rows * fits * forecast_fields(plan.table) * 8 <= _KEEP_ALL_BYTES
    return 0 if small or fits == 1 else _WORTH_KEEPING
