"""Finds by their data which of the ledger's runs belong to a study that has no name."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from backfold.data.arrays import distinct
from backfold.data.table import Table
from backfold.run.history.runs import Runs
from backfold.store.digest import digest
from backfold.store.row_hashes import RowHashes, RowHashStore
from backfold.store.storage_path import StoragePath

_FIRST_ROWS, _SAMPLES, _SAMPLE_ROWS, _MOST_ALIKE = 100, 8, 40, 32
_UNCHANGED_SHARE = 0.75


def label_identifiers(table: Table) -> list[str]:
    """Digests of times and labels, which name the data whatever its file or features.

    The last is of the first rows, and outlasts appended rows. The others are of stretches that begin at the
    times with the lowest hashes, so most of them outlast a revision or a moving window too.
    """
    time = table.timeline.time
    steps = distinct(time[:-_SAMPLE_ROWS])
    hashes = pd.util.hash_array(steps)
    lowest = np.argpartition(hashes, _SAMPLES)[:_SAMPLES] if len(steps) > _SAMPLES else np.arange(len(steps))
    starts = np.searchsorted(time, steps[lowest[np.argsort(hashes[lowest])]])
    samples = [slice(start, start + _SAMPLE_ROWS) for start in starts]
    # Unrelated tables may agree on a stretch in which nearly all labels are the same.
    varied = [rows for rows in samples if max(Counter(table.labels(rows).tolist()).values()) <= _MOST_ALIKE]
    stretches = (*varied, slice(_FIRST_ROWS))
    return [digest(time[rows].tolist(), table.labels(rows).tolist()).hex() for rows in stretches]


def inherited_identifiers(runs: Runs, default_id: str, table: Table, store: StoragePath) -> list[str]:
    """That of the first rows of the last run under the default name, if the table continues its rows."""
    for last in _under_default_name(runs, default_id)[-1:]:
        if old := RowHashStore(store, default_id).find(last["prints"]):
            new = RowHashes.of(table)
            shared = ((old.time >= new.time[0]) & (old.time <= new.time[-1])).sum()
            if len(old.time) - len(old.absent_from(new)) > _UNCHANGED_SHARE * shared:
                return last["marks"][-1:]
    return []


def unnamed_runs(runs: Runs, default_id: str, identifiers: list[str]) -> Runs:
    """The unnamed runs of this target that `identifiers` lead to, directly or through each other."""
    links = {
        run["run"]: set(run["marks"]) - {default_id}
        for run in runs
        if default_id in (run["study"], run.get("unnamed"))
    }
    for before, after in pairwise(_under_default_name(runs, default_id)):
        if after["revised"] is None or after["dropped"] is None:
            continue
        # `rows` counts the unlabelled too, so a small remainder proves no overlap.
        shared = before["rows"] - after["dropped"]
        if shared > before["rows"] / 4 and shared - after["revised"] > _UNCHANGED_SHARE * shared:
            links[after["run"]].add(before["marks"][-1])
    reached, size = set(identifiers), 0
    while size < len(reached):
        size = len(reached)
        for linked in reversed(links.values()):
            if not reached.isdisjoint(linked):
                reached |= linked
    return [run for run in runs if not reached.isdisjoint(links.get(run["run"], ()))]


def _under_default_name(runs: Runs, default_id: str) -> Runs:
    """Older ledgers hold all unnamed studies of a target as one, each run compared with the last."""
    return [run for run in runs if run["study"] == default_id and run["status"] == "finished"]
