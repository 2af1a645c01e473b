"""The sixth stage: from scores and paths to the run's summary and tables."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from backfold.audit.findings import Finding
from backfold.audit.persistent_features import persistent_features
from backfold.run.checks import Checked
from backfold.run.describing import describe
from backfold.run.planning import Plan
from backfold.splits.roles import role_table
from backfold.stats.chronology import chronology_table, chronology_windows, find_decay
from backfold.stats.curves import skill_table
from backfold.stats.drift import drift_table
from backfold.stats.evidence import Evidence, weigh
from backfold.stats.inference import label_steps
from backfold.stats.overfitting import overfit_share
from backfold.stats.paths import Paths
from backfold.stats.performance import (
    returns_table,
    sharpe_tests,
    split_returns_table,
    trading_tables,
    window_returns_table,
)
from backfold.stats.ranking import (
    candidate_table,
    failure_table,
    paired_scores,
    period_score_table,
    score_table,
)
from backfold.stats.scoreboard import Scoreboard, defined_mean, merge_ties
from backfold.stats.verdict import Hurdles, judge
from backfold.store.run_folder import FORMAT, SavedRun, plain
from backfold.study.secrets import hide_in_text
from backfold.sweep.scoring import Sweep
from backfold.sweep.selection import Assembled

_OVERFIT_BLOCKS = 10


def reduce(
    sweep: Sweep, main: Assembled, checked: Checked, findings: Sequence[Finding], trials: int
) -> SavedRun:
    """`trials` counts every candidate that was ever tried on this study or its data."""
    plan, board = sweep.executor.plan, main.board
    metric, folds = plan.metrics[0], plan.folds
    winner, honest = _weigh_both(main, metric)
    # Figures that stand side by side cover the same rows.
    beside = main.winner.on_blocks_of(main.procedure) if main.procedure is not None else main.winner
    shown = winner if beside is main.winner else weigh(beside, metric)
    tables = {
        "candidates": candidate_table(board, plan.candidates, winner.score.degrees),
        "scores": score_table(board, plan.metrics),
        "predictions": main.winner.prediction_table(),
        "period_scores": period_score_table(board, paired_scores(board)),
        **_split_tables(main.winner),
        **_chronology_tables("chronology", main.winner, metric),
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
    if main.procedure is not None and honest is not None:
        tables |= _saved("headline", main.procedure) | _baseline_tables("", main.procedure, honest)
    if plan.context.scorer.trader:
        tables |= trading_tables(main.winner)
        tables["winner_returns"] = tables["returns"] if beside is main.winner else returns_table(beside)
        if main.procedure is not None:
            traded = honest if metric == "net_sharpe" else weigh(main.procedure, "net_sharpe")
        tables["candidates"]["net_sharpe"] = board.means(board.metrics.index("net_sharpe"))
        extras["trading"] = _trading(plan, tables, traded, trials)
    if checked.shuffled:
        shuffled = checked.shuffled.within(beside)
        extras["shuffled"] = _shuffled(shuffled, metric, shown)
        tables |= _saved("shuffled", shuffled)
    if forward := checked.walk_forward:
        forward_winner, forward_honest = _weigh_both(forward, metric)
        decay_sources.append(forward_winner)
        tables |= _chronology_tables("walk_forward", forward.winner, metric)
        tables |= _saved("walk_forward_winner", forward.winner)
        tables["walk_forward_period_scores"] = period_score_table(
            forward.board, forward.board.period_scores()
        )
        extras["walk_forward"] = _tested(forward_honest) | {"splits": len(forward.winner.folds)}
        if forward.procedure is not None and forward_honest is not None:
            tables |= _saved("walk_forward", forward.procedure)
            tables |= _baseline_tables("walk_forward_", forward.procedure, forward_honest)
            extras["walk_forward"] |= _same_rows(forward.procedure, main.procedure, metric)
            if plan.context.scorer.trader and extras["walk_forward"]["headline_on_same_rows"] is not None:
                assert main.procedure is not None
                tables["headline_same_rows_returns"] = returns_table(main.procedure.within(forward.procedure))
    if checked.null is not None:
        observed = board.means()[main.selected]
        merged = merge_ties(np.r_[observed, checked.null])
        permutation_p = float(np.mean(~(merged < merged[0])))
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
        sealed = weigh(checked.sealed, metric)
        extras["sealed"] |= _tested(sealed) | {"label_steps": label_steps(checked.sealed.folds.timeline)}
        tables |= _saved("sealed", checked.sealed) | _baseline_tables("sealed_", checked.sealed, sealed)
        tables["sealed"] = tables.pop("sealed_predictions")
    if overfitting := _overfitting(board if folds.scheme.forward else forward.board if forward else None):
        extras["overfitting"] = overfitting

    decay, ranking = find_decay(decay_sources), tables["candidates"]
    persistent = [] if folds.scheme.forward else persistent_features(plan.table)
    hurdles = Hurdles(permutation_p, persistent, forward_honest)
    summary = {
        "format": FORMAT,
        "name": plan.study.name,
        **judge(honest, hurdles, findings, decay, traded),
        "metric": metric,
        "headline": _headline(main, honest) | _unscored(tables["chronology"]),
        "winner": _winner(plan, main, shown),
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
            "cluster": sweep.executor.waited,
            "sweep": sweep.seconds,
            **({} if main.nested_seconds is None else {"nested": main.nested_seconds}),
        },
        **extras,
        "persistent_features": persistent,
        "audit": [asdict(finding) for finding in findings],
        "notes": [
            hide_in_text(note) for note in (*plan.notes, *main.notes, *checked.notes, *sweep.executor.notes())
        ],
        **describe(plan),
        "tables": list(tables),
    }
    return SavedRun(plain(summary), tables)


def _weigh_both(assembled: Assembled, metric: str) -> tuple[Evidence, Evidence | None]:
    winner, procedure = weigh(assembled.winner, metric), assembled.procedure
    if procedure is None:
        return winner, None
    return winner, winner if procedure.picks == assembled.winner.picks else weigh(procedure, metric)


def _saved(name: str, paths: Paths) -> dict[str, pd.DataFrame]:
    """The tables from which a score can be recomputed."""
    returns = {f"{name}_returns": returns_table(paths)} if paths.scorer.trader else {}
    return {f"{name}_predictions": paths.prediction_table(), **returns}


def _split_tables(winner: Paths) -> dict[str, pd.DataFrame]:
    """What lies behind the selected candidate's score on each split, where its paths do not hold that."""
    tables = {"split_returns": split_returns_table(winner)} if winner.scorer.trader else {}
    if winner.scorer.table.by_uniqueness or (winner.folds.paths < 0).any():
        tables["split_predictions"] = winner.split_prediction_table()
    return tables


