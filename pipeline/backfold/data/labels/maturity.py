"""Finds given labels that were written down before they had ended, such as 0 for "no fraud yet".

A label that ends after the table does may still be right, if it was made before the file was cut. So the
last rows are left out only where they hold far fewer events, or far smaller amounts, than earlier rows do.
"""

import numpy as np
import pandas as pd
from scipy.special import gammaincc

from backfold.data.timeline import Timeline
from backfold.study.spans import Span

_LEVEL = 0.01
_MOST_OF_THE_USUAL = 0.7
_MOST_WINDOWS_AS_LOW = 0.02
_SHARE_OF_A_DEFAULT = 0.7
_RECENT_WINDOWS = 6


def immature(target: pd.Series, timeline: Timeline, horizon: Span | None) -> np.ndarray:
    """Which rows to leave unlabelled. The timeline holds every row; `horizon` is None with `label_end`."""
    labelled = target.notna().to_numpy()
    late = timeline.outlasts(horizon)
    if horizon is None and labelled.any():
        # Of these rows only the early outcomes are known, and keeping just those would inflate their rate.
        usual = np.quantile((timeline.end - timeline.time)[labelled], 0.95, method="lower")
        late |= timeline.time > timeline.steps[-1] - usual
    # Where unfinished labels were left empty, what is scarce among the rest is the default.
    partial, late = (late & ~labelled).any(), late & labelled
    if not late.any():
        return late
    step, in_tail = timeline.step[labelled], late[labelled]
    first = int(np.quantile(step[in_tail], 0.02, method="lower"))
    # Events that are reported over the whole horizon are scarcest at the very end.
    starts = {first, (first + step[-1] + 1) // 2}
    evident = any(
        _falls_short(amount, step, first, start)
        for amount in _amounts(target[labelled], partial)
        for start in starts
    )
    return late & evident


def _amounts(labels: pd.Series, partial: bool) -> list[np.ndarray]:
    """What grows as labels mature: how many have left their default, and their size if they are totals."""
    numeric = labels.dtype.kind in "biuf"
    values = labels.to_numpy(float) if numeric else pd.factorize(labels)[0]
    defaults = {0.0} if numeric else set()
    if not numeric or (values == values[-1]).mean() > _SHARE_OF_A_DEFAULT:
        defaults.add(float(values[-1] if numeric else np.bincount(values).argmax()))
    amounts = [values != default for default in defaults]
    amounts += [~amount for amount in amounts if partial]
    total = numeric and values.min() >= 0 and 1 != values.max() < np.inf
    return amounts + [values] * int(total)


def _falls_short(amount: np.ndarray, step: np.ndarray, first: int, start: int) -> bool:
    """Tests the rows from step `start` against windows as long before `first`, as overdispersed counts."""
    length, earlier, tail = step[-1] + 1 - start, step.searchsorted(first), amount[step.searchsorted(start) :]
    window = (first - 1 - step[:earlier]) // length
    sizes, totals = np.bincount(window), np.bincount(window, amount[:earlier])
    sizes, totals = sizes[sizes > 0], totals[sizes > 0]
    if len(sizes) < 2 or not totals.any():
        return False
    rates, overall = totals / sizes, totals.sum() / sizes.sum()
    usual = min(totals[:_RECENT_WINDOWS].sum() / sizes[:_RECENT_WINDOWS].sum(), overall)
    if tail.mean() >= _MOST_OF_THE_USUAL * usual or (rates <= tail.mean()).mean() > _MOST_WINDOWS_AS_LOW:
        return False
    between = np.mean(np.diff(rates) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    dispersion = max(between, amount[:earlier].var(), 1e-12 * overall**2) / overall
    return bool(gammaincc(tail.sum() / dispersion + 1, usual * len(tail) / dispersion) < _LEVEL)
