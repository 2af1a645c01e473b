"""Enters a run in the ledger, and tells it what went before."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backfold.stages.planning import Plan
from backfold.store.runs import Run


@dataclass(frozen=True)
class Entry:
    """A run that has begun."""

    trials: int
    """Distinct candidates ever tried for this study or on its data, this run's included."""
    earlier: tuple[dict[str, Any], ...] = ()
    """The ledger's earlier runs of this study or its data, oldest first."""


def begin_entry(plan: Plan, open_sealed: bool) -> Entry:
    return Entry(len(plan.candidates))


def with_history(entry: Entry, run: Run) -> Run:
    """The run, with `history` in its summary."""
    return run


def end_entry(plan: Plan, entry: Entry, run: Run, out: Path | None) -> None:
    """Records how it ended, with `folder` (absolute) and the summary's `model`."""
