"""Short names for the feature sets of a grid."""

import json
from collections.abc import Sequence

import pandas as pd

from backfold.study.training_axes import FEATURES


def with_named_sets(candidates: pd.DataFrame, features: Sequence[str]) -> pd.DataFrame:
    """The candidates, with each feature set in `params` replaced by its name."""
    varied = candidates["params"].str.contains(f'"{FEATURES}"', regex=False)
    if not varied.any():
        return candidates
    points = [json.loads(params) for params in candidates["params"]]
    sets = list(dict.fromkeys(tuple(point[FEATURES]) for point in points if point.get(FEATURES)))
    names = dict(zip(sets, set_names(sets, features), strict=True))
    for point in points:
        if point.get(FEATURES):
            point[FEATURES] = names[tuple(point[FEATURES])]
    return candidates.assign(params=list(map(json.dumps, points)))


def set_names(sets: Sequence[Sequence[str]], features: Sequence[str]) -> list[str]:
    """Each by its columns, or by those of the table's `features` that it lacks if that is shorter."""
    listed = [" + ".join(one) for one in sets]
    if len(set(map(frozenset, sets))) < len(sets) or not set(features).issuperset(set().union(*sets)):
        return listed
    lacking = [[name for name in features if name not in own] for own in map(set, sets)]
    others = [f"all but {' + '.join(names)}" if names else f"all {len(features)}" for names in lacking]
    return [min(pair, key=len) for pair in zip(listed, others, strict=True)]