def _chronology_tables(name: str, paths: Paths, metric: str) -> dict[str, pd.DataFrame]:
    tables = {name: chronology_table(paths, metric)}
    if metric == "net_sharpe":
        tables[f"{name}_window_returns"] = window_returns_table(paths, chronology_windows(paths, metric))
    return tables


def _baseline_tables(prefix: str, paths: Paths, evidence: Evidence) -> dict[str, pd.DataFrame]:
    parts = [
        paths.prediction_table([paths.by_row(path, levels) for path in range(len(paths))]).assign(
            baseline=pd.Categorical.from_codes(
                np.full(len(paths) * len(paths.index), code), list(evidence.baselines)
            )
        )
        for code, levels in enumerate(evidence.baselines.values())
    ]
    return {f"{prefix}baseline_predictions": pd.concat(parts, ignore_index=True)} if parts else {}


def _same_rows(forward: Paths, procedure: Paths | None, metric: str) -> dict[str, Any]:
    timeline = forward.folds.timeline
    shared = procedure.within(forward) if procedure is not None else None
    whole = shared is not None and len(shared.index) == len(forward.index)
    return {
        "start": timeline.describe(timeline.time[forward.index[0]]),
        "headline_on_same_rows": shared.score(metric) if shared is not None and whole else None,
    }


def _unscored(chronology: pd.DataFrame) -> dict[str, int]:
    return {"periods": len(chronology), "unscored_periods": int(chronology["value"].isna().sum())}


def _tested(evidence: Evidence | None) -> dict[str, Any]:
    if evidence is None:
        return {"value": None, "low": None, "high": None, "p_value": 1.0}
    return evidence.interval() | {"p_value": evidence.p_value}


def _headline(main: Assembled, honest: Evidence | None) -> dict[str, Any]:
    method = "nested" if main.nested is not None else "blind" if main.board.had_choice() else "single"
    if honest is None:
        return _tested(None) | {"method": method}
    scored = np.isfinite(honest.score.value)
    return _tested(honest) | {
        "method": method,
        "baseline": honest.constant.value if scored else None,
        "training_baseline": honest.training_baseline,
        "tested_against": "the training rows' average" if honest.by_correlation else "chance",
        "lead": honest.lead.value,
        "test": "correlation" if honest.by_correlation else "lead",
        "detectable": honest.detectable if scored else None,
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
    names = {"value": metric} | ({"sharpe": "net_sharpe"} if paths.scorer.trader else {})
    scores = {key: paths.score(name) for key, name in names.items()}
    return scores | {"inflation": scores["value"] - winner.score.value}


def _trading(
    plan: Plan, tables: dict[str, pd.DataFrame], honest: Evidence | None, trials: int
) -> dict[str, Any]:
    trader = plan.context.scorer.trader
    assert trader is not None
    rivals = tables["candidates"]["net_sharpe"].to_numpy()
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
