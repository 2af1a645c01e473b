"""Holds backtest paths against what needs no skill."""

from dataclasses import dataclass, replace

import numpy as np

from backfold.analysis.inference import Estimate, degrees_of_freedom, estimate, label_steps, variance_of_sum
from backfold.analysis.paths import Paths
from backfold.analysis.scoreboard import defined_mean
from backfold.data.table import Table
from backfold.data.timeline import distinct
from backfold.scoring.market import HEDGED_SHARPE
from backfold.scoring.scorer import metric_named
from backfold.scoring.truth import Truth, constant_forecast

_FROM_ZERO = ("accuracy", "roc_auc", "f1", "precision", "recall", "average_precision", "jaccard")


@dataclass(frozen=True, eq=False)
class Trace:
    """A score on each path, and how each period pulls it."""

    scores: np.ndarray
    """(paths,)"""
    pulls: np.ndarray
    """(paths, periods)"""

    @property
    def value(self) -> float:
        return float(defined_mean(self.scores))

    def __sub__(self, other: "Trace") -> "Trace":
        return Trace(self.scores - other.scores, self.pulls - other.pulls)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What paths say about one metric."""

    metric: str
    trace: Trace
    constant: Trace
    """The best constant forecast for these very rows; 0 for a Sharpe ratio or a rank correlation."""
    shares: np.ndarray
    score: Estimate
    margins: dict[str, Estimate]
    """The score's lead over each baseline. Skill must show against all of them."""

    @property
    def weakest(self) -> tuple[str, Estimate]:
        return max(self.margins.items(), key=lambda item: item[1].p_value)

    @property
    def p_value(self) -> float:
        return self.weakest[1].p_value

    def interval(self) -> dict[str, float]:
        return self.score.interval(*metric_range(self.metric))


def metric_range(name: str) -> tuple[float, float]:
    if name.startswith("neg_"):
        return -np.inf, 0
    if name == "net_sharpe" or "likelihood_ratio" in name:
        return -np.inf, np.inf
    return 0 if any(word in name for word in _FROM_ZERO) else -np.inf, 1


def weigh(paths: Paths, name: str) -> Evidence:
    """The metric on each whole path, averaged over the paths, with its error and its baselines.

    Whole paths, because a score within a short window is biased where labels overlap.
    """
    table, starts = paths.scorer.table, paths.periods
    metric, first = metric_named(name, table.task), paths.truth(0)
    levels = None if name in ("net_sharpe", "rank_ic") else _training_levels(paths)
    own, rival = [], []
    for path, (truth, forecast) in enumerate(paths):
        own.append(metric.pulls(truth, forecast[None], starts))
        if name == "net_sharpe":
            rival.append(HEDGED_SHARPE.pulls(truth, forecast[None], starts))
        elif levels is not None:
            rival.append(metric.pulls(truth, paths.by_row(path, levels)[None], starts))
    trace, constant = _joined(own), Trace(np.zeros(1), np.zeros((1, len(starts))))
    if levels is None:
        leads = {"a score of 0": trace}
        if rival:
            leads["a score of 0 once the market is hedged out"] = _joined(rival)
    else:
        guesses = _constants(table, first)
        guess = guesses[[int(np.argmax(np.nan_to_num(metric.score(first, guesses), nan=-np.inf)))]]
        constant = _joined([metric.pulls(first, guess, starts)])
        leads = {"the best constant forecast": trace - constant}
        if np.isfinite((trained := _joined(rival)).value):
            leads["the training rows' average"] = trace - trained
    degrees = degrees_of_freedom(len(starts), len(distinct(first.step)), overlap(paths, name))
    margins = {baseline: _estimate(paths, lead, degrees) for baseline, lead in leads.items()}
    return Evidence(name, trace, constant, first.shares(starts), _estimate(paths, trace, degrees), margins)


def overlap(paths: Paths, name: str) -> int:
    """The steps over which the design itself ties one step's result to the next."""
    trader = paths.scorer.trader
    return max(label_steps(paths.folds.timeline), trader.hold if trader and name == "net_sharpe" else 1)


def _estimate(paths: Paths, trace: Trace, degrees: int) -> Estimate:
    plain = estimate(trace.value, trace.pulls.mean(axis=0), degrees)
    if paths.folds.scheme.forward or not plain.error > 0:
        return plain
    return replace(plain, error=plain.error * np.sqrt(1 + _chance_share(paths, trace, plain)))


def _chance_share(paths: Paths, trace: Trace, plain: Estimate) -> float:
    """The share of the variance that counts twice, because group A trains B's model and B trains A's.

    That is the share owed to chance in the training rows, which a jackknife over the paths measures.
    It is taken to be all of it where the paths are few, or where the choice of candidate wavers.
    """
    scheme = paths.folds.scheme
    if len(paths) < 4 or len(set(paths.picks.values())) > 1:
        return 1.0
    spread = variance_of_sum(trace.pulls - trace.pulls.mean(axis=0), plain.degrees).mean()
    return min(1.0, spread * (scheme.groups - scheme.test_groups) / (scheme.test_groups - 1) / plain.error**2)


def _joined(parts: list[tuple[np.ndarray, np.ndarray]]) -> Trace:
    return Trace(np.concatenate([score for score, _ in parts]), np.concatenate([pulls for _, pulls in parts]))


def _level(table: Table, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    if weight is not None and not weight.any():
        weight = None
    if table.classes is None:
        return constant_forecast(np.average(target, weights=weight))
    counts = np.bincount(target, weight, len(table.classes))
    return constant_forecast(counts / counts.sum())


def _training_levels(paths: Paths) -> np.ndarray:
    """(fields, splits): what a model that ignores the features would learn."""
    table, levels = paths.scorer.table, []
    for fold in paths.folds.folds:
        train = fold.train.index(table.timeline)
        levels.append(
            _level(table, table.target[train], None if table.weight is None else table.weight[train])
        )
    return np.array(levels).T


def _constants(table: Table, truth: Truth) -> np.ndarray:
    """The constant forecasts among which each usual metric finds its best."""
    level = _level(table, truth.target, truth.weight)
    if table.classes is None:
        weight = truth.weight if truth.weight is not None and truth.weight.any() else None
        # Percentage errors weigh small values more, so their best constant lies below the median.
        others = np.quantile(truth.target, [0.5, 0.25, 0.1, 0.02], weights=weight, method="inverted_cdf")[
            :, None
        ]
    else:
        others = np.array([[len(table.classes) - 1, *level[1:]]])
    fields = np.vstack([level, others])
    return np.broadcast_to(fields[:, :, None], (*fields.shape, len(truth)))
