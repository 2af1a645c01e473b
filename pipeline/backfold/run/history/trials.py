"""Counts the distinct trials of the ledger's runs. It reads none of the study's data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from backfold.store.ledger import Ledger

Record = dict[str, Any]


@dataclass(frozen=True)
class EarlierTrials:
    candidates: int = 0
    effective: float = 0.0
    runs: int = 0
    """Those that added a candidate to the count."""
    sharpes: tuple[float, ...] = ()
    """Of the candidates that have one."""


def earlier_trials(
    ledger: Ledger, runs: list[Record], own: tuple[Record, Record] | None = None
) -> EarlierTrials:
    """The trials of `runs`, but for those of `own`: a run's record, and its list of candidates.

    Each is counted with one run. Some of a run's candidates are taken to be as varied as all of them.
    """
    lists = ledger.candidate_lists(run["tried"] for run in runs)
    seen = {alias for aliases in _aliases(*own) for alias in aliases} if own else set()
    # The latest of equal runs stands for them all, and one that finished knows its effective number.
    ordered = sorted(runs, key=lambda run: "effective" in run)
    distinct = {(run["tried"], *_setup(run)): run for run in ordered if run["tried"] in lists}
    candidates, effective, counted, sharpes = 0, 0.0, 0, []
    for run in sorted(distinct.values(), key=_precedence, reverse=True):
        tried, fresh = lists[run["tried"]], []
        for number, aliases in enumerate(_aliases(run, tried)):
            if seen.isdisjoint(aliases[:1] if _has_trial_keys(run, tried) else aliases):
                fresh.append(number)
            seen.update(aliases)
        if fresh:
            candidates, counted = candidates + len(fresh), counted + 1
            effective += min(len(fresh), run.get("effective", len(fresh)))
            known = dict(enumerate(ledger.sharpes(run["run"]) if run.get("has_sharpes") else []))
            sharpes += [ratio for number in fresh if (ratio := known.get(number)) is not None]
    return EarlierTrials(candidates, effective, counted, tuple(sharpes))


def _setup(run: Record) -> tuple[str | None, str | None]:
    return run.get("setup"), run.get("feature_values")


def _precedence(run: Record) -> tuple[bool, bool, int, str]:
    return "setup" in run, "effective" in run, run["candidates"], run["run"]


def _has_trial_keys(run: Record, tried: Record) -> bool:
    return "setup" in run and "trials" in tried


def _aliases(run: Record, tried: Record) -> Iterator[list[Any]]:
    """For each candidate, its trial's key if it has one, then the two ways to know it in older records.

    Those have a key of its classes and parameters alone, which for some estimators differed in each
    process. Its place in an unchanged `models` section did not.
    """
    for number, key in enumerate(tried["keys"]):
        exact = [(*_setup(run), tried["trials"][number])] if _has_trial_keys(run, tried) else []
        yield [*exact, key, (run["sections"].get("models"), tried["models"][number], tried["params"][number])]
