"""Which of a study's own baselines are saved with its model, because tracking will need them."""

from contextlib import suppress

from backfold.errors import BackfoldError
from backfold.run.state import Run


def tracked_baselines(run: Run) -> list[int]:
    """The run's strongest, and that of the record which a scheduled run adds to."""
    plan = run.plan
    closed = plan.sealed_from is not None and not run.open_sealed
    own_metric = any(one.name == plan.metrics[0] for one in plan.context.scorer.functions)
    # `track` refuses the first two, and holds the third against a constant.
    if plan.folds.scheme.by_entity or closed or own_metric or not plan.baseline_candidates:
        return []
    names = {
        number: (plan.candidates[number].model, plan.candidates[number].params)
        for numbers in plan.baseline_candidates.values()
        for number in numbers
    }
    strongest, recorded = run.selection.strongest.candidate, _of_record(run)
    found = [] if strongest is None else [strongest]
    return found + [number for number, name in names.items() if name == recorded and number != strongest]


def _of_record(run: Run) -> tuple[str, str] | None:
    """A record keeps its first backtest's baseline, which is refitted as often as the model."""
    if not (run.study.schedule.predict and run.out):
        return None
    # Here, since other runs need not import it.
    from backfold.run.tracking.schedule import record_reference

    # A damaged record is reported once the run is saved.
    with suppress(BackfoldError):
        if reference := record_reference(run):
            return next((one.saved for one in reference.measures if one.saved), None)
    return None
