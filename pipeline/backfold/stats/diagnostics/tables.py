"""The small tables that say how the headline's forecasts err. They take its first path: each row once."""

import numpy as np
import pandas as pd

from backfold.metrics.outcomes import (
    DECISION_SCORE,
    PROBABILITIES,
    VALUE,
    Outcomes,
    greater_class_probability,
)
from backfold.stats.diagnostics.alerts import Calendar, alert_figures, listed_thresholds, precision_recall
from backfold.stats.diagnostics.bins import forecast_bins, reliability
from backfold.stats.diagnostics.thresholds import best_threshold, blind_thresholds, class_counts
from backfold.stats.paths import Paths

MOST_CURVES = 4
Tables = dict[str, pd.DataFrame]


def error_tables(headline: Paths, winner: Paths) -> Tables:
    paths = headline.labelled
    outcomes, forecast, classes = paths.outcomes(0), paths.forecast(0), paths.scorer.table.classes
    kept = _weighed(outcomes)
    if not isinstance(kept, slice):
        outcomes, forecast = outcomes.take(kept), forecast[:, kept]
    if not len(outcomes):
        return {}
    if classes is None:
        return {"forecast_bins": forecast_bins(forecast[VALUE], outcomes.target, outcomes.weight)}
    calendar = Calendar(paths.folds.timeline)
    by_class = _class_table(outcomes, forecast[VALUE].astype(np.intp), classes)
    tables = {"classes": by_class.assign(**calendar.rates(by_class["alerts"], outcomes.step))}
    if len(classes) > 2:
        return tables | _of_many_classes(outcomes, forecast, classes)
    score, positive = forecast[DECISION_SCORE], outcomes.target == 1
    if not _is_graded(score):
        return tables
    if np.array_equal(score, greater_class_probability(forecast)):
        tables["reliability"] = reliability(score, positive, outcomes.weight)
    if positive.all() or not positive.any():
        return tables
    listed = listed_thresholds(score, positive, outcomes.weight)
    tables["precision_recall"] = _curve(classes[1], score, positive, outcomes.weight)
    tables["thresholds"] = listed.assign(**calendar.rates(listed["alerts"], outcomes.step))
    return tables | _recommended(paths, winner.labelled, outcomes, score, paths.places[kept], calendar)


def _weighed(outcomes: Outcomes) -> np.ndarray | slice:
    """The rows that count: one with a weight of 0 is in no score."""
    return (
        slice(None) if outcomes.weight is None or outcomes.weight.all() else np.flatnonzero(outcomes.weight)
    )


def _is_graded(scores: np.ndarray) -> bool:
    """Whether they say more than the predicted class does."""
    return bool(np.isfinite(scores).all() and ((scores != 0) & (scores != 1)).any())


def _class_table(outcomes: Outcomes, predicted: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    target, weight, count = outcomes.target, outcomes.weight, len(classes)
    matrix = np.bincount(target * count + predicted, weight, count**2).reshape(count, count)
    with np.errstate(all="ignore"):
        return pd.DataFrame(
            {
                "class": classes,
                "rows": np.bincount(target, minlength=count),
                "share": matrix.sum(axis=1) / matrix.sum(),
                "precision": matrix.diagonal() / matrix.sum(axis=0),
                "recall": matrix.diagonal() / matrix.sum(axis=1),
                "alerts": np.bincount(predicted, minlength=count),
            }
        )


def _curve(name: object, score: np.ndarray, positive: np.ndarray, weight: np.ndarray | None) -> pd.DataFrame:
    curve = precision_recall(score, positive, weight)
    curve.insert(0, "class", name)
    return curve


def _of_many_classes(outcomes: Outcomes, forecast: np.ndarray, classes: np.ndarray) -> Tables:
    """The commonest classes, each against the rest, and how often the likeliest class is the true one."""
    chances, target, weight = forecast[PROBABILITIES], outcomes.target, outcomes.weight
    if not _is_graded(chances):
        return {}
    sizes = np.bincount(target)
    commonest = np.sort(np.argsort(-sizes, kind="stable")[: min(MOST_CURVES, np.count_nonzero(sizes))])
    curves = [_curve(classes[one], chances[one], target == one, weight) for one in commonest]
    return {
        "reliability": reliability(chances.max(axis=0), chances.argmax(axis=0) == target, weight),
        "precision_recall": pd.concat(curves, ignore_index=True),
    }


def _recommended(
    paths: Paths, winner: Paths, outcomes: Outcomes, score: np.ndarray, places: np.ndarray, calendar: Calendar
) -> Tables:
    """The threshold for the selected candidate, with the figures of thresholds that were chosen blind."""
    own, its_score = winner.outcomes(0), winner.forecast(0)[DECISION_SCORE]
    threshold = best_threshold(class_counts(its_score, own.target, own.weight))
    blind = blind_thresholds(paths)
    rows = np.flatnonzero(np.isfinite(blind)[places])
    if np.isnan(threshold) or not len(rows) or not _is_graded(its_score):
        return {}
    weight = None if outcomes.weight is None else outcomes.weight[rows]
    figures = alert_figures(score[rows] >= blind[places[rows]], outcomes.target[rows] == 1, weight)
    record = {"threshold": threshold, **figures, **calendar.rates(figures["alerts"], outcomes.step[rows])}
    return {
        "recommended_threshold": pd.DataFrame([record | {"rows": len(rows)}]),
        "block_thresholds": pd.DataFrame({"block": paths.blocks, "threshold": blind}),
    }
