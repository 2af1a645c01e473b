"""The candidates in order, how far each is behind the winner, and which cannot be told from it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from backfold.stats.inference import LEVEL, t_quantile
from backfold.stats.scoreboard import Scoreboard, defined_mean, merge_ties, paired_errors
from backfold.study.candidates import Candidate


def candidate_table(board: Scoreboard, candidates: Sequence[Candidate], degrees: int) -> pd.DataFrame:
    """A candidate that left a race has no mean or rank, since other splits would have given another."""
    means, eligible = np.where(board.finished(), board.means(), np.nan), board.eligible()
    failed = np.bincount([candidate for _, candidate in board.failures], minlength=len(candidates))
    spread = np.sqrt(defined_mean((board.scores[:, :, 0] - means) ** 2, axis=0))
    gaps, margins = np.where(eligible, board.gaps(), np.nan), _margins(board, degrees)
    return pd.DataFrame(
        {
            "candidate": np.arange(len(candidates)),
            "model": [candidate.model for candidate in candidates],
            "params": [candidate.params for candidate in candidates],
            "mean": means,
            "spread": spread,
            "rank": pd.Series(merge_ties(np.where(eligible, means, np.nan)))
            .rank(method="first", ascending=False)
            .astype("Int64"),
            "failed": failed,
            "tied": eligible & (np.isnan(margins) | (gaps <= margins)),
            "gap": gaps,
            "gap_low": gaps - margins,
            "gap_high": gaps + margins,
        }
    )


def score_table(board: Scoreboard, metrics: Sequence[str]) -> pd.DataFrame:
    candidate, split, metric = np.nonzero(board.fitted.T[:, :, None].repeat(len(metrics), axis=2))
    value = board.scores[split, candidate, metric]
    return pd.DataFrame(
        {"candidate": candidate, "split": split, "metric": pd.Index(metrics).take(metric), "value": value}
    )


def race_table(board: Scoreboard) -> pd.DataFrame:
    """The candidates that left a race before they had every split."""
    finished = board.finished()
    left = np.array(sorted(one for one in board.exits if not finished[one]), int)
    rounds, splits = np.array([board.exits[one] for one in left], int), board.fitted.sum(axis=0)
    return pd.DataFrame(
        {"candidate": left, "round": rounds, "splits": splits[left], "gap": board.gaps()[left]}
    )


def period_score_table(board: Scoreboard, scores: np.ndarray) -> pd.DataFrame:
    """(candidates, periods) as a table, without baselines and candidates that have a failed fit."""
    eligible = np.flatnonzero(board.eligible())
    row, period = np.indices(scores[eligible].shape).reshape(2, -1)
    return pd.DataFrame({"candidate": eligible[row], "period": period, "value": scores[eligible].ravel()})


def paired_scores(board: Scoreboard) -> np.ndarray:
    """(candidates, periods), on which ties are tested. Blocks stand in for periods that have no scores."""
    local = board.period_scores()
    return _block_scores(board) if np.isnan(local[board.selected()]).all() else local


def failure_table(board: Scoreboard) -> pd.DataFrame:
    records = sorted((candidate, split, cause) for (split, candidate), cause in board.failures.items())
    return pd.DataFrame(records, columns=["candidate", "split", "cause"])


def _margins(board: Scoreboard, degrees: int) -> np.ndarray:
    """The greatest gaps that chance explains; NaN with too little data to tell.

    From paired one-sided tests over the periods, corrected for the winner having been picked among them.
    """
    assert board.folds is not None
    local = paired_scores(board)
    gaps = local[board.selected()] - local
    degrees = min(degrees, gaps.shape[1] - 1)
    if degrees < 2:
        return np.full(len(local), np.nan)
    error = paired_errors(gaps, degrees, 1 if board.folds.scheme.forward else 2)
    rivals = max(1, int(board.selectable.sum()) - 1)
    return t_quantile(degrees, 1 - LEVEL / rivals) * error


def _block_scores(board: Scoreboard) -> np.ndarray:
    """(candidates, blocks), for metrics whose periods do not merge."""
    folds = board.folds
    assert folds is not None
    by_block = [
        [board.choices[split, :, folds.folds[split].blocks.index(block)] for split in folds.paths[:, block]]
        for block in folds.path_blocks
    ]
    return defined_mean(np.array(by_block), axis=1).T
