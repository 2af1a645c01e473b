"""Chooses the threshold with the best F1 score for each block, without that block."""

from collections.abc import Iterator

import numpy as np

from backfold.metrics.outcomes import DECISION_SCORE
from backfold.stats.paths import Paths

_STEPS = 1000
# Fixed, because thresholds taken from the forecasts would depend on the rows that score them.
_THRESHOLDS = np.arange(_STEPS + 1) / _STEPS
_NOTHING = np.zeros((2, _STEPS + 1))


def class_counts(score: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """(classes, thresholds): the weight of the rows that reach a threshold and not the next."""
    nearest = np.rint(score * _STEPS).clip(0, _STEPS).astype(np.intp)
    reached = np.maximum(nearest - (score < _THRESHOLDS[nearest]), 0)
    return np.bincount(target * (_STEPS + 1) + reached, weight, _NOTHING.size).reshape(2, -1)


def best_threshold(counts: np.ndarray) -> float:
    """The middle one of those that are equally good; NaN unless the rows have both classes."""
    false, true = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    if not (false[0] and true[0]):
        return np.nan
    f1 = 2 * true / (true + false + true[0])
    ties = np.flatnonzero(f1 >= f1.max() * (1 - 1e-12))
    return float(_THRESHOLDS[ties[len(ties) // 2]])


def blind_thresholds(paths: Paths) -> np.ndarray:
    """For each of the paths' blocks, from the rows that may choose its candidate; NaN if there are none."""
    counts = _from_the_past(paths) if paths.folds.scheme.forward else _from_other_blocks(paths)
    found = {block: best_threshold(own) for block, own in counts}
    return np.array([found[block] for block in paths.blocks])


def _from_other_blocks(paths: Paths) -> Iterator[tuple[int, np.ndarray]]:
    """The other test rows of the splits that test a block, as its own candidate predicts them.

    The rest of a path will not do, since the models behind it were trained on the block.
    """
    folds = paths.folds
    for block in paths.blocks:
        counts = _NOTHING
        for split in np.unique(folds.paths[:, block]).tolist():
            for other in set(folds.folds[split].blocks) - {block}:
                counts = counts + _choosing(paths, split, other, paths.picks[split, block])[0]
        yield block, counts


def _from_the_past(paths: Paths) -> Iterator[tuple[int, np.ndarray]]:
    """The earlier blocks whose labels were all known before a block's purge and embargo."""
    folds, known = paths.folds, _NOTHING
    waiting: list[tuple[np.ndarray, float]] = []
    for block in paths.blocks:
        first, split = folds.blocks[block].zone.first, int(folds.paths[0, block])
        known = sum((counts for counts, end in waiting if end < first), known)
        waiting = [one for one in waiting if one[1] >= first]
        yield block, known
        counts, index = _choosing(paths, split, block, paths.picks[split, block])
        if len(index):
            waiting.append((counts, folds.timeline.end[index].max()))


def _choosing(paths: Paths, split: int, block: int, candidate: int) -> tuple[np.ndarray, np.ndarray]:
    """The counts of a block's rows that may choose for others, and those rows' positions in the table."""
    folds, table = paths.folds, paths.scorer.table
    index = folds.choice_rows(split, block).index(folds.timeline)
    if not len(index := index[table.target[index] >= 0]):
        return _NOTHING, index
    own = folds.blocks[block].rows.index(folds.timeline)
    together = own[-1] - own[0] + 1 == len(own)
    score = paths.split_forecast(split, candidate)[DECISION_SCORE][folds.place_in_test(split, block)]
    score = score[index - own[0] if together else own.searchsorted(index)]
    return class_counts(score, table.target[index], table.scoring_weights(index)), index
