"""Chooses a candidate for each test block without looking at that block."""

import numpy as np

from backfold.splits.folds import Folds
from backfold.stats.paths import Picks
from backfold.stats.scoreboard import Scoreboard, best, defined_mean


def blind_picks(board: Scoreboard) -> Picks:
    """From scores that the sweep already has, of models that never saw the block, on rows clear of it.

    Blocks that nothing can choose for, such as the first window of a forward scheme, are left out.
    """
    folds, eligible = board.folds, board.eligible()
    assert folds is not None
    chosen = _from_the_past(board, folds) if folds.scheme.forward else _from_other_blocks(board, folds)
    return {
        (int(split), int(block)): best(chosen[block], eligible)
        for block in folds.path_blocks
        if not np.isnan(chosen[block][eligible]).all()
        for split in folds.paths[:, block]
    }


def _from_other_blocks(board: Scoreboard, folds: Folds) -> list[np.ndarray]:
    """For each block, the mean score of the other blocks in the splits that test it."""
    evidence: list[list[np.ndarray]] = [[] for _ in folds.blocks]
    for split, fold in enumerate(folds.folds):
        for position, block in enumerate(fold.blocks):
            evidence[block].append(np.delete(board.choices[split, :, : len(fold.blocks)], position, axis=1))
    return [defined_mean(np.concatenate(scores, axis=1), axis=1) for scores in evidence]


def _from_the_past(board: Scoreboard, folds: Folds) -> list[np.ndarray]:
    """For each block, the mean score of the blocks whose scores were known before its purge and embargo."""
    timeline, known, scores = folds.scored, [], []
    for split, fold in enumerate(folds.folds):
        for position, block in enumerate(fold.blocks):
            known.append(timeline.end[folds.choice_rows(split, block).index(timeline)].max())
            scores.append(board.choices[split, :, position])
    order = np.argsort(known, kind="stable")
    ordered = np.vstack([np.full(board.choices.shape[1], np.nan), np.array(scores)[order]])
    counts = np.cumsum(~np.isnan(ordered), axis=0)
    running = np.nancumsum(ordered, axis=0) / np.where(counts, counts, np.nan)
    return list(running[np.searchsorted(np.sort(known), [block.zone.first for block in folds.blocks])])
