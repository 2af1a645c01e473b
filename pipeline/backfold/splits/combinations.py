"""The layouts that train on both sides of their tests: which groups each split tests."""

from itertools import combinations
from math import comb, gcd

import numpy as np

from backfold.data.timeline import Timeline
from backfold.errors import InputError
from backfold.splits.folds import Layout
from backfold.study.scheme import DEFAULT_SPLITS, Scheme

MAX_SPLITS = 20_000


def check_split_count(count: int, fix: str) -> None:
    if count > MAX_SPLITS:
        shown = f"{count:,}" if count < 10**15 else "over 10^15"
        raise InputError(f"That makes {shown} splits; the limit is {MAX_SPLITS:,}. {fix}")


def combinatorial(scheme: Scheme, timeline: Timeline, steps: np.ndarray, seed: int) -> Layout:
    groups = _groups(timeline, steps, scheme.groups, "groups")
    tests = tested_groups(scheme.groups, scheme.test_groups, scheme.paths, seed)
    return Layout(groups, tests, [(0, len(timeline))] * len(tests))


def kfold(scheme: Scheme, timeline: Timeline, steps: np.ndarray, seed: int) -> Layout:
    count = scheme.splits or DEFAULT_SPLITS
    groups = _groups(timeline, steps, count, "splits")
    return Layout(groups, tested_groups(count, 1, None, seed), [(0, len(timeline))] * count)


def _groups(timeline: Timeline, steps: np.ndarray, count: int, key: str) -> list[tuple[int, int]]:
    if count > len(steps):
        raise InputError(f"{len(steps):,} labelled time steps cannot make {count:,} groups. Lower `{key}`.")
    find = timeline.time.searchsorted
    return [(int(find(part[0])), int(find(part[-1], "right"))) for part in np.array_split(steps, count)]


def tested_groups(groups: int, tested: int, paths: int | None, seed: int) -> list[tuple[int, ...]]:
    """Every choice in lexicographic order, or a seeded subset that tests each group `paths` times."""
    most = comb(groups - 1, tested - 1)
    if paths is None or paths == most:
        check_split_count(
            comb(groups, tested), "Lower `groups` or `test_groups`, or run a subset with `paths`."
        )
        return list(combinations(range(groups), tested))
    multiple = tested // gcd(groups, tested)
    if paths > most or paths % multiple:
        raise InputError(
            f"{groups} groups with {tested} tested cannot make {paths} whole paths. "
            f"Set `paths` to a multiple of {multiple}, at most {most:,}."
        )
    check_split_count(paths * groups // tested, "Lower `paths`.")
    random = np.random.default_rng(seed)
    if 2 * paths > most:
        left_out = _balanced(groups, tested, most - paths, random)
        return [choice for choice in combinations(range(groups), tested) if choice not in left_out]
    return sorted(_balanced(groups, tested, paths, random))


def _balanced(groups: int, tested: int, paths: int, random: np.random.Generator) -> set[tuple[int, ...]]:
    """Draws distinct choices, then swaps groups between them until each is tested equally often."""
    chosen: set[tuple[int, ...]] = set()
    uses = np.zeros(groups, int)
    while len(chosen) < paths * groups // tested:
        # Favouring the least used groups leaves few swaps to make.
        jitter = random.random(groups) * (1 if random.random() < 0.8 else uses.max() + groups)
        choice = tuple(sorted(np.argsort(uses + jitter)[:tested].tolist()))
        if choice not in chosen:
            chosen.add(choice)
            uses[list(choice)] += 1
    while uses.max() > paths:
        # More choices hold `over` without `under` than the reverse, so one of them has a free twin.
        over, under = int(uses.argmax()), int(uses.argmin())
        for choice in chosen:
            twin = tuple(sorted({*choice} - {over} | {under}))
            if over in choice and under not in choice and twin not in chosen:
                break
        chosen ^= {choice, twin}
        uses[[over, under]] += [-1, 1]
    return chosen


def choose_groups(train_share: float, paths: int) -> tuple[int, int]:
    """Finds the CPCV with the fewest splits that gives enough training data and enough paths.

    Parameters
    ----------
    train_share : float
        The least share of the time steps that each split trains on, before purging.
    paths : int
        The least number of paths.

    Returns
    -------
    groups : int
        The number of groups.
    test_groups : int
        The number of groups that each split tests.

    Examples
    --------
    >>> import backfold as bf
    >>> bf.choose_groups(0.8, 9)
    (10, 2)
    """
    if not 0 < train_share < 1 or paths < 1:
        raise InputError("`train_share` must lie between 0 and 1, and `paths` must be at least 1.")
    fitting = [
        (comb(groups, tested), groups, tested)
        for groups in range(2, 201)
        for tested in range(1, min(groups, 9))
        if 1 - tested / groups >= train_share - 1e-12 and comb(groups - 1, tested - 1) >= paths
    ]
    if not fitting:
        raise InputError("No scheme of up to 200 groups does that. Lower `train_share` or `paths`.")
    count, groups, tested = min(fitting)
    check_split_count(count, "Lower `train_share` or `paths`.")
    return groups, tested
