"""The best constant forecast in hindsight."""

from dataclasses import replace

import numpy as np

from checker.influence import Scored, scored
from checker.kinds import (
    has_zero_baseline,
)
from checker.metrics import score


def best_constant(metric, rows):
    """Its score and influence, which are 0 where a constant has no score."""
    if has_zero_baseline(metric):
        return Scored(np.zeros(1), np.zeros((1, len(rows.shares))))
    best = max(_constants(rows), key=lambda one: np.nan_to_num(score(metric, one), nan=-np.inf))
    found = scored(metric, [best])
    return Scored(np.nan_to_num(found.scores), np.nan_to_num(found.influence))


def always(rows, value):
    return replace(rows, prediction=np.full(len(rows.target), value))


def _constants(rows):
    target, weight = rows.target, rows.weight if rows.weight.any() else np.ones(len(rows.target))
    if rows.probability is not None:
        shares = np.bincount(target, weight, rows.probability.shape[1])
        shares /= shares.sum()
        decision = None if rows.decision is None else np.full(len(target), shares[1])
        rows = replace(rows, probability=np.tile(shares, (len(target), 1)), decision=decision)
        return [always(rows, label) for label in (shares.argmax(), *range(len(shares))[::-1])]
    medians = [
        np.quantile(target, 0.5, weights=by, method="inverted_cdf")
        for by in (weight, weight / np.abs(target).clip(np.finfo(float).eps))
    ]
    values = [
        np.average(target, weights=weight),
        *medians,
        (target.min() + target.max()) / 2,
        _middle_of_shortest_half(target, weight),
        np.expm1(np.average(np.log1p(target), weights=weight)),
    ]
    return [always(rows, value) for value in values if np.isfinite(value)]


def _middle_of_shortest_half(target, weight):
    order = np.argsort(target)
    values, reached = target[order], np.r_[0, weight[order].cumsum()]
    stops = np.searchsorted(reached, reached[:-1] + reached[-1] / 2, "right")
    spans = [(values[start], values[stop - 1]) for start, stop in enumerate(stops) if stop <= len(values)]
    return np.mean(min(spans, key=lambda span: span[1] - span[0]))
