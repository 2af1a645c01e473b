"""Finds names that differ only in case or spacing, and so count as two."""

from collections.abc import Collection, Iterator

import pandas as pd

from backfold.audit.findings import Finding, joined
from backfold.data.table import Table


def spellings(table: Table, cleared: Collection[str]) -> Iterator[Finding]:
    if alike := _alike(table.timeline.entities):
        yield _finding("entities", alike, "Each spelling is a series of its own")
    if table.classes is not None and (alike := _alike(table.classes)):
        yield _finding("classes", alike, "Each spelling is a class of its own")
    for name, categories in table.features.categories.items():
        if name not in cleared and (alike := _alike(categories)):
            yield _finding(f"categories of {name!r}", alike, "Each spelling is learned apart", name)


def _alike(values: Collection[object]) -> list[list[str]]:
    names = pd.Series([value for value in values if isinstance(value, str)], dtype="str")
    plain = names.str.lower().str.replace("[\\s\u00a0\u202f\u200b]", "", regex=True)
    repeated = plain.duplicated(keep=False)
    return [list(group) for _, group in names[repeated].groupby(plain[repeated])]


def _finding(what: str, alike: list[list[str]], effect: str, *features: str) -> Finding:
    examples = joined([" / ".join(map(repr, group[:4])) for group in alike], 3)
    text = (
        f"Some {what} differ only in case or spacing: {examples}. {effect}. "
        "If they are the same, spell them alike in the data or in `prepare`."
    )
    return Finding("spellings", "warning", text, features)
