"""Chooses a candidate for each test block without looking at that block."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from backfold.splits.folds import Folds
from backfold.stats.paths import Picks
from backfold.stats.scoreboard import Scoreboard, best, defined_mean


def blind_picks(board: Scoreboard) -> Picks:
    """From scores that the sweep already has, of models that never saw the block, on rows clear of it.

    Only the times decide which blocks are left out: those that no rows could choose for, such as the first
    window of a forward scheme. Where there are rows but the metric is undefined on them, the first candidate
    predicts, for leaving such blocks out would hide how the model did after a stretch of one class.
    """
    folds, eligible = board.folds, board.eligible()
    assert folds is not None
    chosen, contenders = choice_scores(board, range(len(folds))), board.contenders
    return {
        (int(split), int(block)): best(chosen[block], eligible if contenders is None else contenders[block])
        for block in folds.path_blocks
        if block in chosen
        for split in folds.paths[:, block]
    }


def choice_scores(board: Scoreboard, splits: Iterable[int]) -> dict[int, np.ndarray]:
    """For each block that these splits can choose for, the candidates' scores that may do so."""
    assert board.folds is not None
    return (_from_the_past if board.folds.scheme.forward else _from_other_blocks)(board, board.folds, splits)


def _from_other_blocks(board: Scoreboard, folds: Folds, splits: Iterable[int]) -> dict[int, np.ndarray]:
    """For each block, the mean score of the other blocks in the splits that test it."""
    evidence = defaultdict(list)
    for split in splits:
        fold = folds.folds[split]
        for scores, source in zip(board.choices[split].T, fold.blocks, strict=False):
            if not np.isnan(scores).all() or folds.choice_rows(split, source).count(folds.timeline):
                for block in set(fold.blocks) - {source}:
                    evidence[block].append(scores)
    return {block: defined_mean(np.column_stack(scores), axis=1) for block, scores in evidence.items()}


def _from_the_past(board: Scoreboard, folds: Folds, splits: Iterable[int]) -> dict[int, np.ndarray]:
    """For each block, the mean score of the blocks whose scores were known before its purge and embargo."""
    timeline, known, scores = folds.scored, [], []
    for split in splits:
        for position, block in enumerate(folds.folds[split].blocks):
            known.append(timeline.end[folds.choice_rows(split, block).index(timeline)].max())
            scores.append(board.choices[split, :, position])
    order = np.argsort(known, kind="stable")
    ordered = np.vstack([np.full(board.choices.shape[1], np.nan), np.array(scores)[order]])
    counts = np.cumsum(~np.isnan(ordered), axis=0)
    running = np.nancumsum(ordered, axis=0) / np.where(counts, counts, np.nan)
    earlier = np.searchsorted(np.sort(known), [block.zone.first for block in folds.blocks])
    return {block: running[count] for block, count in enumerate(earlier) if count}
