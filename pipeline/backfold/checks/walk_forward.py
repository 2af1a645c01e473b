"""Repeats the search on expanding windows, which train on the past only."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from backfold.checks.base import Check, CheckResult
from backfold.errors import BackfoldError, InputError
from backfold.splits.cutting import cut
from backfold.splits.folds import Folds, Layout
from backfold.splits.overlap import OverlapCheck
from backfold.stats.tables import (
    baseline_tables,
    chronology_tables,
    forecast_tables,
    path_tables,
    scored_returns_tables,
    searched_constant_tables,
)
from backfold.stats.verdict import tested
from backfold.store.summary import Number, TestedScore
from backfold.study.scheme import Scheme

if TYPE_CHECKING:
    import numpy as np

    from backfold.data.timeline import Timeline
    from backfold.sweep.executor import Executor
    from backfold.sweep.plan import Plan
    from backfold.sweep.selection import Selection

_MOST_SPLITS = 9
# Rows x features x candidates. Below it, the refits are quick and a small table needs them all.
_COSTLY = 10**6


class WalkForwardFacts(TestedScore):
    splits: int
    start: str | None = None
    headline_on_same_rows: Number = None


class WalkForward(Check):
    title = "walk-forward"

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.folds: Folds | None = None
        own = plan.folds
        if own.scheme.by_entity and "checks" in plan.study.changed():
            self.obstacle = "Under by_entity the entities share no clock to walk along."
        if own.scheme.forward or own.scheme.by_entity:
            return
        try:
            starts = _doubling_starts(own) if _is_costly(plan) else []
            folds = (
                _doubling(own, starts, plan.study.seed) if len(starts) > 1 else _even(own, plan.study.seed)
            )
            self.folds = replace(folds, score_end=own.score_end)
        except InputError as error:
            self.obstacle = str(error)
        else:
            OverlapCheck(own.timeline).check(self.folds, "Walk-forward split")

    def fits(self) -> int:
        return len(self.folds or ()) * len(self.plan.candidates)

    def run(self, executor: Executor, selection: Selection) -> CheckResult:
        from backfold.stats.ranking import period_score_table

        if self.folds is None:
            return CheckResult()
        scores = executor.sweep("Walk-forward", self.folds, "picks").run()
        for (_, candidate), cause in sorted(scores.failures.items()):
            if candidate == selection.selected:
                raise BackfoldError(f"The winner failed in it: {cause}")
        forward, name = executor.select(scores, selection.selected, baselines=selection.counting), self.name
        against = forward.winner_against(selection.strongest)
        facts = WalkForwardFacts(**tested(forward.headline_evidence), splits=len(self.folds))
        tables = {
            **chronology_tables(name, forward.winner, against),
            **forecast_tables(f"{name}_winner_", against.planned, against.paths, against.metric),
            **searched_constant_tables(f"{name}_winner_", forward.winner, forward.winner_evidence),
            **path_tables(f"{name}_winner", forward.winner),
            f"{name}_period_scores": period_score_table(scores, scores.period_scores()),
        }
        if (paths := forward.headline) and forward.standing:
            tables |= path_tables(name, paths) | baseline_tables(f"{name}_", forward.standing)
            timeline, same_rows = self.folds.timeline, None
            shared = selection.headline.within(paths) if selection.headline else None
            if shared and len(shared.labelled.index) == len(paths.labelled.index):
                returns, found = scored_returns_tables("headline_same_rows", shared, self.plan.metrics[0])
                tables, same_rows = tables | returns, found[self.plan.metrics[0]]
            start = timeline.describe(timeline.time[paths.labelled.index[0]])
            facts = facts.updated(start=start, headline_on_same_rows=same_rows)
        return CheckResult(facts, tables, forward=forward)


def _is_costly(plan: Plan) -> bool:
    """By the study alone, so that neither timings nor `sharing` can change a figure."""
    from backfold.study.estimators import steps_of

    fitted = [
        steps_of(one.estimator)[-1] for one in plan.candidates if not one.unfitted and one.shares_fit is None
    ]
    costly = sum(not type(model).__module__.startswith("sklearn.linear_model") for model in fitted)
    return costly * len(plan.inputs.table) * len(plan.table.features.names) >= _COSTLY


def _even(own: Folds, seed: int) -> Folds:
    splits = max(2, min(own.blocks[-1].group, _MOST_SPLITS))
    keys = {key: getattr(own.scheme, key) for key in ("purge", "embargo", "unseen")}
    return cut(Scheme.checked({"scheme": "expanding", "splits": splits, **keys}), own.timeline, seed)


def _doubling_starts(own: Folds) -> list[Any]:
    """When each window begins: the last one with the last split's test, each other with half the groups."""
    starts = own.group_starts
    group = len(starts) - len({own.blocks[block].group for block in own.folds[-1].blocks})
    halved = (group >> times for times in range(group.bit_length()))
    return sorted(starts[one] for one in halved if one * (_MOST_SPLITS + 1) >= len(starts))


def _doubling(own: Folds, starts: list[Any], seed: int) -> Folds:
    """The study's embargo follows a test, so it is left out, and the sweep's fits serve the last window."""

    def windows(scheme: Scheme, timeline: Timeline, steps: np.ndarray, seed: int) -> Layout:
        edges = [*timeline.time.searchsorted(starts).tolist(), len(timeline)]
        return Layout.of_windows(list(pairwise(edges)), [(0, edge) for edge in edges[:-1]])

    keys = {key: getattr(own.scheme, key) for key in ("purge", "unseen")}
    return cut(Scheme.checked({"scheme": "expanding", **keys}), own.timeline, seed, lay_out=windows)
