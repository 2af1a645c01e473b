"""A score on each path, with each period's influence on it."""

from dataclasses import dataclass

import numpy as np

from checker.formulas import auc_influence, formula_of
from checker.kinds import (
    OWN,
    is_traded,
)
from checker.metrics import defined_mean, hedged, of_returns, score, step_correlations


@dataclass(frozen=True)
class Scored:
    scores: np.ndarray
    """(paths,)"""
    influence: np.ndarray
    """(paths, periods)"""

    @property
    def value(self):
        return defined_mean(self.scores)

    @property
    def bias(self):
        """The jackknife's estimate, where it flatters the score."""
        return max(0, -self.influence.sum(axis=1).mean())

    def __sub__(self, other):
        return Scored(self.scores - other.scores, self.influence - other.influence)


def scored(name, paths):
    """`name` is a metric, `correlation` or `hedged_sharpe`."""
    return Scored(*map(np.array, zip(*(_on_path(name, rows) for rows in paths), strict=True)))


def _on_path(name, rows):
    if name == "correlation":
        return _correlation(rows)
    if is_traded(name) or name == "hedged_sharpe":
        return _traded(name, rows)
    value, shares = score(name, rows), rows.shares
    if name in ("rank_ic", "pearson_ic"):
        each, weight, period = step_correlations(name, rows)[["value", "weight", "period"]].to_numpy().T
        return value, _jackknife(value, shares, period, lambda kept: each @ (weight * kept) / (weight @ kept))
    if name in ("roc_auc", "roc_auc_ovr"):
        return value, np.nan_to_num(np.bincount(rows.period, auc_influence(rows, rows.weight)[1]))
    if formula := formula_of(name):
        return value, _jackknife(value, shares, rows.period, lambda kept: formula(rows, rows.weight * kept))
    return value, _in_parts(value, shares, rows.period, lambda kept: score(name, rows.take(kept)))


def _in_parts(value, shares, period, on):
    part = np.arange(len(shares)) * min(40, len(shares)) // len(shares)
    of_parts = np.bincount(part, shares)
    influence = _jackknife(value, of_parts, part[period], on)
    return influence[part] * np.where(shares == 0, 0, shares / of_parts[part])


def _jackknife(value, shares, period, on):
    without = np.array([on(period != number) for number in range(len(shares))], float)
    return np.where(np.isfinite(without), (value - without) * (1 - shares), 0)


def _traded(name, rows):
    returns = rows.returns
    net = hedged(returns.net, returns.market)[1] if name == "hedged_sharpe" else returns.net
    starts = rows.time[np.unique(rows.period, return_index=True)[1]]
    period, value = (
        np.searchsorted(starts, returns.time, "right") - 1,
        of_returns(name, net, returns.per_year),
    )
    leave_out = _in_parts if name in OWN else _jackknife
    return value, leave_out(
        value, rows.shares, period, lambda kept: of_returns(name, net[kept], returns.per_year)
    )


def _correlation(rows):
    if rows.probability is None:
        sides = rows.prediction[:, None], rows.target[:, None]
    else:
        sides = rows.probability, np.eye(rows.probability.shape[1])[rows.target]
    said, seen = (_centred(side, rows.weight) for side in sides)
    terms = np.array([said * seen, said**2, seen**2]).sum(axis=2) * rows.weight

    def on(kept):
        both, first, second = terms @ kept
        return both / np.sqrt(first * second)

    value = on(np.ones(len(rows.weight)))
    return value, _jackknife(value, rows.shares, rows.period, on)


def _centred(columns, weight):
    varies = (columns[weight > 0] != columns[weight.argmax()]).any(axis=0)
    return (columns - weight @ columns / weight.sum()) * varies
