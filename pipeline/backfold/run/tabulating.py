"""From a run's scores and paths to its tables."""

from backfold.audit.drift import drift_table
from backfold.metrics.metric import Metric
from backfold.metrics.registry import TRADING_METRIC
from backfold.splits.by_entity import held_out_table
from backfold.splits.roles import role_table
from backfold.stats.baselines.comparing import Comparison
from backfold.stats.chronology import skill_table
from backfold.stats.diagnostics.segments import segment_tables
from backfold.stats.diagnostics.series import forecast_series
from backfold.stats.diagnostics.tables import error_tables
from backfold.stats.factor import factor_tables
from backfold.stats.paths import Paths
from backfold.stats.performance import (
    headline_tables,
    returns_table,
    trading_tables,
)
from backfold.stats.prediction_tables import prediction_table
from backfold.stats.ranking import (
    candidate_table,
    failure_table,
    paired_scores,
    period_score_table,
    score_table,
)
from backfold.stats.tables import (
    Tables,
    baseline_tables,
    chronology_tables,
    forecast_tables,
    prediction_tables,
    returns_tables,
    searched_constant_tables,
    split_tables,
    unlabelled_tables,
)
from backfold.sweep.plan import Plan
from backfold.sweep.selection import Selection


def run_tables(plan: Plan, selection: Selection, against: Comparison) -> Tables:
    scores, winner, folds = selection.scores, selection.winner, plan.folds
    # First, so that the schedule of the paths' rows can give way to it and is not made again.
    factors = factor_tables(selection.headline, plan.study.data.horizon) if selection.headline else {}
    tables = {
        "candidates": candidate_table(scores, plan.candidates, selection.winner_evidence.score.degrees),
        "scores": score_table(scores, plan.metrics),
        "predictions": prediction_table(winner),
        "period_scores": period_score_table(scores, paired_scores(scores)),
        **unlabelled_tables("", winner),
        **split_tables(winner),
        **searched_constant_tables("winner_", winner, selection.winner_evidence),
        **({"held_out": held_out_table(folds)} if folds.scheme.by_entity else _time_tables(winner, against)),
        "splits": folds.split_table(),
        "groups": folds.group_table(),
        "drift": drift_table(plan.labelled.table),
        "failures": failure_table(scores),
    }
    tables["candidates"]["learns"] = plan.learns
    if selection.headline and selection.standing:
        same_rows = selection.winner_on_headline_rows is winner
        tables |= prediction_tables("headline_", selection.headline)
        if selection.headline is winner:
            tables["headline_predictions"] = tables["predictions"]
        tables |= baseline_tables("", selection.standing)
        tables |= factors
        tables |= error_tables(selection.headline, winner) | forecast_series(selection.standing)
        if plan.inputs.segments:
            tables |= segment_tables(selection.standing, plan.inputs.segments)
        same_rules = selection.headline.used_traders == winner.used_traders
        if not same_rules:
            tables |= _baselines_by_winners_rules(selection, against.metric)
        if not (same_rows and same_rules):
            tables |= forecast_tables("winner_", against.planned, against.paths, against.metric)
    if winner.scorer.trader:
        tables |= _trading_tables(selection)
        tables["candidates"][TRADING_METRIC] = scores.comparable_means(scores.metrics.index(TRADING_METRIC))
    return tables


def _baselines_by_winners_rules(selection: Selection, metric: Metric) -> Tables:
    """On the headline's rows: the returns that the winner's own test is held against."""
    tables: Tables = {}
    for planned in selection.counting:
        paths = selection.baseline_paths(planned, selection.winner_on_headline_rows, metric)
        tables |= returns_tables(f"winner_rules_baseline_{planned.key}", paths)
    return tables


def _time_tables(winner: Paths, against: Comparison) -> Tables:
    return {
        **chronology_tables("chronology", winner, against),
        "skill": skill_table(against),
        "roles": role_table(winner.folds),
    }


def _trading_tables(selection: Selection) -> Tables:
    """Paths with the same picks are traded once."""
    winner, headline, beside = selection.winner, selection.headline, selection.winner_on_headline_rows
    tables = trading_tables(winner)
    if headline is None:
        return tables | {"winner_returns": tables["returns"]}
    tables |= headline_tables(headline, winner, tables)
    same = "returns" if beside is winner else "headline_returns" if beside.picks == headline.picks else None
    return tables | {"winner_returns": tables[same] if same else returns_table(beside)}
