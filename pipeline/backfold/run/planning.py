"""From inputs to folds, families of candidates, and keys."""

from dataclasses import replace
from typing import Any

import numpy as np

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.fitting.batch import Context
from backfold.fitting.planner import plan_families
from backfold.metrics.outcomes import constant_forecast
from backfold.metrics.scorer import DEFAULT_METRIC, Scorer
from backfold.splits.cutting import cut
from backfold.splits.folds import Folds
from backfold.splits.sealed import cut_sealed, seal_start
from backfold.store.digest import digest
from backfold.store.fingerprint import Fingerprints
from backfold.store.keys import Keys
from backfold.study.spec import POSITIONS, StudySpec
from backfold.study.usercode import import_function
from backfold.sweep.plan import Inputs, Plan, check_size
from backfold.trading.sides import class_directions
from backfold.trading.simulation import Trader, periods_per_year


def make_plan(inputs: Inputs, opening: bool = False) -> Plan:
    """With `opening`, the plan of the one fold that tests the sealed period."""
    study, table, scheme = inputs.study, inputs.table, inputs.study.split
    sealed_from = seal_start(table.timeline, scheme.sealed) if scheme.sealed else None
    if opening:
        folds = cut_sealed(scheme, table.timeline, sealed_from, study.seed)
    else:
        table = table if sealed_from is None else table.before(sealed_from)
        folds = cut(scheme, table.timeline, study.seed)
    _check_weighed(table, folds)
    check_size(len(folds) * len(inputs.candidates))
    metrics = study.metrics or (DEFAULT_METRIC[table.task],)
    trader = _trader(study, table, folds, sealed_from)
    if trader and metrics[0] == "net_sharpe":
        folds = replace(folds, score_end=np.maximum(table.timeline.end, trader.closing_times()))
    names = tuple(dict.fromkeys(metrics + ("net_sharpe",) * bool(trader)))
    scorer = Scorer(table, names, trader, _directions(study, table, names))
    classifiers = inputs.candidates if table.classes is not None else ()
    scorer.check([one.model for one in classifiers if not hasattr(one.estimator, "predict_proba")])
    if trader and callable(trader.position):
        _try_positions(scorer, trader, folds)
    estimators = tuple(candidate.estimator for candidate in inputs.candidates)
    families = plan_families(estimators, table, study.sharing)
    fingerprints = Fingerprints()
    methods = {member: family.method for family in families for member in family.members}
    return Plan(
        inputs=inputs,
        context=Context(table, estimators, families, scorer, scheme),
        folds=folds,
        metrics=metrics,
        keys=Keys(scorer, scheme, fingerprints),
        candidate_keys=[
            digest(fingerprints.of(one), methods[number]) for number, one in enumerate(estimators)
        ],
        sealed_from=sealed_from,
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
