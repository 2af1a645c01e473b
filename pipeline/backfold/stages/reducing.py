"""The sixth stage: from scores and paths to the run's summary and tables."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from backfold.analysis.chronology import chronology_table, find_decay
from backfold.analysis.curves import skill_table
from backfold.analysis.drift import drift_table
from backfold.analysis.evidence import Evidence, weigh
from backfold.analysis.findings import Finding
from backfold.analysis.memory import remembering_features
from backfold.analysis.overfitting import overfit_share
from backfold.analysis.paths import Paths
from backfold.analysis.performance import sharpe_tests, trading_tables
from backfold.analysis.ranking import candidate_table, failure_table, score_table
from backfold.analysis.scoreboard import Scoreboard, defined_mean
from backfold.analysis.verdict import Hurdles, judge
from backfold.scoring.scorer import metric_named
from backfold.splits.roles import role_table
from backfold.stages.assembling import Assembled
from backfold.stages.checks import Checked
from backfold.stages.describing import describe
from backfold.stages.planning import Plan
from backfold.stages.sweep import Sweep
from backfold.store.runs import FORMAT, Run, plain
from backfold.study.secrets import hide_in_text

_OVERFIT_BLOCKS = 10


def reduce(sweep: Sweep, main: Assembled, checked: Checked, findings: Sequence[Finding], trials: int) -> Run:
    """`trials` counts every candidate that was ever tried on this study or its data."""
    plan, board = sweep.engine.plan, main.board
    metric, folds = plan.metrics[0], plan.folds
    winner, honest = _weigh_both(main, metric)
    tables = {
        "candidates": candidate_table(board, plan.candidates, winner.score.degrees),
        "scores": score_table(board, plan.metrics),
        "predictions": main.winner.prediction_table(),
        "chronology": chronology_table(main.winner, metric),
        "skill": skill_table(main.winner, winner),
        "splits": folds.split_table(),
        "groups": folds.group_table(),
        "roles": role_table(folds),
        "drift": drift_table(plan.table),
        "failures": failure_table(board),
    }
    extras: dict[str, Any] = {}
    decay_sources, traded, permutation_p, forward_honest = [winner], None, None, None
    if main.nested is not None:
        tables["nested"], extras["nested"] = main.nested, _nested(main.nested)
    if plan.context.scorer.trader:
        tables |= trading_tables(main.winner)
        if main.procedure is not None:
            traded = honest if metric == "net_sharpe" else weigh(main.procedure, "net_sharpe")
        extras["trading"] = _trading(plan, board, tables, traded, trials)
    if checked.shuffled:
        extras["shuffled"] = _shuffled(checked.shuffled, metric, winner)
    if forward := checked.walk_forward:
        forward_winner, forward_honest = _weigh_both(forward, metric)
        decay_sources.append(forward_winner)
        tables["walk_forward"] = chronology_table(forward.winner, metric)
        extras["walk_forward"] = _tested(forward_honest) | {"splits": len(forward.winner.folds)}
    if checked.null is not None:
        observed = board.means()[main.selected]
        permutation_p = float((1 + (~(checked.null < observed)).sum()) / (1 + len(checked.null)))
        tables["null"] = pd.DataFrame({"value": checked.null})
        extras["permutation"] = {"observed": observed, "p_value": permutation_p, "reruns": len(checked.null)}
    if checked.importance is not None:
        tables["importance"] = checked.importance
    if plan.sealed_from is not None:
        extras["sealed"] = {
            "start": folds.timeline.describe(plan.sealed_from),
            "opened": bool(checked.sealed),
        }
    if checked.sealed:
        extras["sealed"] |= _tested(weigh(checked.sealed, metric))
        tables["sealed"] = checked.sealed.prediction_table()
    if overfitting := _overfitting(board if folds.scheme.forward else forward.board if forward else None):
        extras["overfitting"] = overfitting

    decay, ranking = find_decay(decay_sources), tables["candidates"]
    remembering = [] if folds.scheme.forward else remembering_features(plan.table)
    hurdles = Hurdles(permutation_p, remembering, forward_honest)
    summary = {
        "format": FORMAT,
        "name": plan.study.name,
        **judge(honest, hurdles, findings, decay, traded),
        "metric": metric,
        "headline": _headline(main, honest),
        "winner": _winner(plan, main, winner),
        "selected": main.selected,
        "ties": ranking.loc[ranking["tied"] & (ranking["candidate"] != main.selected), "candidate"].tolist(),
        "decay": decay.found,
        "decay_test": {key: value for key, value in asdict(decay).items() if key != "found"},
        "rows": len(plan.loaded.table) + plan.table.unlabelled,
        "splits": len(folds),
        "paths": len(folds.paths),
        "candidates": len(plan.candidates),
        "trials": trials,
        "fits": {"requested": plan.fits, "reused": sweep.reused, "failed": len(board.failures)},
        "seconds": {
            "load": plan.loaded.seconds,
            "plan": plan.seconds,
            "cluster": sweep.engine.waited,
            "sweep": sweep.seconds,
            **({} if main.nested_seconds is None else {"nested": main.nested_seconds}),
        },
        **extras,
        "audit": [asdict(finding) for finding in findings],
        "notes": [
            hide_in_text(note) for note in (*plan.notes, *main.notes, *checked.notes, *sweep.engine.notes())
        ],
        **describe(plan),
        "tables": list(tables),
    }
    return Run(plain(summary), tables)


def _weigh_both(assembled: Assembled, metric: str) -> tuple[Evidence, Evidence | None]:
    winner, procedure = weigh(assembled.winner, metric), assembled.procedure
    if procedure is None:
        return winner, None
    return winner, winner if procedure.picks == assembled.winner.picks else weigh(procedure, metric)


def _tested(evidence: Evidence | None) -> dict[str, Any]:
    if evidence is None:
        return {"value": None, "low": None, "high": None, "p_value": 1.0}
    return evidence.interval() | {"p_value": evidence.p_value}


def _headline(main: Assembled, honest: Evidence | None) -> dict[str, Any]:
    method = "nested" if main.nested is not None else "blind" if main.board.had_choice() else "single"
    if honest is None:
        return _tested(None) | {"method": method}
    return _tested(honest) | {
        "method": method,
        "baseline": honest.constant.value,
        "tested_against": honest.baseline,
        "lead": honest.lead.value,
        "test": "correlation" if honest.by_correlation else "lead",
        "detectable": honest.detectable,
        "degrees": honest.score.degrees,
    }


def _winner(plan: Plan, main: Assembled, evidence: Evidence) -> dict[str, Any]:
    candidate = plan.candidates[main.selected]
    means = {name: main.board.means(number)[main.selected] for number, name in enumerate(plan.metrics)}
    return {"model": candidate.model, "params": candidate.params, **evidence.interval(), "split_means": means}


def _nested(table: pd.DataFrame) -> dict[str, Any]:
    wins = table["candidate"].value_counts()
    return {
        "score": defined_mean(table["score"].to_numpy()),
        "winners": len(wins),
        "commonest": wins.index[0],
        "stability": wins.iloc[0] / len(table),
    }


def _shuffled(paths: Paths, metric: str, winner: Evidence) -> dict[str, float]:
    truth, forecast = next(iter(paths))
    names = {"value": metric} | ({"sharpe": "net_sharpe"} if paths.scorer.trader else {})
    task = paths.scorer.table.task
    scores = {
        key: float(metric_named(name, task).score(truth, forecast[None])[0]) for key, name in names.items()
    }
    return scores | {"inflation": scores["value"] - winner.score.value}


def _trading(
    plan: Plan, board: Scoreboard, tables: dict[str, pd.DataFrame], honest: Evidence | None, trials: int
) -> dict[str, Any]:
    trader = plan.context.scorer.trader
    assert trader is not None
    rivals = board.means(board.metrics.index("net_sharpe"))
    return {
        **{key: getattr(trader, key) for key in ("hold", "lag", "cost_bps", "periods_per_year")},
        "headline": _tested(honest),
        "winner": tables["trading"].drop(columns="path").mean().to_dict(),
        **sharpe_tests(tables, trader.periods_per_year or 1, rivals, trials),
    }


def _overfitting(forward: Scoreboard | None) -> dict[str, Any] | None:
    if forward is None:
        return None
    local = forward.period_scores()[forward.eligible()].T
    local = local[np.isfinite(local).all(axis=1)]
    if local.shape[1] < 2 or len(local) < _OVERFIT_BLOCKS:
        return None
    probability = overfit_share(local, _OVERFIT_BLOCKS, "mean")
    return {
        "probability": probability,
        "blocks": _OVERFIT_BLOCKS,
        "periods": len(local),
        "candidates": local.shape[1],
    }
