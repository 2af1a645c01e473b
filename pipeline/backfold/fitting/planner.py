"""Chooses a way for each candidate, and gathers the candidates that are fitted together."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from backfold.data.table import Table
from backfold.fitting.ways.interface import Way
from backfold.fitting.ways.plain import PLAIN

WAYS: tuple[Way, ...] = ()


@dataclass(frozen=True)
class Family:
    """Candidates that one call fits. It is never divided, so that batching cannot change a number."""

    way: Way
    members: tuple[int, ...]
    reason: str


def plan_families(estimators: Sequence[Any], table: Table, sharing: bool) -> tuple[Family, ...]:
    """The families, in the order in which a training set should meet them."""
    found: dict[tuple[Way, Hashable], list[int]] = {}
    for number, estimator in enumerate(estimators):
        for way in (*WAYS, PLAIN) if sharing else (PLAIN,):
            if (key := way.family(estimator, table)) is not None:
                found.setdefault((way, key), []).append(number)
                break
    return tuple(Family(way, tuple(members), way.reason) for (way, _), members in found.items())
