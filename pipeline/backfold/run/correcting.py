"""Gathers what the correction for multiple testing needs, from a run and its entry in the ledger."""

from backfold.run.history.recording import LedgerEntry
from backfold.stats.multiple_testing import MultipleTesting, effective_candidates
from backfold.sweep.selection import Selection


def multiple_testing(entry: LedgerEntry, selection: Selection) -> MultipleTesting:
    folds, earlier = entry.plan.folds, entry.earlier_trials
    effective = effective_candidates(selection.scores, selection.winner_evidence)
    # Where the rest of the history chooses for each block, one lucky candidate wins them all.
    chosen_on_the_rest = not folds.scheme.forward and (len(folds.paths) > 1 or selection.method == "nested")
    tested = chosen_on_the_rest and effective > 1 and selection.headline is not None
    return MultipleTesting(
        trials=entry.trials,
        effective_candidates=effective,
        winner_p_value=selection.evidence(selection.winner_on_headline_rows).p_value if tested else None,
        earlier_candidates=earlier.candidates,
        effective_earlier=earlier.effective,
        earlier_runs=earlier.runs,
        earlier_sharpes=earlier.sharpes,
    )
