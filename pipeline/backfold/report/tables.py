"""The report's tables, as rows of text."""

from dataclasses import dataclass

from backfold.store.runs import Run


@dataclass(frozen=True)
class Cause:
    cause: str
    fits: int
    candidates: list[int]
    splits: list[int]


def failure_causes(run: Run) -> list[Cause]:
    """The commonest first."""
    groups = run.tables["failures"].groupby("cause")
    causes = [
        Cause(str(cause), len(rows), sorted(set(rows["candidate"])), sorted(set(rows["split"])))
        for cause, rows in groups
    ]
    return sorted(causes, key=lambda one: -one.fits)
