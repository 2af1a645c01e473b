"""Finds rows that share a time, and rows that are there twice."""

import numpy as np

from backfold.audit.findings import Finding
from backfold.data.table import Table

_MOST_CELLS = 2_000_000
_STRETCHES = 4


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


def duplicates(table: Table) -> list[Finding]:
    index, timeline = _stretches(table), table.timeline
    columns = [table.features.matrix(index), table.target[index]]
    if (others := table.features.others) is not None:
        columns += [column.cat.codes.to_numpy()[index] for _, column in others.items()]
    if timeline.entity is not None:
        columns.append(timeline.entity[index])
    content = np.ascontiguousarray(np.column_stack(columns))
    kinds, kind = np.unique(content.view(f"V{content[0].nbytes}")[:, 0], return_inverse=True)
    if len(kinds) == len(index):
        return []
    step = np.unique(timeline.time[index], return_inverse=True)[1]
    once = len(np.unique(step * len(kinds) + kind))
    among = f"of {len(index):,} rows" + " that were checked" * (len(index) < len(table))
    findings = []
    if once < len(index):
        text = (
            f"{len(index) - once:,} {among} repeat another row's time, features and target, so they count "
            "more than once in fits and scores. Drop them, unless they are separate events."
        )
        findings.append(Finding("duplicates", "warning", text))
    # Features with few values repeat by chance.
    by_chance = np.prod([min(len(np.unique(column)), 1e6) for column in content.T[:40]], dtype=float)
    if once > len(kinds) and by_chance > 100.0 * len(index) ** 2:
        text = (
            f"{once - len(kinds):,} {among} repeat the features and target of a row at another time. If they "
            "are copies, drop them: a model can be tested on a row that it has learned."
        )
        findings.append(Finding("duplicates", "note", text))
    return findings


def _stretches(table: Table) -> np.ndarray:
    """All rows, or unbroken stretches of them: a random sample would seldom hold both rows of a pair."""
    length = max(_MOST_CELLS // (len(table.features.dtypes) + 8) // _STRETCHES, 100)
    if len(table) <= length * _STRETCHES:
        return np.arange(len(table))
    starts = np.linspace(0, len(table) - length, _STRETCHES).astype(int)
    return (starts[:, None] + np.arange(length)).ravel()
