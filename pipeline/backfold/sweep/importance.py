"""The importance check: permutation importance out of sample, in each test block of the first path."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.cluster.dispatch import call_each
from backfold.data.arrays import distinct
from backfold.data.table import Table
from backfold.errors import BackfoldError
from backfold.fitting.batch import quiet_single_thread
from backfold.fitting.fold_data import has_one_class
from backfold.fitting.jobs import Context
from backfold.fitting.predicting import floored, forecast_with
from backfold.fitting.traits import needs_names
from backfold.splits.rows import Rows
from backfold.study.secrets import hide_in_text
from backfold.sweep.executor import Executor

_MOST_REPEATS, _ROWS_TO_REPEAT = 5, 20_000
_FEWEST_STEPS = 20


@dataclass(frozen=True, eq=False)
class _Task:
    candidate: int
    train: Rows
    """The split's, which the metric's scales come from."""
    window: Rows
    """Those of them that the candidate is fitted on."""
    blocks: dict[int, Rows]
    seed: int


def importance_table(executor: Executor, candidate: int) -> pd.DataFrame:
    """`feature`, `start`, `end`, `importance`: the first metric's fall with the feature permuted."""
    plan = executor.plan
    if (winner := plan.candidates[candidate]).unfitted:
        raise BackfoldError(f"The selected model, {winner.model}, is not fitted on features.")
    folds, names = plan.folds, plan.context.table_of(candidate).features.names
    by_split: dict[int, dict[int, Rows]] = {}
    for block in folds.path_blocks.tolist():
        rows = replace(folds.blocks[block].rows, labelled=not plan.context.scorer.metrics[0].needs_trading)
        by_split.setdefault(folds.paths[0, block], {})[block] = rows
    seed = plan.study.seed
    tasks = [
        _Task(candidate, folds.folds[split].train, folds.train_rows(split, winner.view.window), blocks, seed)
        for split, blocks in by_split.items()
    ]
    by_block: dict[int, np.ndarray] = {}
    for result in call_each(executor.runner(), _importances, tasks):
        if isinstance(result, str):
            raise BackfoldError(f"The winner failed on permuted rows: {result}")
        by_block |= result
    blocks, times = [folds.blocks[block] for block in sorted(by_block)], plan.table.timeline.clock.times
    return pd.DataFrame(
        {
            "feature": np.repeat(names, len(blocks)),
            "start": times(np.tile([block.first for block in blocks], len(names))),
            "end": times(np.tile([block.last for block in blocks], len(names))),
            "importance": np.column_stack([by_block[block] for block in sorted(by_block)]).ravel(),
        }
    )


def _importances(context: Context, task: _Task) -> dict[int, np.ndarray] | str:
    """For each block, each feature's importance; or the cause of a failure."""
    table, estimator = context.table_of(task.candidate), context.estimators[task.candidate]
    named, train = needs_names(estimator, table.features), task.window.index(table.timeline)
    if has_one_class(table, train):
        # The sweep predicts the one class there, whatever the features.
        return {block: np.zeros(len(table.features.dtypes)) for block in task.blocks}
    try:
        with quiet_single_thread(context):
            model = context.fit(task.candidate, train)
            return {block: _block_importances(context, task, block, model, named) for block in task.blocks}
    except Exception as error:
        return hide_in_text(f"{type(error).__name__}: {error}")


def _block_importances(context: Context, task: _Task, block: int, model: Any, named: bool) -> np.ndarray:
    table = context.table_of(task.candidate)
    index = task.blocks[block].index(table.timeline)
    outcomes, metric = (
        context.scorer_of(task.candidate).outcomes(index, task.train),
        context.scorer.metrics[0],
    )
    timeline = table.timeline.take(index)
    rows_at = table.features.frame if named else table.features.matrix

    def score(features: Any) -> float:
        forecast = floored(forecast_with(model, features, table.classes, timeline), table.floor)
        return metric.score(outcomes, forecast[None])[0]

    intact, random = rows_at(index), np.random.default_rng([task.seed, block])
    # A block of one entity has no other value of a feature that is fixed for each.
    pool = np.arange(len(table)) if context.scheme.by_entity else _pool(table, index)
    scores = np.empty((int(np.clip(_ROWS_TO_REPEAT // len(index), 1, _MOST_REPEATS)), intact.shape[1]))
    for repeat in scores:
        others = rows_at(random.permutation(pool)[: len(index)])
        for column, name in enumerate(table.features.names):
            permuted, where = intact.copy(), name if named else np.s_[:, column]
            permuted[where] = others[where]
            repeat[column] = score(permuted)
    return (score(intact) - scores).mean(axis=0)


def _pool(table: Table, index: np.ndarray) -> np.ndarray:
    """The block's rows. A very short block has little to permute, so the time steps before it are added."""
    timeline = table.timeline
    if len(distinct(timeline.time[index])) >= _FEWEST_STEPS:
        return index
    last = int(timeline.steps.searchsorted(timeline.time[index[-1]]))
    start = timeline.time.searchsorted(timeline.steps[max(last - _FEWEST_STEPS + 1, 0)])
    earlier = Rows(np.array([[min(start, index[0]), index[-1] + 1]]), labelled=True)
    return np.union1d(earlier.index(timeline), index)
