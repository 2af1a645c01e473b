"""Finds the rows that two runs share: by time and entity, whatever their files and their order."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.stats.diff.reading import names_of

MOST_UNMATCHED = 0.05
"""Beyond this share, rows that disagree are no revision: the runs answer different questions."""
# Wider than single precision, which one of the files may have been saved in.
_ROUNDING = 1e-6
Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Match:
    positions: Pair
    """Of the shared rows among each run's, in time order."""
    step: np.ndarray
    """For each shared row, its time's position among those of both runs."""
    entity: np.ndarray
    left_out: int
    """Rows whose targets differ or that cannot be paired. Of returns, the steps that one run lacks."""

    def by_entity(self) -> "Match":
        """With each entity's rows together."""
        order = np.argsort(self.entity, kind="stable")
        first, second = (own[order] for own in self.positions)
        return Match((first, second), self.step[order], self.entity[order], self.left_out)


def match_predictions(a: pd.DataFrame, b: pd.DataFrame, classes: bool) -> Match:
    steps, entities = _steps(a, b), _entities(a, b)
    width = 1 + max(int(entities[0].max()), int(entities[1].max()))
    keys = steps[0] * width + entities[0], steps[1] * width + entities[1]
    targets = a["target"].to_numpy(float), b["target"].to_numpy(float)
    if not any(map(_repeats, keys)):
        first, second = np.intersect1d(*keys, assume_unique=True, return_indices=True)[1:]
        same = _same_targets(targets[0][first], targets[1][second], classes)
        positions, left_out = (first[same], second[same]), int((~same).sum())
    elif by_row := _by_row(a, b, keys, targets):
        positions, left_out = by_row, 0
    else:
        positions, left_out = _by_target(a, b, keys, targets)
    if not len(positions[0]):
        raise _nothing_shared(a, b, steps)
    return Match(positions, steps[0][positions[0]], entities[0][positions[0]], left_out)


def match_returns(a: pd.DataFrame, b: pd.DataFrame) -> Match:
    steps = _steps(a, b)
    shared, first, second = np.intersect1d(*steps, assume_unique=True, return_indices=True)
    if not len(shared):
        raise _nothing_shared(a, b, steps)
    lacking = int(shared[-1] - shared[0] + 1 - len(shared))
    if lacking > MOST_UNMATCHED * (len(shared) + lacking):
        raise InputError(
            f"The runs trade on different time steps: where they overlap, only {len(shared):,} of "
            f"{len(shared) + lacking:,} steps are in both, so their returns cover different spans. "
            "Run both on the same steps, or compare their forecasts by naming another metric."
        )
    return Match((first, second), shared, np.zeros(len(shared), np.int64), lacking)


def _steps(a: pd.DataFrame, b: pd.DataFrame) -> Pair:
    times = [pd.Index(rows["time"]) for rows in (a, b)]
    dated = [one for one in times if isinstance(one, pd.DatetimeIndex)]
    if len(dated) == 1:
        raise InputError(
            "One run's times are dates and the other's are numbers, so their rows cannot be matched. "
            "Give both studies the same `data.time`."
        )
    if dated:
        # A time without a zone can only be matched by the clock on the wall.
        zoned = all(one.tz for one in dated)
        times = [one.tz_convert(None) if zoned else one.tz_localize(None) for one in dated]
    codes = pd.factorize(times[0].append(times[1]), sort=True)[0]
    return codes[: len(a)], codes[len(a) :]


def _entities(a: pd.DataFrame, b: pd.DataFrame) -> Pair:
    if "entity" not in a or "entity" not in b:
        return np.zeros(len(a), np.int64), np.zeros(len(b), np.int64)
    (first, own), (second, other) = (pd.factorize(rows["entity"], use_na_sentinel=False) for rows in (a, b))
    codes = pd.factorize(pd.Index(names_of(own) + names_of(other)), sort=True)[0]
    return codes[first], codes[len(own) + second]


