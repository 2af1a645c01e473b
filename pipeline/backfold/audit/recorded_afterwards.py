"""Finds features that are filled in after the event: a state of theirs occurs with one class alone."""

from collections.abc import Collection, Iterator

import numpy as np

from backfold.audit.excerpt import Excerpt
from backfold.audit.findings import Finding, feature_leak

_FEWEST_ROWS = 15
_PURITY = 0.99
_RARE = 0.25
_FIX = "Leave it out of `data.features`"


def recorded_afterwards(excerpt: Excerpt, skipped: Collection[str]) -> list[Finding]:
    table, index = excerpt.table, excerpt.index
    if table.classes is None:
        return []
    target, previous = table.target[index], excerpt.previous[index]
    # A class that lasts is given away by its own past, so only the rows where it begins are evidence.
    begins = (previous < 0) | (target != table.target[previous])
    counts = np.bincount(target)
    rare = counts < _RARE * len(index) if table.task == "binary" else np.zeros(len(counts), bool)
    findings: dict[str, Finding] = {}
    for name, state, rows, any_class in _states(excerpt, bool(rare.any())):
        if name in skipped or name in findings or rows.sum() < _FEWEST_ROWS:
            continue
        found = np.bincount(target[rows])
        code = found.argmax()
        if found[code] < _PURITY * found.sum() or not (
            rare[code] or (any_class and counts[code] < 0.6 * len(index))
        ):
            continue
        starts = rows[begins & (target == code)]
        if starts.sum() >= max(_FEWEST_ROWS, (0.2 if any_class else 0.5) * len(starts)):
            cause = (
                f"seems to be recorded after the outcome: of {found.sum():,} checked rows where it is "
                f"{state}, {found[code]:,} have the class {table.classes[code]}"
            )
            findings[name] = feature_leak("recorded_afterwards", name, cause, _FIX)
    return list(findings.values())


def _states(excerpt: Excerpt, with_values: bool) -> Iterator[tuple[str, str, np.ndarray, bool]]:
    """A feature, a state of it, the rows in that state, and whether it is suspect for a common class too."""
    features, target = excerpt.table.features, excerpt.table.target[excerpt.index]
    for name, x in zip(features.numeric_names, np.ascontiguousarray(excerpt.numbers.T), strict=True):
        yield from _gaps(name, np.isnan(x))
        if with_values:
            for default in (0, -1):
                if (x == default).mean() > 0.5:
                    yield name, f"not {default}", np.abs(x - default) > 0, False
    for name, column in () if features.others is None else features.others.items():
        codes = column.cat.codes.to_numpy()[excerpt.index].astype(int)
        yield from _gaps(str(name), codes < 0)
        if with_values:
            sizes = np.bincount(codes + 1)
            pure = np.bincount(codes + 1, target == np.bincount(target).argmin()) >= _PURITY * sizes
            pure &= sizes >= _FEWEST_ROWS / 2
            if pure[1:].any():
                state = " or ".join(map(repr, column.cat.categories[np.flatnonzero(pure[1:])[:3]]))
                yield str(name), state + " or the like" * int(pure[1:].sum() > 3), pure[codes + 1], False


def _gaps(name: str, missing: np.ndarray) -> Iterator[tuple[str, str, np.ndarray, bool]]:
    if missing.any():
        yield name, "filled in", ~missing, True
        yield name, "missing", missing, True
