"""Lays two finished runs side by side: on one metric, and on the same rows with the same weights."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from backfold.errors import InputError
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import VALUE, Outcomes
from backfold.metrics.registry import DEFAULT_METRIC, TRADING_METRIC, is_built_in, metric_named
from backfold.stats.diff.estimating import PairedRuns, Side
from backfold.stats.diff.matching import Match, match_predictions, match_returns
from backfold.stats.diff.reading import ComparedRun, SavedPaths, names_of
from backfold.stats.scoreboard import defined_mean
from backfold.trading.sides import class_directions

Weighting = Literal["none", "same", "averaged", "dropped"]


@dataclass(frozen=True, eq=False)
class Pairing:
    paired: PairedRuns
    times: pd.Series
    """Of the shared rows, as A has them."""
    own_rows: tuple[int, int]
    left_out: int
    weights: Weighting
    by_wall_clock: bool
    """Whether only one run's times have a zone."""
    rescaled: bool
    """Whether a scaled error takes other scales than a run's own."""


@dataclass(frozen=True, eq=False)
class TradedSteps(Outcomes):
    """Each row is a time step, and its forecast is the net return that a run saved."""

    per_year: float = 1

    @property
    def periods_per_year(self) -> float:
        return self.per_year

    def net_returns(self, forecasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.step, forecasts[:, VALUE]


def pair(a: ComparedRun, b: ComparedRun, metric_name: str | None) -> Pairing:
    if (by_entity := a.facts.scheme == "by_entity") != (b.facts.scheme == "by_entity"):
        raise InputError(
            "One run holds out entities and the other holds out time, so they answer different questions. "
            "Run both under by_entity, or neither."
        )
    metric = _usable(metric_name, a, b) if metric_name else _default_metric(a, b)
    weighting: Weighting = "none"
    if metric.needs_trading:
        saved = a.returns(), b.returns()
        match = match_returns(saved[0].rows, saved[1].rows)
        per_year, zeros = min(a.periods_per_year, b.periods_per_year), np.zeros(len(match.step))
        outcomes: Outcomes = TradedSteps(zeros, None, match.step, match.entity, zeros, per_year=per_year)
    else:
        saved = a.predictions(metric), b.predictions(metric)
        match = match_predictions(saved[0].rows, saved[1].rows, classes=a.facts.data.classes is not None)
        match = match.by_entity() if by_entity else match
        _check_rows(metric, a, b, saved, match)
        target = saved[0].rows["target"].to_numpy()[match.positions[0]]
        weight, weighting = _weights(a, b, saved, match)
        ones, directions = np.broadcast_to(1.0, len(target)), directions_of(metric, a, b)
        outcomes = Outcomes(target, weight, match.step, match.entity, ones, directions=directions)
    scales, rescaled = _scales(saved, match)
    runs = list(zip((a, b), saved, match.positions, strict=True))
    first, second = (
        Side(own.forecasts, shared, run.two_sided and run.learns(), run.chose) for run, own, shared in runs
    )
    overlap = metric.overlap or max(run.label_steps(own.rows["time"].nunique()) for run, own, _ in runs)
    zoned = {isinstance(own.rows["time"].dtype, pd.DatetimeTZDtype) for own in saved}
    return Pairing(
        PairedRuns(metric, outcomes, first, second, overlap, scales, by_entity),
        saved[0].rows["time"].take(match.positions[0]),
        (len(saved[0].rows), len(saved[1].rows)),
        match.left_out,
        weighting,
        len(zoned) > 1,
        rescaled,
    )


def _default_metric(a: ComparedRun, b: ComparedRun) -> Metric:
    """The first that both runs allow of: those that selected, their other metrics, and the task's default."""
    names = a.facts.metric, b.facts.metric, *a.facts.winner.split_means, *b.facts.winner.split_means
    # A score of the forecasts would miss the trading rules and costs that such a function sees.
    of_returns = {
        own.name for run in (a, b) for own in run.facts.own_metrics if own.response_method == "net_returns"
    }
    for name in names:
        try:
            return _usable(TRADING_METRIC if name in of_returns else name, a, b)
        except InputError:
            continue
    return _usable(DEFAULT_METRIC[a.facts.data.task], a, b)


def _usable(name: str, a: ComparedRun, b: ComparedRun) -> Metric:
    own_names = {one for run in (a, b) for own in run.facts.own_metrics for one in (own.name, own.function)}
    if name in own_names and not is_built_in(name):
        raise InputError(
            f"{name} is a study's own metric. A run's folder holds no code for it, so name a built-in one, "
            f"such as {DEFAULT_METRIC[a.facts.data.task]}."
        )
    metric, (first, second) = metric_named(name, a.facts.data.task), (a.facts.data, b.facts.data)
    if metric.needs_trading:
        if idle := [run.label for run in (a, b) if not run.facts.trading]:
            raise InputError(
                f"The metric {name} needs runs that trade, and {idle[0]} has no `trading` section."
            )
    elif metric.scaled and not any(metric.name in run.facts.winner.split_means for run in (a, b)):
        raise InputError(
            f"The metric {name} needs scales from the training rows, and neither run saved them. "
            "Add it to one study's `metrics`, and run that again."
        )
    elif names_of(first.classes or []) != names_of(second.classes or []):
        own, other = (f"the classes {one.classes}" if one.classes else "a number" for one in (first, second))
        raise InputError(
            f"The runs predict different targets: A {own}, and B {other}. Their scores cannot be compared. "
            f"Runs that trade can still be compared by the metric {TRADING_METRIC}."
        )
    return metric


def _check_rows(
    metric: Metric, a: ComparedRun, b: ComparedRun, saved: tuple[SavedPaths, SavedPaths], match: Match
) -> None:
    if metric.needs_entities and a.facts.scheme == "by_entity":
        raise InputError(
            f"The metric {metric.name} needs a common clock, and by_entity has none. Name another."
        )
    if metric.needs_entities and not np.ptp(match.entity):
        raise InputError(f"The metric {metric.name} needs runs that share several entities. Name another.")
    for run, own in zip((a, b), saved, strict=True):
        if run.facts.data.task in metric.needs_probabilities and np.isnan(own.forecasts[:, -1]).any():
            raise InputError(
                f"The metric {metric.name} needs probabilities, and run {run.label} has none. "
                "Name another, such as accuracy."
            )


def _weights(
    a: ComparedRun, b: ComparedRun, saved: tuple[SavedPaths, SavedPaths], match: Match
) -> tuple[np.ndarray | None, Weighting]:
    """Both scores must weigh the rows alike, and neither run's weights have the better claim."""
    weights = [
        own.rows["weight"].to_numpy(float)[shared]
        for own, shared in zip(saved, match.positions, strict=True)
        if "weight" in own.rows
    ]
    if len(weights) < 2 or not all(one.any() for one in weights):
        return None, "dropped" if weights else "none"
    first, second = (one / one.mean() for one in weights)
    if np.allclose(first, second, rtol=1e-6, atol=0):
        return weights[0], "same"
    # Uniqueness is taken among a run's own test rows, so it differs where those end.
    if all(run.facts.study["data"].get("weight") == "uniqueness" for run in (a, b)):
        return (weights[0] + weights[1]) / 2, "averaged"
    return None, "dropped"


def _scales(saved: tuple[SavedPaths, SavedPaths], match: Match) -> tuple[np.ndarray | None, bool]:
    """(paths, rows). Scales come from training rows, so where the runs' differ, both take their average."""
    scales = [
        own.scales[:, shared]
        for own, shared in zip(saved, match.positions, strict=True)
        if own.scales is not None
    ]
    if not scales:
        return None, False
    first, last = scales[0], scales[-1]
    if len(saved[0].forecasts) == len(saved[1].forecasts) and np.allclose(
        first, last, atol=0, equal_nan=True
    ):
        return first, False
    return defined_mean(np.array([defined_mean(one, axis=0) for one in scales]), axis=0)[None], True


def directions_of(metric: Metric, a: ComparedRun, b: ComparedRun) -> np.ndarray | None:
    data = a.facts.data
    if metric.needs_trading or not metric.uses_signal or data.task != "multiclass":
        return None
    saved = data.directions or b.facts.data.directions
    return np.array(saved) if saved else class_directions(np.array(data.classes))
