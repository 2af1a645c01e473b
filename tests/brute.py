"""The rules of time, row by row. It shares no code with the product."""

from itertools import combinations

import numpy as np


def label_ends(times, entities, horizon):
    steps, ends = sorted(set(times)), []
    for time, entity in zip(times, entities, strict=True):
        own = sorted({t for t, e in zip(times, entities, strict=True) if e == entity and t >= time})
        ahead = own + [step for step in steps if step > own[-1]]
        ends.append(ahead[min(horizon, len(ahead) - 1)])
    return ends


def walk(steps, time, count):
    """The time `count` steps later (or earlier); the furthest there is if the table ends first."""
    passed = (
        [s for s in steps if s > time][:count] if count > 0 else [s for s in steps if s < time][::-1][:-count]
    )
    return passed[-1] if passed else time


def training_rows(times, ends, allowed, blocks, purge=0, embargo=0, forward=False):
    """The `allowed` rows whose labels keep clear of every block of test rows."""
    steps, kept = sorted(set(times)), set(allowed)
    for block in blocks:
        first = walk(steps, min(times[row] for row in block), -purge)
        last = walk(steps, max(ends[row] for row in block), purge)
        first, last = (walk(steps, first, -embargo), last) if forward else (first, walk(steps, last, embargo))
        kept = {row for row in kept if ends[row] < first or times[row] > last}
    return kept


def combinatorial(times, ends, trainable, testable, groups, tested, purge=0, embargo=0):
    """Each split's training rows and test rows."""
    parts = np.array_split(sorted({times[row] for row in testable}), groups)
    members = [{row for row in testable if times[row] in part} for part in parts]
    return [
        (training_rows(times, ends, trainable, blocks, purge, embargo), set().union(*blocks))
        for blocks in combinations(members, tested)
    ]


def windows(scheme, steps):
    """Each forward split's (steps that may train, steps that are tested), for spans given in steps."""
    name = scheme["scheme"]
    if name == "holdout":
        return [(steps[: scheme["train"]], steps[scheme["train"] :])]
    if name == "sliding_landmark":
        landmarks = scheme["landmarks"]
        return [
            (
                [s for s in steps if landmarks[i] <= s < landmark],
                [s for s in steps if s >= landmark][: scheme["test"]],
            )
            for i, landmark in enumerate(landmarks[1:])
        ]
    steps = [step for step in steps if step >= scheme.get("start", steps[0])]
    train, test, stride = scheme["train"], scheme["test"], scheme.get("step", scheme["test"])
    if "anchor" in scheme:
        starts = range(sum(step < scheme["anchor"] for step in steps), len(steps), stride)
    else:
        starts = sorted(range(len(steps) - test, 0, -stride))
    fixed = name in ("rolling", "blocked")
    return [(steps[at - train if fixed else 0 : at], steps[at : at + test]) for at in starts if at >= train]


def splits(scheme, times, ends, trainable, testable):
    """Each split's training rows and test rows; None where the request is impossible."""
    gaps = {key: scheme.get(key, 0) for key in ("purge", "embargo")}
    steps = sorted({times[row] for row in testable})
    if not steps:
        return None
    if scheme["scheme"] in ("cpcv", "purged_kfold"):
        groups = scheme.get("groups") or scheme["splits"]
        if groups > len(steps):
            return None
        found = combinatorial(times, ends, trainable, testable, groups, scheme.get("test_groups", 1), **gaps)
    else:
        if scheme.get("start", steps[0]) > steps[-1]:
            return None
        found = []
        for number, (history, tested) in enumerate(windows(scheme, steps)):
            if not tested:
                return None
            landmarks = scheme.get("landmarks")
            since, until = landmarks[number : number + 2] if landmarks else (history[0], tested[0])
            test = {row for row in testable if times[row] in tested}
            allowed = [row for row in trainable if since <= times[row] < until]
            found.append((training_rows(times, ends, allowed, [test], forward=True, **gaps), test))
    return found if found and all(train for train, _ in found) else None


def months_on(dates, date, months):
    """Among one entity's monthly `dates`, the one so many months from `date`; None if there is none."""
    wanted = date.year * 12 + date.month + months
    return next((other for other in dates if other.year * 12 + other.month == wanted), None)


def monthly_training_rows(times, test, horizon, embargo=0, forward=False):
    """The rows clear of a block of `test` rows, where labels and the embargo last whole months."""
    month = [time.year * 12 + time.month for time in times]
    first, last = min(month[row] for row in test), max(month[row] for row in test) + horizon
    if forward:
        return {row for row in range(len(times)) if month[row] + horizon < first - embargo}
    return {row for row in range(len(times)) if month[row] + horizon < first or month[row] > last + embargo}
