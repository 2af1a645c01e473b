"""From a run's scores and paths to its summary."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from backfold.metrics.registry import TRADING_METRIC
from backfold.report.baselines import baseline_facts, strongest_facts
from backfold.report.reasons import fallback_notes, no_choice_note, reasons
from backfold.run.describing import describe
from backfold.run.judging import forward_selection, judge
from backfold.run.state import Run
from backfold.run.tabulating import run_tables
from backfold.run.user_metrics import undefined_notes, user_metric_facts
from backfold.splits.rounds import rounds_of
from backfold.stats.evidence import Evidence
from backfold.stats.multiple_testing import MultipleTesting
from backfold.stats.overfitting import overfit_share
from backfold.stats.performance import (
    sharpe_tests,
    tear_sheet,
)
from backfold.stats.ranking import (
    race_table,
)
from backfold.stats.scoreboard import Scoreboard
from backfold.stats.tables import (
    Tables,
    baseline_tables,
    with_entity_parts,
)
from backfold.stats.verdict import tested
from backfold.store.lazy_tables import SavedTables
from backfold.store.run_folder import FORMAT, SavedRun, plain
from backfold.store.summary import FitMethod, Summary, TradingFacts
from backfold.study.axes import with_settings
from backfold.study.secrets import hide_in_text, public_study
from backfold.sweep.plan import Plan
from backfold.sweep.selection import Selection

_OVERFIT_BLOCKS = 10
_NO_SEGMENTS = "The segments were left out, since there is no honest score to divide among them."
_WINNER_MEANS = [
    *("sharpe", "sortino", "hedged_sharpe", "total_return", "max_drawdown"),
    *("turnover", "hit_rate", "break_even_bps", "beta"),
]


def summarise(run: Run, model_card: dict[str, Any] | None) -> SavedRun:
    plan, selection, scores, forward = run.plan, run.selection, run.selection.scores, forward_selection(run)
    standing, against = selection.standing, selection.winner_against(selection.strongest)
    tables, traded = run_tables(plan, selection, against), None
    judged, decay = judge(run)
    tried = judged.multiple_testing
    assert tried is not None
    optional: dict[str, Any] = {}
    if plan.context.scorer.trader:
        traded = selection.traded(TRADING_METRIC)
        optional["trading"] = _trading(
            plan, selection.selected, tables, traded.evidence if traded else None, tried
        )
        if traded and traded is not standing:
            tables |= baseline_tables("", traded)
            optional["trading"]["baselines"] = baseline_facts(traded)
    if standing:
        optional |= {"baseline": strongest_facts(standing), "baselines": baseline_facts(standing)}
    if scores.raced:
        rounds = rounds_of(plan.folds)
        tables["race"] = race_table(scores)
        numbers = np.repeat(np.arange(1, len(rounds) + 1), list(map(len, rounds)))
        tables["splits"]["round"] = numbers[np.argsort(np.concatenate(rounds))]
        optional["race"] = {"rounds": len(rounds), "left": len(tables["race"]), "grid_fits": plan.fits}
    if plan.sealed_from is not None:
        optional["sealed"] = {"start": plan.table.timeline.describe(plan.sealed_from), "opened": False}
    for name, result in run.results.items():
        tables |= result.tables
        optional |= {name: result.facts.as_dict()} if result.facts else {}
    if overfitting := _overfitting(
        scores if plan.folds.scheme.forward else forward.scores if forward else None
    ):
        optional["overfitting"] = overfitting
    described, ranking = describe(plan, run.sweep.fallbacks), tables["candidates"]
    trading = TradingFacts.model_validate(plain(optional["trading"])) if "trading" in optional else None
    summary = {
        "format": FORMAT,
        "name": plan.study.name,
        "verdict": judged.verdict,
        "p_value": judged.p_value,
        "reasons": list(
            reasons(judged, run.findings, decay, standing, traded, trading, plan.folds.scheme.by_entity)
        ),
        "metric": plan.metrics[0],
        **user_metric_facts(plan.context.scorer),
        "headline": _headline(selection, tables.get("chronology", pd.DataFrame({"value": []}))),
        "winner": _winner(plan, selection),
        "selected": selection.selected,
        "ties": [tie for tie in ranking["candidate"][ranking["tied"]] if tie != selection.selected],
        "decay": decay.found,
        "decay_test": {key: value for key, value in asdict(decay).items() if key != "found"},
        "rows": len(plan.inputs.table) + plan.table.unlabelled,
        "splits": len(plan.folds),
        "paths": len(plan.folds.paths),
        "candidates": len(plan.candidates),
        "trials": run.entry.trials,
        "multiple_testing": tried.facts(judged.headline_p_value),
        "fits": {
            "requested": scores.fitted.sum(),
            "reused": run.sweep.reused,
            "failed": len(scores.failures),
        },
        "seconds": run.seconds
        | {"cluster": run.executor.waited, "sweep": run.sweep.seconds}
        | {name: result.seconds for name, result in run.results.items() if result.seconds is not None},
        **optional,
        "persistent_features": judged.persistent,
        "audit": [asdict(finding) for finding in run.findings],
        "notes": _notes(run, [FitMethod(**method) for method in described["ways"]]),
        **described,
        "tables": list(tables),
        **({"model": model_card | {"verdict": judged.verdict}} if model_card else {}),
    }
    if plan.context.scorer.trader:
        plan.context.scorer.trader.make_room()
    saved = SavedTables.of(
        with_entity_parts(tables, plan.table.entity_parts), plan.table.features.numbers.nbytes
    )
    return SavedRun(Summary.model_validate(plain(summary)).as_dict(), saved)


def _notes(run: Run, methods: list[FitMethod]) -> list[str]:
    undecided = run.selection.method == "single" and run.selection.scores.eligible().sum() > 1
    notes = [
        *([no_choice_note(run.plan.metrics[0])] if undecided else []),
        *([_NO_SEGMENTS] if run.study.segments and not run.selection.headline else []),
        *run.notes,
        *undefined_notes(run.plan.context.scorer, run.selection.scores),
        *run.executor.notes(),
        *fallback_notes(methods, len(run.plan.folds)),
    ]
    return [hide_in_text(note) for note in notes]


def _headline(selection: Selection, chronology: pd.DataFrame) -> dict[str, Any]:
    evidence = selection.headline_evidence
    headline = tested(evidence) | {
        "method": selection.method,
        "periods": len(chronology),
        "unscored_periods": chronology["value"].isna().sum(),
    }
    if evidence is None:
        return headline
    scored = np.isfinite(evidence.score.value)
    rival = "the best constant forecast" if evidence.metric.searches_constant else "chance"
    return headline | {
        "baseline": evidence.constant.value if scored else None,
        "training_baseline": evidence.training_baseline,
        "tested_against": "the training rows' average" if evidence.by_correlation else rival,
        **({"correlation_p_value": evidence.correlation.p_value} if evidence.correlation else {}),
        "lead": evidence.lead.value,
        **{f"gain_{end}": evidence.gain_interval()[end] for end in ("low", "high")},
        "test": "correlation" if evidence.by_correlation else "lead",
        "detectable": evidence.detectable if scored else None,
        "degrees": evidence.score.degrees,
    }


def _winner(plan: Plan, selection: Selection) -> dict[str, Any]:
    candidate, scores = plan.candidates[selection.selected], selection.scores
    means = {name: scores.means(number)[selection.selected] for number, name in enumerate(plan.metrics)}
    score = selection.evidence_beside_headline.interval()
    return {"model": candidate.model, "params": candidate.params, **score, "split_means": means}


def _trading(
    plan: Plan, selected: int, tables: Tables, headline: Evidence | None, tried: MultipleTesting
) -> dict[str, Any]:
    trader = plan.context.traders[selected]
    rivals = tables["candidates"][TRADING_METRIC].to_numpy()[plan.selectable]
    per_year = trader.rules.periods_per_year or 1
    return {
        **trader.rules.model_dump(
            include={"hold", "rebalance", "lag", "cost_bps", "borrow_bps", "periods_per_year"}
        ),
        **(_varied_rules(plan, selected) if plan.study.varied_rules else {}),
        "headline": tested(headline),
        **({"tear_sheet": tear_sheet(tables, per_year)} if "headline_returns" in tables else {}),
        "winner": tables["trading"][_WINNER_MEANS].mean().to_dict(),
        **sharpe_tests(tables, per_year, rivals, tried),
    }


def _varied_rules(plan: Plan, selected: int) -> dict[str, Any]:
    """With the selected candidate's values of the rules that the summary's `study` would otherwise give."""
    own = public_study(with_settings(plan.study, plan.candidates[selected].rules))["trading"]
    return {
        "varied": [key.removeprefix("trading.") for key in plan.study.varied_rules],
        "position": own.get("position", "sign"),
        "target_volatility": own.get("target_volatility"),
    }


def _overfitting(forward: Scoreboard | None) -> dict[str, Any] | None:
    # The candidates that a race keeps longest were chosen by these very scores.
    if forward is None or not forward.finished()[forward.eligible()].all():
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
