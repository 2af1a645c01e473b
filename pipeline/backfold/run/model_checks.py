"""Refuses, before any fit, the samplers and rankers that could not be fitted on a table."""

from typing import Any

from backfold.data.table import Table
from backfold.errors import InputError
from backfold.fitting import traits
from backfold.study.estimators import is_ranker, is_resampling_pipeline, is_sampler, parts


def check_parts(model: str, estimator: Any, table: Table) -> None:
    for part in parts(estimator):
        if hasattr(part, "steps"):
            _check_steps(f"models.{model}", part, table)
        if is_ranker(part) and len(table.timeline.steps) == len(table):
            raise InputError(
                f"models.{model}: {type(part).__name__} ranks the rows of a time step, and each step has one "
                "row. Use a table with several entities at each time, or a regressor."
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
