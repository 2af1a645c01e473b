"""The fourth stage: the winner's paths, and those of the whole procedure "pick the best candidate"."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from backfold.errors import BackfoldError
from backfold.run.dispensing import dispensable
from backfold.splits.folds import Folds
from backfold.stats.paths import Paths, Picks, always, cells
from backfold.stats.scoreboard import Scoreboard, best, defined_mean
from backfold.stats.selection import blind_picks, nested_picks
from backfold.sweep.executor import Executor
from backfold.sweep.scoring import Sweep, evaluations_of, forecasts_of


@dataclass(frozen=True, eq=False)
class Assembled:
    board: Scoreboard
    selected: int
    winner: Paths
    procedure: Paths | None
    """Each block predicted by a candidate that was chosen without it; None if no block can be."""
    nested: pd.DataFrame | None = None
    nested_seconds: float | None = None
    notes: tuple[str, ...] = ()


def assemble(executor: Executor, board: Scoreboard) -> Assembled:
    """For the study's own folds."""
    selected = board.selected()
    if not executor.plan.inner:
        return assemble_blind(executor, board, selected)
    nested, notes = None, list[str]()
    with dispensable("The nested check was left out.", notes):
        nested, seconds = _tune_inside(executor, board)
    if nested is None:
        blind = assemble_blind(executor, board, selected)
        return replace(blind, notes=(*blind.notes, *notes))
    folds = executor.plan.folds
    winner, procedure = paths_of(
        executor, folds, always(folds, selected), nested_picks(folds, nested["candidate"].to_numpy())
    )
    return Assembled(board, selected, winner, procedure.beside(winner), nested, seconds)


def assemble_blind(executor: Executor, board: Scoreboard, selected: int) -> Assembled:
    assert board.folds is not None
    own = always(board.folds, selected)
    if not board.had_choice():
        (winner,) = paths_of(executor, board.folds, own)
        note = (
            f"{board.metrics[0]} is undefined on every split, so the first candidate was taken. To choose "
            "among them, lengthen the test windows, or put first a metric that one row can give, "
            "such as neg_mean_squared_error or accuracy."
        )
        return Assembled(board, selected, winner, winner, notes=(note,) * int(board.eligible().sum() > 1))
    blind = blind_picks(board)
    winner, procedure = paths_of(executor, board.folds, own, blind)
    if blind == own:
        return Assembled(board, selected, winner, winner)
    return Assembled(board, selected, winner, procedure.beside(winner) if blind else None)


def paths_of(executor: Executor, folds: Folds, *picks: Picks) -> list[Paths]:
    """The first picks are one candidate's. Its forecasts are fetched even for a split that no path takes."""
    whole = {(split, candidate) for candidate in set(picks[0].values()) for split in range(len(folds))}
    sweep = forecasts_of(executor, folds, whole | cells(*picks))
    for (split, candidate), cause in sweep.board.failures.items():
        raise BackfoldError(
            f"Candidate {candidate} failed on split {split} when its predictions were needed: {cause}"
        )
    return [Paths(folds, executor.plan.context.scorer, one, sweep.forecasts or {}) for one in picks]


def _tune_inside(executor: Executor, outer: Scoreboard) -> tuple[pd.DataFrame, float]:
    """Each split's inner winner, and the seconds taken. Its refit is a cell of the main sweep."""
    inner = executor.plan.inner
    sweep = Sweep(executor, "Nested tuning", [trial for folds in inner for trial in evaluations_of(folds)])
    board = sweep.complete()
    bounds = np.cumsum([0, *map(len, inner)])
    eligible = np.tile(outer.eligible(), (len(inner), 1))
    for trial, candidate in board.failures:
        eligible[np.searchsorted(bounds, trial, "right") - 1, candidate] = False
    records = []
    for split in range(len(inner)):
        if not eligible[split].any():
            raise BackfoldError(
                f"Every candidate failed inside split {split}: {min(board.failures.values())}"
            )
        means = defined_mean(board.scores[bounds[split] : bounds[split + 1], :, 0], axis=0)
        winner = best(means, eligible[split])
        records.append((split, winner, means[winner], outer.scores[split, winner, 0]))
    return pd.DataFrame(records, columns=["split", "candidate", "inner_score", "score"]), sweep.seconds
