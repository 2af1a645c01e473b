"""Gathers what the correction for multiple testing needs, from a run and its entry in the ledger."""

from backfold.run.history.recording import LedgerEntry
from backfold.stats.baselines.comparing import compare
from backfold.stats.multiple_testing import MultipleTesting, effective_candidates, lead_variance
from backfold.sweep.selection import Selection


def multiple_testing(entry: LedgerEntry, selection: Selection) -> MultipleTesting:
    folds, earlier, winner = entry.plan.folds, entry.earlier_trials, selection.standing
    if winner and selection.headline is not selection.winner:
        paths = selection.winner_on_headline_rows
        winner = compare(paths, selection.evidence(paths), selection.counting, selection.baseline_paths)
    variance = lead_variance(winner) if winner else None
    effective = effective_candidates(selection.scores, selection.winner_evidence, variance)
    # Where the rest of the history chooses for each block, one lucky candidate wins them all.
    chosen_on_the_rest = not folds.scheme.forward and (len(folds.paths) > 1 or selection.method == "nested")
    return MultipleTesting(
        trials=entry.trials,
        effective_candidates=effective,
        lead_variance=variance,
        winner_p_value=winner.evidence.p_value if winner and chosen_on_the_rest and effective > 1 else None,
        earlier_candidates=earlier.candidates,
        effective_earlier=earlier.effective,
        earlier_runs=earlier.runs,
        earlier_sharpes=earlier.sharpes,
    )
