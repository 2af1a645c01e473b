"""The second stage: folds, families and keys. Whatever can be refused is refused here, before any fit."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.fitting.batch import Context
from backfold.fitting.planner import plan_families
from backfold.metrics.outcomes import constant_forecast
from backfold.metrics.scorer import DEFAULT_METRIC, Scorer
from backfold.run.loading import Loaded
from backfold.splits.cutting import cut, cut_inner
from backfold.splits.folds import Folds
from backfold.splits.sealed import cut_sealed, seal_start
from backfold.store.digest import digest
from backfold.store.fingerprint import Fingerprints
from backfold.store.keys import Keys
from backfold.study.candidates import Candidate
from backfold.study.scheme import Scheme
from backfold.study.spec import POSITIONS, StudySpec
from backfold.study.usercode import import_function
from backfold.trading.sides import class_directions
from backfold.trading.simulation import Trader, periods_per_year

MAX_FITS = 5_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    loaded: Loaded
    context: Context
    folds: Folds
    metrics: tuple[str, ...]
    """Those that were asked for. With trading, the scorer also has the net Sharpe ratio."""
    keys: Keys
    candidate_keys: list[bytes]
    inner: tuple[Folds, ...]
    """With the nested check, each split's inner folds."""
    walk_forward: Folds | None
    sealed_from: Any
    """The tick at which the sealed period begins, or None."""
    notes: tuple[str, ...]
    seconds: float

    @property
    def study(self) -> StudySpec:
        return self.loaded.study

    @property
    def table(self) -> Table:
        """Without the sealed period."""
        return self.context.table

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return self.loaded.candidates

    @cached_property
    def fits(self) -> int:
        return len(self.folds) * len(self.candidates)


def plan(loaded: Loaded, opening: bool = False) -> Plan:
    """With `opening`, the plan of the one fold that tests the sealed period."""
    began, study, table = time.perf_counter(), loaded.study, loaded.table
    scheme, seed, notes = study.split, study.seed, list[str]()
    sealed_from = seal_start(table.timeline, scheme.sealed) if scheme.sealed else None
    if opening:
        folds = cut_sealed(scheme, table.timeline, sealed_from, seed)
    else:
        table = table if sealed_from is None else table.before(sealed_from)
        folds = cut(scheme, table.timeline, seed)
    _check_weighed(table, folds)
    reruns = 1 + study.permutations * ("permutation" in study.checks)
    _check_size(len(folds) * reruns, len(loaded.candidates))
    metrics = study.metrics or (DEFAULT_METRIC[table.task],)
    trader = _trader(study, table, folds, sealed_from)
    if trader and metrics[0] == "net_sharpe":
        folds = replace(folds, score_end=np.maximum(table.timeline.end, trader.closing_times()))
    inner: list[Folds] = []
    if "nested" in study.checks and not opening:
        for split in range(len(folds)):
            inner.append(cut_inner(folds, split, seed))
            _check_size(len(folds) * (reruns + len(inner[-1])), len(loaded.candidates))

    names = tuple(dict.fromkeys(metrics + ("net_sharpe",) * bool(trader)))
    scorer = Scorer(table, names, trader, _directions(study, table, names))
    classifiers = loaded.candidates if table.classes is not None else ()
    scorer.check([one.model for one in classifiers if not hasattr(one.estimator, "predict_proba")])
    if trader and callable(trader.position):
        _try_positions(scorer, trader, folds)

    estimators = tuple(candidate.estimator for candidate in loaded.candidates)
    families = plan_families(estimators, table, study.sharing)
    fingerprints = Fingerprints()
    ways = {member: family.method for family in families for member in family.members}
    return Plan(
        loaded=loaded,
        context=Context(table, estimators, families, scorer, scheme),
        folds=folds,
        metrics=metrics,
        keys=Keys(scorer, scheme, fingerprints),
        candidate_keys=[digest(fingerprints.of(one), ways[number]) for number, one in enumerate(estimators)],
        inner=tuple(inner),
        walk_forward=None if opening else _walk_forward(study, folds, notes),
        sealed_from=sealed_from,
        notes=tuple(notes),
        seconds=time.perf_counter() - began,
    )


