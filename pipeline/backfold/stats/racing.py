"""Racing: which candidates each round fits, given the scores of the rounds before it.

docs/performance.md gives the method. Its levels are from simulations.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np

from backfold.splits.rounds import rounds_of
from backfold.stats.inference import degrees_of_freedom, label_steps, t_quantile
from backfold.stats.scoreboard import Scoreboard, best, defined_mean, merge_ties, paired_errors
from backfold.stats.selection import choice_scores

# While some rows are untested, a wrong exit could cost much.
_SCREENING_LEVEL = 0.025
# Later paths test the same rows again, so the error of the rows overstates what can still change.
_PATH_LEVEL = 0.15
_HALVING_FACTOR = 3
_MOST_PARTS = 24

Goal = Literal["winner", "picks", "both"]
"""What a race has to find: the best candidate over all splits, a candidate for each block, or both."""


class Race:
    """It reads only the cells that it has asked for, so stored scores and workers cannot change it."""

    def __init__(self, board: Scoreboard, goal: Goal) -> None:
        assert board.folds is not None
        self._board, self._folds = board, board.folds
        self._winner, self._picks = goal != "picks", goal != "winner"
        self._rounds, self._overlap = rounds_of(board.folds), label_steps(board.folds.timeline)
        self._block_of = np.repeat(np.arange(len(board.folds.blocks)), np.diff(board.folds.period_offsets))

    @cached_property
    def _block_steps(self) -> np.ndarray:
        edges = [(block.first, block.last) for block in self._folds.blocks]
        return np.ptp(np.searchsorted(self._folds.timeline.steps, edges), axis=1) + 1

    @cached_property
    def _known_at(self) -> np.ndarray:
        """When all of each split's scores were known."""
        folds, timeline = self._folds, self._folds.scored
        return np.array([timeline.end[folds.test_rows(at).index(timeline)].max() for at in range(len(folds))])

    def cells(self) -> Iterator[np.ndarray]:
        """Each round's (splits, candidates), which must be on the board before the next is asked for.

        A candidate that fails may have beaten others, so the race then starts again without it.
        """
        board, entrants = self._board, None
        while entrants is None or (entrants & ~board.eligible()).any():
            entrants = board.eligible()
            self._running, board.exits = entrants.copy(), {}
            board.contenders = self._contenders = np.tile(entrants, (len(self._folds.blocks), 1))
            for number, splits in enumerate(self._rounds if entrants.any() else ()):
                if number:
                    self._drop(number)
                cells = np.zeros(board.fitted.shape, bool)
                for split in splits:
                    blocks = list(self._folds.folds[split].blocks)
                    cells[split] = self._running | (self._picks & self._contenders[blocks].any(axis=0))
                yield cells
                if (entrants & ~board.eligible()).any():
                    break

    def _drop(self, rounds: int) -> None:
        folds, done = self._folds, np.concatenate(self._rounds[:rounds])
        if folds.scheme.forward:
            self._drop_by_the_past(rounds, done)
        elif not np.isin(folds.paths, done).any(axis=0).all():
            self._screen(rounds, done)
        else:
            local = self._board.period_means(done, self._running)
            self._leave(rounds, self._beaten(self._running, local, _PATH_LEVEL, self._share_left(done), done))
            if self._picks:
                for block, scores in choice_scores(self._board, done).items():
                    self._contenders[block] = _best_share(scores, self._contenders[block])

    def _drop_by_the_past(self, rounds: int, done: np.ndarray) -> None:
        """By scores that were known before the next window's purge and embargo."""
        folds = self._folds
        block = folds.folds[self._rounds[rounds][0]].blocks[0]
        if self._winner:
            known = done[self._known_at[done] < folds.blocks[block].zone.first]
            if len(known):
                local = self._board.period_means(known, self._running)
                self._leave(
                    rounds, self._beaten(self._running, local, _SCREENING_LEVEL, self._share_left(known))
                )
        elif (scores := choice_scores(self._board, done).get(block)) is not None:
            self._running = _best_share(scores, self._running)
        self._contenders[block:] = self._running

    def _screen(self, rounds: int, done: np.ndarray) -> None:
        """While some rows are untested. A candidate leaves if it is beaten whichever block is left out."""
        board, folds = self._board, self._folds
        tested = np.isin(folds.paths, done).any(axis=0)
        local, beaten = board.period_means(done, self._running), self._running.copy()
        for part in np.array_split(np.flatnonzero(tested), min(tested.sum(), _MOST_PARTS)):
            others = np.where(np.isin(self._block_of, part), np.nan, local)
            beaten &= self._beaten(self._running, others, _SCREENING_LEVEL, self._share_left(done))
        self._leave(rounds, beaten)
        if not self._picks:
            return
        # These models trained on the untested blocks, so luck must hardly ever pass: the error does not
        # shrink, and a chance agreement counts twice once splits train on each other's test rows.
        waiting = self._contenders[~tested][0]
        local = board.period_means(done, waiting)
        self._contenders[~tested] &= ~self._beaten(waiting, local, _SCREENING_LEVEL, min(2, len(done)))
        for block in np.flatnonzero(tested) if len(folds.paths) > 1 else ():
            own = self._contenders[block]
            local = board.period_means(np.intersect1d(folds.paths[:, block], done), own)
            own &= ~self._beaten(own, np.where(self._block_of == block, np.nan, local), _SCREENING_LEVEL, 1)

    def _share_left(self, splits: np.ndarray) -> float:
        """The error shrinks to 0 as the splits run out, since they decide who wins."""
        return 1 - len(splits) / len(self._folds)

    def _beaten(
        self,
        among: np.ndarray,
        local: np.ndarray,
        level: float,
        variance_factor: float,
        splits: np.ndarray | None = None,
    ) -> np.ndarray:
        """Which candidates a paired test on the periods' scores puts behind their leader.

        With `splits` that test every row, their scores give the means.
        """
        candidates, beaten = np.flatnonzero(among), np.zeros(len(among), bool)
        scored = ~np.isnan(local[candidates]).all(axis=0)
        local, steps = local[np.ix_(candidates, scored)], self._block_steps[np.unique(self._block_of[scored])]
        if (degrees := degrees_of_freedom(local.shape[1], int(steps.sum()), self._overlap)) < 2:
            return beaten
        scores = local if splits is None else self._board.scores[splits][:, candidates, 0].T
        means = merge_ties(defined_mean(scores, axis=1))
        leader = best(means, np.ones(len(means), bool))
        gaps, error = means[leader] - means, paired_errors(local[leader] - local, degrees, variance_factor)
        # A copy of the leader on every row could only tie with it, and ties go to the first.
        copies = (splits is not None) & (gaps == 0) & (error == 0) & (np.arange(len(gaps)) > leader)
        beaten[candidates] = copies | (gaps > t_quantile(degrees, 1 - level) * error)
        return beaten

    def _leave(self, rounds: int, beaten: np.ndarray) -> None:
        self._running[beaten] = False
        self._board.exits |= dict.fromkeys(np.flatnonzero(beaten).tolist(), rounds)


def _best_share(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """A step of successive halving."""
    candidates = np.flatnonzero(among)
    order = np.argsort(-np.nan_to_num(merge_ties(scores[candidates]), nan=-np.inf), kind="stable")
    return np.isin(np.arange(len(among)), candidates[order[: -(-len(candidates) // _HALVING_FACTOR)]])
