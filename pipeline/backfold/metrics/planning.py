"""Makes a study's scorer, and refuses before any fit what could not be scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.metrics.metric import Metric
from backfold.metrics.outcomes import SCALE, Outcomes, constant_forecast
from backfold.metrics.registry import DEFAULT_METRIC, metric_named
from backfold.metrics.scorer import Scorer
from backfold.metrics.sklearn_scorers import SklearnScorer
from backfold.metrics.user_function import UserFunction
from backfold.metrics.user_metrics import user_function
from backfold.splits.folds import Folds
from backfold.study.candidates import Candidate
from backfold.study.spec import StudySpec
from backfold.trading.positions import check_causal
from backfold.trading.sides import class_directions
from backfold.trading.simulation import Trader


def make_scorer(
    study: StudySpec, table: Table, folds: Folds, traders: Sequence[Trader], candidates: Sequence[Candidate]
) -> tuple[Scorer, list[str]]:
    """With what the summary should say of its metrics."""
    names: list[str] = []
    functions: list[UserFunction] = []
    notes: list[str] = []
    for entry in study.metrics or (DEFAULT_METRIC[table.task],):
        if isinstance(entry, str):
            names.append(metric_named(entry, table.task).name)
        else:
            function, said = user_function(entry, table, study.folder, not names, names)
            names, functions, notes = [*names, function.name], [*functions, function], notes + said
    scorer = Scorer(table, tuple(dict.fromkeys(names)), next(iter(traders), None), functions=tuple(functions))
    for metric in scorer.metrics:
        _check_metric(metric, scorer, candidates)
        if metric.needs_entities and folds.scheme.by_entity:
            raise InputError(
                f"The metric {metric.name} ranks entities at each time, and by_entity has no common clock. "
                "Choose another metric or scheme."
            )
        if metric.scaled and folds.scheme.by_entity:
            raise InputError(
                f"The metric {metric.name} takes each entity's scale from its training rows, and under "
                "by_entity a test entity has none. Use mae or wape."
            )
    if (varied := study.varied_rules) and not scorer.metrics[0].needs_trading:
        raise InputError(
            f"{varied[0]} varies, but the first metric, {scorer.names[0]}, is the same under any trading "
            "rules, so it cannot choose between them. Put net_sharpe first in `metrics`."
        )
    scorer = replace(scorer, directions=_directions(study, scorer))
    for trader in dict.fromkeys(traders):
        if callable(trader.rules.position):
            _try_positions(scorer, trader, folds)
    return scorer, notes + _about_scales(scorer, folds)


def _about_scales(scorer: Scorer, folds: Folds) -> list[str]:
    """Says how many test rows MASE and RMSSE leave out."""
    notes, timeline = [], scorer.table.timeline
    for metric in (metric for metric in scorer.metrics if metric.scaled):
        lacking = tested = 0
        for split, fold in enumerate(folds.folds):
            index = replace(folds.test_rows(split), labelled=True).index(timeline)
            missing = np.isnan(scorer.error_scales(fold.train)[SCALE + metric.name])
            lacking += (
                missing[0] * len(index) if timeline.entity is None else missing[timeline.entity[index]].sum()
            )
            tested += len(index)
        cause = "their series has no two training rows a season apart whose values differ"
        if lacking == tested:
            raise InputError(
                f"The metric {metric.name} can score no test rows, because {cause}. Check the season, "
                "or use mae or wape, which also suit entities that are never trained on."
            )
        if lacking:
            notes.append(
                f"{metric.name} leaves out {100 * lacking / tested:.2g}% of the test rows, because {cause}."
            )
    return notes


def _check_metric(metric: Metric, scorer: Scorer, candidates: Sequence[Candidate]) -> None:
    table, name = scorer.table, metric.name
    if metric.needs_trading and scorer.trader is None:
        raise InputError(f"The metric {name} needs a `trading` section.")
    if metric.needs_entities and len(table.timeline.entities) < 2:
        raise InputError(f"The metric {name} compares entities at each time, so it needs `data.entity`.")
    if isinstance(metric.formula, SklearnScorer):
        try:
            metric.formula.call(*_probe(table))
        except (TypeError, ValueError) as error:
            raise InputError(f"The metric {name} cannot score this {table.task} target: {error}") from None
    for candidate in candidates if table.task in metric.needs_probabilities else ():
        if not hasattr(candidate.estimator, "predict_proba"):
            raise InputError(
                f"The metric {name} needs probabilities, and the model {candidate.model} has no "
                "predict_proba. Wrap it in CalibratedClassifierCV, or use a metric such as accuracy."
            )


def _probe(table: Table) -> tuple[Outcomes, np.ndarray]:
    """A few rows that span the target's range, with forecasts that are sometimes right."""
    if table.classes is None:
        target = np.linspace(np.nanmin(table.target), np.nanmax(table.target), 4)
        forecast = target[None, [1, 1, 3, 2]]
    else:
        count = len(table.classes)
        target = np.tile(np.arange(count), 3)
        predicted = np.r_[target[count:], np.roll(target[:count], 1)]
        forecast = np.stack(
            [constant_forecast((np.eye(count)[label] + 1) / (count + 1)) for label in predicted], 1
        )
    ones = np.ones(len(target))
    weight = None if table.weight is None and not table.by_uniqueness else ones
    return Outcomes(target, weight, np.arange(len(target)), ones, ones), forecast


def _directions(study: StudySpec, scorer: Scorer) -> tuple[float, ...] | None:
    table = scorer.table
    sides = (study.trading.long_class, study.trading.short_class) if study.trading else (None, None)
    if table.classes is None and sides != (None, None):
        raise InputError("`long_class` and `short_class` have no effect on regressors. Remove them.")
    # A rank correlation with two classes is the same whichever of them is the rise.
    if table.classes is None or not (study.trading or (scorer.uses_signal and table.task == "multiclass")):
        return None
    return tuple(class_directions(table.classes, *sides).tolist())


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
    sections = trader.decisions.cross_sections(index)
    if callable(function := trader.rules.position) and len(sections.step):
        check_causal(function, trader.position_frame(sections, outcomes.signals(forecast[None]), 0))
