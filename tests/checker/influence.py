"""A score on each path, with each period's influence on it."""

from dataclasses import dataclass

import numpy as np

from checker.formulas import FORMULAS, auc_influence
from checker.metrics import defined_mean, hedged, rank_correlations, score, sharpe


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
    if name in ("net_sharpe", "hedged_sharpe"):
        return _sharpe(rows, name == "hedged_sharpe")
    value, shares = score(name, rows), rows.shares
    if name == "rank_ic":
        each, weight, period = rank_correlations(rows)[["value", "weight", "period"]].to_numpy().T
        return value, _jackknife(value, shares, period, lambda kept: each @ (weight * kept) / (weight @ kept))
    if name in ("roc_auc", "roc_auc_ovr"):
        return value, np.nan_to_num(np.bincount(rows.period, auc_influence(rows, rows.weight)[1]))
    if name in FORMULAS:
        return value, _jackknife(
            value, shares, rows.period, lambda kept: FORMULAS[name](rows, rows.weight * kept)
        )
    part = np.arange(len(shares)) * min(40, len(shares)) // len(shares)
    of_parts = np.bincount(part, shares)
    influence = _jackknife(value, of_parts, part[rows.period], lambda kept: score(name, rows.take(kept)))
    return value, influence[part] * np.where(shares == 0, 0, shares / of_parts[part])


def _jackknife(value, shares, period, on):
    without = np.array([on(period != number) for number in range(len(shares))], float)
    return np.where(np.isfinite(without), (value - without) * (1 - shares), 0)


def _sharpe(rows, hedge):
    returns = rows.returns
    net = hedged(returns.net, returns.market)[1] if hedge else returns.net
    starts = rows.time[np.unique(rows.period, return_index=True)[1]]
    period, value = np.searchsorted(starts, returns.time, "right") - 1, sharpe(net, returns.per_year)
    return value, _jackknife(value, rows.shares, period, lambda kept: sharpe(net[kept], returns.per_year))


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