def _check_size(splits: int, candidates: int) -> None:
    if splits * candidates > MAX_FITS:
        raise InputError(
            f"The study needs {splits * candidates:,} fits, its checks included; the limit is {MAX_FITS:,}. "
            "Use fewer candidates, splits or checks."
        )


def _check_weighed(table: Table, folds: Folds) -> None:
    if table.weight is None or table.weight.all():
        return
    for split, fold in enumerate(folds.folds):
        if not table.weight[fold.train.index(table.timeline)].any():
            raise InputError(
                f"Every training row of split {split} has a weight of 0. Drop those rows in `prepare`, "
                "or choose a scheme that trains on others."
            )


def _walk_forward(study: StudySpec, folds: Folds, notes: list[str]) -> Folds | None:
    scheme = study.split
    if "walk_forward" not in study.checks or scheme.forward:
        return None
    common = {key: getattr(scheme, key) for key in ("purge", "embargo", "unseen")}
    forward = Scheme.checked(
        {"scheme": "expanding", "splits": max(2, min(folds.blocks[-1].group, 9)), **common}
    )
    try:
        return replace(cut(forward, folds.timeline, study.seed), score_end=folds.score_end)
    except InputError as error:
        notes.append(f"The walk-forward check was left out. {error}")
        return None


def _directions(study: StudySpec, table: Table, metrics: tuple[str, ...]) -> tuple[float, ...] | None:
    sides = (study.trading.long_class, study.trading.short_class) if study.trading else (None, None)
    if table.classes is None and sides != (None, None):
        raise InputError("`long_class` and `short_class` have no effect on regressors. Remove them.")
    # A rank correlation with two classes is the same whichever of them is the rise.
    if table.classes is None or not (study.trading or ("rank_ic" in metrics and table.task == "multiclass")):
        return None
    return tuple(class_directions(table.classes, *sides).tolist())


def _trader(study: StudySpec, table: Table, folds: Folds, sealed_from: Any) -> Trader | None:
    if (rules := study.trading) is None:
        return None
    timeline, horizon = table.timeline, study.data.horizon
    hold = rules.hold or int(horizon.amount if horizon else 0)
    if hold + rules.lag >= len(timeline.steps):
        raise InputError(f"`hold` and `lag` outlast all {len(timeline.steps):,} time steps. Shorten them.")
    check_trades_close(folds, rules.lag, hold)
    position = (
        rules.position if rules.position in POSITIONS else import_function(rules.position, study.folder)
    )
    per_year = rules.periods_per_year
    if per_year is None and timeline.clock.dated:
        # The sealed period's ratio stands beside the others, so it is annualised as they are.
        steps = timeline.steps if sealed_from is None else timeline.steps[timeline.steps < sealed_from]
        per_year = periods_per_year(timeline.clock.times(steps))
    return Trader(table, position, hold, rules.lag, rules.cost_bps, per_year)


def check_trades_close(folds: Folds, lag: int, hold: int) -> None:
    timeline = folds.timeline
    for block in () if folds.scheme.forward else folds.blocks:
        closed = np.searchsorted(timeline.steps, block.last) + lag + hold
        # The first training row after the block learns the returns that follow its own step.
        resumed = np.searchsorted(timeline.steps, block.zone.last, "right")
        if closed > resumed and block.zone.last < timeline.time[-1]:
            raise InputError(
                f"A trade lasts {lag + hold} steps (`lag` {lag} + `hold` {hold}), which outlasts the "
                "purge and the embargo, so it would earn returns that the model trained on. "
                f"Lengthen `split.embargo` by {closed - resumed} steps or more, or shorten `hold`."
            )


def _try_positions(scorer: Scorer, trader: Trader, folds: Folds) -> None:
    """Runs the user's position function on made-up forecasts."""
    table, random = scorer.table, np.random.default_rng(0)
    index = folds.test_rows(0).index(table.timeline)[:5000]
    outcomes = scorer.outcomes(index, folds.folds[0].train)
    if table.classes is None:
        forecast = (random.normal(size=len(index)) * outcomes.scale)[None]
    else:
        chances = random.dirichlet(np.ones(len(table.classes)), len(index))
        forecast = np.stack([constant_forecast(row) for row in chances], axis=1)
    trader.check_positions_are_causal(outcomes, forecast)
