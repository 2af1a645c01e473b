"""The tables from which a run's scores can be recomputed, by the names that they are saved under."""

from dataclasses import replace
from typing import Any

import pandas as pd

from backfold.data.entities import with_parts
from backfold.metrics.metric import Metric
from backfold.stats.baselines.choosing import PlannedBaseline
from backfold.stats.baselines.comparing import Comparison, Standing, Uncounted
from backfold.stats.baselines.naive_paths import NaivePaths
from backfold.stats.chronology import chronology_table, chronology_windows, window_scores
from backfold.stats.evidence import Evidence
from backfold.stats.paths import Paths
from backfold.stats.performance import (
    empty_window_returns,
    returns_table,
    scored_returns,
    split_returns_table,
    window_returns_table,
)
from backfold.stats.prediction_tables import (
    keyed_table,
    prediction_table,
    split_prediction_table,
    unlabelled_table,
)
from backfold.store.lazy_tables import LazyTable

Tables = dict[str, Any]
"""DataFrames, and a `LazyTable` for each table of predictions."""


def with_entity_parts(tables: Tables, parts: pd.DataFrame | None) -> Tables:
    """Names that share a table still do."""
    if parts is None:
        return tables

    def widened(table: Any) -> Any:
        if not isinstance(table, LazyTable):
            return with_parts(table, parts)
        return replace(table, pieces=lambda: (with_parts(piece, parts) for piece in table.pieces()))

    made = {key: widened(table) for key, table in {id(one): one for one in tables.values()}.items()}
    return {name: made[id(table)] for name, table in tables.items()}


def path_tables(name: str, paths: Paths) -> Tables:
    return prediction_tables(f"{name}_", paths) | returns_tables(name, paths)


def prediction_tables(prefix: str, paths: Paths) -> Tables:
    return {f"{prefix}predictions": prediction_table(paths), **unlabelled_tables(prefix, paths)}


def unlabelled_tables(prefix: str, paths: Paths) -> Tables:
    """They are kept apart, so that every row of the other tables has a target."""
    table = unlabelled_table(paths)
    return {} if table is None else {f"{prefix}unlabelled_predictions": table}


def returns_tables(name: str, paths: Paths) -> Tables:
    return {f"{name}_returns": returns_table(paths)} if paths.scorer.trader else {}


def scored_returns_tables(name: str, paths: Paths, *metrics: str) -> tuple[Tables, dict[str, float]]:
    """With the paths' scores by these metrics."""
    traded = {one: metric for one in metrics if (metric := paths.scorer.metric(one)).needs_trading}
    scores = {one: paths.score(one) for one in metrics if one not in traded}
    if not paths.scorer.trader:
        return {}, scores
    table, found = scored_returns(paths, *traded.values())
    return {f"{name}_returns": table}, scores | dict(zip(traded, found, strict=True))


def split_tables(winner: Paths) -> Tables:
    """What lies behind the selected candidate's score on each split, where its paths do not hold that."""
    tables: Tables = {"split_returns": split_returns_table(winner)} if winner.scorer.trader else {}
    if winner.scorer.table.by_uniqueness or (winner.folds.paths < 0).any():
        tables["split_predictions"] = split_prediction_table(winner, labelled=True)
        if (unlabelled := split_prediction_table(winner, labelled=False)).rows:
            tables["split_unlabelled_predictions"] = unlabelled
    return tables


def chronology_tables(name: str, paths: Paths, against: Comparison) -> Tables:
    """With a `baseline` column, unless the model is held `against` the constant."""
    metric = against.metric
    paths = paths.scored_by(metric)
    windows = chronology_windows(paths, metric)
    returns = empty_window_returns(paths) if metric.needs_trading else None
    tables = {name: chronology_table(paths, metric, windows, returns)}
    if against.paths:
        tables[name]["baseline"] = window_scores(against.paths, metric, tables[name])
    if returns:
        tables[f"{name}_window_returns"] = returns.lazy()
        if against.paths:
            tables[f"{name}_baseline_window_returns"] = window_returns_table(against.paths, windows)
    return tables


def constant_tables(prefix: str, paths: Paths, evidence: Evidence) -> Tables:
    """A constant predicts the same for every row of a split, so a row for each split says all."""
    parts = [
        pd.DataFrame({"baseline": name, "split": range(len(paths.folds)), **paths.forecast_columns(levels)})
        for name, levels in evidence.baselines.items()
    ]
    return {f"{prefix}baseline_predictions": pd.concat(parts, ignore_index=True)} if parts else {}


def searched_constant_tables(prefix: str, winner: Paths, evidence: Evidence) -> Tables:
    """The winner's best constant, where no formula would give it again."""
    return constant_tables(prefix, winner, evidence) if evidence.metric.searches_constant else {}


def baseline_tables(prefix: str, standing: Standing) -> Tables:
    tables = constant_tables(prefix, standing.constant.model_paths, standing.evidence)
    others: list[Comparison | Uncounted] = [*standing.counted, *standing.uncounted]
    for one in others:
        tables |= forecast_tables(prefix, one.planned, one.paths, standing.evidence.metric)
    return tables


def forecast_tables(prefix: str, planned: PlannedBaseline, paths: Paths | None, metric: Metric) -> Tables:
    """What lies behind the score of a baseline other than the constant."""
    if paths is None:
        return {}
    name = f"{prefix}baseline_{planned.key}"
    tables = returns_tables(name, paths) if metric.needs_trading else {}
    if not isinstance(paths, NaivePaths):
        tables |= prediction_tables(f"{name}_", paths)
    elif paths.keys:
        tables[f"{name}_predictions"] = keyed_table(paths)
    return tables