def _repeats(keys: np.ndarray) -> bool:
    return not np.diff(np.sort(keys, kind="stable")).all()


def _same_targets(first: np.ndarray, second: np.ndarray, classes: bool) -> np.ndarray:
    """Refuses targets that differ too often. Each class counts by itself, since one may be rare."""
    if not len(first):
        return np.zeros(0, bool)
    same = np.isclose(first, second, rtol=_ROUNDING, atol=_ROUNDING * first.std())
    share = 1 - same.mean()
    for target in (first, second) if classes else ():
        share = max(share, pd.Series(~same).groupby(target).mean().max())
    if share > MOST_UNMATCHED:
        raise InputError(
            f"The runs predict different targets: those of {(~same).sum():,} of {len(same):,} shared rows "
            f"differ{f', which is {share:.0%} of one class' * classes}. Their scores cannot be compared. "
            "If labels were revised, run the earlier study again on the new data. "
            "Runs that trade can still be compared by the metric net_sharpe."
        )
    return same


def _by_row(a: pd.DataFrame, b: pd.DataFrame, keys: Pair, targets: Pair) -> Pair | None:
    """Tied rows by their positions in the input, if the runs agree on what stands at every one of those."""
    rows = a["row"].to_numpy(), b["row"].to_numpy()
    if any(map(_repeats, rows)):
        return None
    first, second = np.intersect1d(*rows, assume_unique=True, return_indices=True)[1:]
    agree = all(np.array_equal(own[first], other[second]) for own, other in (keys, targets))
    if not (agree and np.array_equal(np.unique(keys[0][first]), np.intersect1d(*keys))):
        return None
    order = np.argsort(keys[0][first], kind="stable")
    return first[order], second[order]


def _by_target(a: pd.DataFrame, b: pd.DataFrame, keys: Pair, targets: Pair) -> tuple[Pair, int]:
    """Tied rows by their targets. No score depends on how rows with one time, entity and target are paired.

    But if one run has more of such rows, nothing says which the other lacks, so that time and entity go.
    """
    key = pd.factorize(np.concatenate(keys), sort=True)[0]
    target, values = pd.factorize(np.concatenate(targets).astype(np.float32))
    cell, cells = pd.factorize(key * len(values) + target, sort=True)
    sides, key_of = (slice(len(a)), slice(len(a), None)), cells // len(values)
    own, other = (np.bincount(cell[side], minlength=len(cells)) for side in sides)
    unclear = (own != other) & (own > 0) & (other > 0)
    paired = (own == other) & ~np.isin(key_of, key_of[unclear])
    orders = (
        np.lexsort((rows.get("weight", cell[side]), cell[side]))
        for rows, side in zip((a, b), sides, strict=True)
    )
    first, second = (order[paired[cell[side][order]]] for order, side in zip(orders, sides, strict=True))
    possible = int(np.minimum(np.bincount(key_of, own), np.bincount(key_of, other)).sum())
    if (left_out := possible - len(first)) > MOST_UNMATCHED * possible:
        raise InputError(
            f"Several rows have the same time, and {left_out:,} of the {possible:,} that the runs may share "
            "cannot be paired by their targets. Either the targets differ, or one run lacks some of a time's "
            "rows. Run both studies on the same file, or tell the rows apart with `data.entity`."
        )
    return (first, second), left_out


def _nothing_shared(a: pd.DataFrame, b: pd.DataFrame, steps: Pair) -> InputError:
    if np.isin(*steps).any():
        first, second = (", ".join(map(repr, names_of(rows["entity"].unique()[:3]))) for rows in (a, b))
        cause = f"A's entities include {first}, and B's {second}. Name them alike in both"
    else:
        first, second = (f"{rows['time'].min()} to {rows['time'].max()}" for rows in (a, b))
        cause = f"A tests {first}, and B tests {second}. Test both at the same times"
    return InputError(f"The runs share no rows. {cause}.")
