"""Finds rows that share a time, and rows that are there twice."""

import numpy as np
import pandas as pd

from backfold.audit.findings import Finding
from backfold.data.table import Table
from backfold.splits.folds import Folds

_MOST_CELLS = 2_000_000
_STRETCHES = 4
_FEWEST_COPIES = 10
_CLEAR = "If they are separate events, list the target in `data.cleared`."


def ties(table: Table) -> list[Finding]:
    time, entity = table.timeline.time, table.timeline.entity
    tied = time[1:] == time[:-1]
    if entity is not None:
        tied &= entity[1:] == entity[:-1]
    if not (count := int(tied.sum())):
        return []
    first = table.timeline.describe(time[tied.argmax()])
    shared = "time" if entity is None else "time and entity"
    advice = " If they belong to separate series, name the column in `data.entity`." * (entity is None)
    text = (
        f"{count:,} rows have the {shared} of the row before, first at {first}. They stay on one side of "
        f"every cut, and a span in steps counts them as one.{advice}"
    )
    return [Finding("ties", "note", text)]


def duplicates(table: Table, folds: Folds, cleared: bool) -> list[Finding]:
    index, timeline = _stretches(table), table.timeline
    columns = [table.features.matrix(index), table.target[index]]
    if (others := table.features.others) is not None:
        columns += [column.cat.codes.to_numpy()[index] for _, column in others.items()]
    if timeline.entity is not None:
        columns.append(timeline.entity[index])
    content = np.ascontiguousarray(np.column_stack(columns))
    # Sorting whole rows is slow, and rows whose sums differ are no copies.
    sums = np.sort(content.view(f"u{content.itemsize}").sum(axis=1))
    if (sums[1:] != sums[:-1]).all():
        return []
    kinds, kind = np.unique(content.view(f"V{content[0].nbytes}")[:, 0], return_inverse=True)
    if len(kinds) == len(index):
        return []
    step = np.unique(timeline.time[index], return_inverse=True)[1]
    firsts = np.unique(step * len(kinds) + kind, return_index=True)[1]
    once = len(firsts)
    # Features with few values repeat by chance.
    by_chance = np.prod([min(len(np.unique(column)), 1e6) for column in content.T[:40]], dtype=float)
    if (
        by_chance > 1000.0 * len(index)
        and not cleared
        and (leak := _copied(table, folds, index, kind, firsts))
    ):
        return [Finding("duplicates", "leak", f"{leak} {_CLEAR}")]
    among = f"of {len(index):,} rows" + " that were checked" * (len(index) < len(table))
    findings = []
    if once < len(index):
        text = (
            f"{len(index) - once:,} {among} repeat another row's time, features and target, so they count "
            "more than once in fits and scores. Drop them, unless they are separate events."
        )
        findings.append(Finding("duplicates", "warning", text))
    if once > len(kinds) and by_chance > 100.0 * len(index) ** 2:
        text = (
            f"{once - len(kinds):,} {among} repeat the features and target of a row at another time. If they "
            "are copies, drop them: a model can be tested on a row that it has learned."
        )
        findings.append(Finding("duplicates", "note", text))
    return findings


def _copied(
    table: Table, folds: Folds, index: np.ndarray, kind: np.ndarray, firsts: np.ndarray
) -> str | None:
    """Why the copies spoil the scores, if they do. `firsts` has one row of each kind and time."""
    target = table.target[index]
    original = np.unique(kind, return_index=True)[1]
    values, counts = np.unique(target[original], return_counts=True)
    # The commonest label repeats by chance wherever the features do.
    unusual = target != values[counts.argmax()]
    repeated = np.ones(len(index), bool)
    repeated[firsts] = False
    extra = repeated[unusual].sum()
    one_sided = (
        table.classes is not None and extra * (~unusual).sum() > 10 * repeated[~unusual].sum() * unusual.sum()
    )
    if one_sided and extra >= max(_FEWEST_COPIES, 0.2 * unusual.sum()):
        return (
            f"{extra:,} rows of the rarer classes are duplicates, so the table was oversampled, and the "
            "tests have the wrong mix of classes. Drop the copies, and set the model's `class_weight`."
        )
    if folds.scheme.unseen is not None or folds.scheme.by_entity:
        return None
    starts = np.unique([block.first for block in folds.blocks])
    block = starts.searchsorted(table.timeline.time[index], "right")
    crossing = unusual & (block != block[original][kind])
    if len(np.unique(kind[crossing])) < _FEWEST_COPIES or crossing.sum() < 0.02 * unusual.sum():
        return None
    # Features that come round again, as a calendar's do, also come with other labels.
    alike = pd.util.hash_pandas_object(table.features.frame(index), index=False).to_numpy()
    labels = pd.Series(target).groupby(alike).transform("nunique").to_numpy()
    if (labels[crossing] > 1).mean() > 0.1:
        return None
    return (
        f"{crossing.sum():,} rows are duplicates of the features and target of a row in another fold, so a "
        "model is tested on rows that it has learned. Drop the copies; in place of oversampling, set the "
        "model's `class_weight`. If an entity's rows are all alike, hold entities out with `split.unseen`."
    )


def _stretches(table: Table) -> np.ndarray:
    """All rows, or unbroken stretches of them: a random sample would seldom hold both rows of a pair."""
    length = max(_MOST_CELLS // (len(table.features.dtypes) + 8) // _STRETCHES, 100)
    if len(table) <= length * _STRETCHES:
        return np.arange(len(table))
    starts = np.linspace(0, len(table) - length, _STRETCHES).astype(int)
    return (starts[:, None] + np.arange(length)).ravel()
