"""What samplers, rankers and a floor ask of a study, settled before any fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.fitting import traits
from backfold.metrics.correlation import RANK_IC
from backfold.metrics.metric import Metric
from backfold.metrics.registry import METRICS
from backfold.study.candidates import Candidate
from backfold.study.estimators import children, is_ranker, is_resampling_pipeline, is_sampler, parts
from backfold.study.spec import StudySpec
from backfold.study.trading import POSITIONS
from backfold.study.trading_axes import POSITION


def check_parts(model: str, estimator: Any, table: Table) -> None:
    if table.floor is not None:
        _check_floor(model, estimator, table.floor, float(np.nanmin(table.target)))
    for part in parts(estimator):
        if hasattr(part, "steps"):
            _check_steps(f"models.{model}", part, table)
        if is_ranker(part) and len(table.timeline.steps) == len(table):
            raise InputError(
                f"models.{model}: {type(part).__name__} ranks the rows of a time step, and each step has one "
                "row. Use a table with several entities at each time, or a regressor."
            )


def _check_floor(model: str, estimator: Any, floor: float, least: float) -> None:
    if _holds_ranker(estimator):
        raise InputError(
            f"models.{model} is a ranker, whose scores only order rows, and `data.floor` would tie the low "
            "ones. Remove `data.floor`."
        )
    if least < floor:
        raise InputError(
            f"`data.floor` is {floor:g}, but the target goes down to {least:g}. Remove or lower the floor, "
            "or correct those rows."
        )


def _check_steps(where: str, pipeline: Any, table: Table) -> None:
    steps = [step for _, step in pipeline.steps]
    for position, step in enumerate(steps[:-1]):
        name = f"{where}: {type(step).__name__}"
        if step in (None, "passthrough") or hasattr(step, "transform"):
            continue
        if not is_sampler(step):
            raise InputError(f"{name} cannot transform, so it can only be the last step.")
        if not is_resampling_pipeline(pipeline):
            raise InputError(
                f"{name} is a sampler, which scikit-learn's pipeline cannot hold. Use imblearn.pipeline's; "
                "in a study file, list the sampler in `steps`."
            )
        if traits.selects_rows(step):
            continue
        if table.weighted:
            raise InputError(
                f"{name} makes new rows, which have no weights. Use a sampler that selects rows, such as "
                "RandomOverSampler, or the model's `class_weight`; or remove the weights from `data`."
            )
        for later in parts(*steps[position + 1 :]):
            if traits.takes_intervals(later) or traits.timed_methods(later) or traits.takes_sample(later):
                raise InputError(
                    f"{name} makes new rows, which have no times, and {type(later).__name__} needs them. "
                    "Put the sampler after it, or inside it."
                )


def with_ranking_metric(study: StudySpec, candidates: Sequence[Candidate]) -> StudySpec:
    """A study with a ranker selects by rank IC, unless it names its metrics."""
    if study.metrics or not _rankers(candidates):
        return study
    return study.model_copy(update={"metrics": (RANK_IC.name,)})


def ranker_notes(study: StudySpec, candidates: Sequence[Candidate], metrics: Sequence[Metric]) -> list[str]:
    """Says what reads the level of a ranker's scores."""
    readers = [
        f"the metric {one.name}"
        for one in metrics
        if one in METRICS and not (one.uses_signal or one.needs_trading)
    ]
    if study.trading:
        used = [
            one.rules.get(POSITION, study.trading.position)
            for one in candidates
            if _holds_ranker(one.estimator)
        ]
        readers += [
            f"the position rule {rule}" for rule in POSITIONS if rule in used and rule != "long_short"
        ]
    if not (readers and (rankers := _rankers(candidates))):
        return []
    return [
        f"The scores of the ranker {rankers[0]} only order the rows of a time step, but their level matters "
        f"to {' and '.join(readers)}. Score it by rank_ic, and trade it by long_short or by top and bottom."
    ]


def _rankers(candidates: Sequence[Candidate]) -> list[str]:
    return [one.model for one in candidates if _holds_ranker(one.estimator)]


def _holds_ranker(estimator: Any) -> bool:
    return is_ranker(estimator) or any(map(_holds_ranker, children(estimator)))
