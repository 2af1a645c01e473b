"""Finds a study's runs in the ledger. It reads none of the study's data."""

from collections.abc import Iterable
from os.path import normpath
from typing import Any

from backfold.errors import InputError
from backfold.run.history.trials import earlier_trials
from backfold.store.digest import digest
from backfold.store.ledger import Ledger
from backfold.store.storage_path import StoragePath
from backfold.study.secrets import hide_in_text
from backfold.study.spec import StudySpec

Runs = list[dict[str, Any]]


def store_of(study: StudySpec) -> StoragePath:
    if not study.store:
        raise InputError("The study has `store: null`, so nothing of its runs is kept. Give it a `store`.")
    return StoragePath.at(study.locate(study.store))


def study_id(study: StudySpec) -> str:
    return digest(study.name, study.data.target).hex()


def study_identifiers(study: StudySpec) -> list[str]:
    """Runs that share an identifier looked at the same thing. The ledger stores them as "marks"."""
    # Without a URL's credentials, which change while the data stays.
    paths = [normpath(hide_in_text(study.locate(study.data.path)))] if study.data.path else []
    return [study_id(study), *(digest(path).hex() for path in paths)]


def related_runs(runs: Iterable[dict[str, Any]], identifiers: Iterable[str]) -> Runs:
    wanted = set(identifiers)
    return [run for run in runs if not wanted.isdisjoint(run["marks"])]


def read_history(study: StudySpec) -> tuple[Runs, int]:
    """The runs of the study or on its data, oldest first, and the distinct candidates that they tried."""
    ledger = Ledger(store_of(study))
    everything = ledger.runs()
    latest = [run for run in everything if run["study"] == study_id(study)][-1:]
    runs = related_runs(everything, study_identifiers(study) + (latest[0]["marks"] if latest else []))
    return runs, earlier_trials(ledger, runs).candidates
