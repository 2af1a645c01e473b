"""Chooses the few candidates of each model that are audited."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

from backfold.study.candidates import Candidate

PER_MODEL = 4


def varied(candidates: Sequence[Candidate], numbers: Iterable[int], most: int = PER_MODEL) -> list[int]:
    """Of each model, those that between them take the most parameter values, from both ends inwards."""
    by_model: dict[str, dict[int, set[str]]] = defaultdict(dict)
    for number in numbers:
        one = candidates[number]
        if one.shares_fit is None:
            by_model[one.model][number] = {"", *map(repr, json.loads(one.params).items())}
    chosen: list[int] = []
    for values in by_model.values():
        order, seen = list(values), set[str]()
        for _ in range(most):
            best = max(order, key=lambda number: len(values[number] - seen))
            if values[best] <= seen:
                break
            chosen.append(best)
            seen |= values[best]
            order.reverse()
    return sorted(chosen)
