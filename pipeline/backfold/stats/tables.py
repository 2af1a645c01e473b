"""The tables from which a run's scores can be recomputed, by the names that they are saved under."""

import pandas as pd

from backfold.metrics.registry import metric_named
from backfold.stats.chronology import chronology_table, chronology_windows
from backfold.stats.evidence import Evidence
from backfold.stats.paths import Paths
from backfold.stats.performance import returns_table, split_returns_table, window_returns_table

Tables = dict[str, pd.DataFrame]


def path_tables(name: str, paths: Paths, like: pd.DataFrame | None = None) -> Tables:
    return {f"{name}_predictions": paths.prediction_table(like), **returns_tables(name, paths)}


def returns_tables(name: str, paths: Paths) -> Tables:
    return {f"{name}_returns": returns_table(paths)} if paths.scorer.trader else {}


def split_tables(winner: Paths) -> Tables:
    """What lies behind the selected candidate's score on each split, where its paths do not hold that."""
    tables = {"split_returns": split_returns_table(winner)} if winner.scorer.trader else {}
    if winner.scorer.table.by_uniqueness or (winner.folds.paths < 0).any():
        tables["split_predictions"] = winner.split_prediction_table()
    return tables


def chronology_tables(name: str, paths: Paths, metric_name: str) -> Tables:
    metric = metric_named(metric_name, paths.scorer.table.task)
    windows = chronology_windows(paths, metric)
    tables = {name: chronology_table(paths, metric, windows)}
    if metric.needs_trading:
        tables[f"{name}_window_returns"] = window_returns_table(paths, windows)
    return tables


def baseline_tables(prefix: str, paths: Paths, evidence: Evidence) -> Tables:
    """A constant predicts the same for every row of a split, so a row for each split says all."""
    parts = [
        pd.DataFrame({"baseline": name, "split": range(len(paths.folds)), **paths.forecast_columns(levels)})
        for name, levels in evidence.baselines.items()
    ]
    return {f"{prefix}baseline_predictions": pd.concat(parts, ignore_index=True)} if parts else {}
