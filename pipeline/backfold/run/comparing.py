"""One candidate under every scheme."""

from typing import Any

import numpy as np
import pandas as pd

from backfold.checks.shuffled import shuffled_paths
from backfold.cluster.progress import Progress
from backfold.errors import BackfoldError, ClusterLost
from backfold.run.loading import load_inputs
from backfold.run.planning import make_plan
from backfold.splits.cutting import cut
from backfold.splits.schemes import comparable
from backfold.stats.evidence import weigh
from backfold.stats.inference import Estimate
from backfold.stats.paths import Paths, always
from backfold.study.scheme import Scheme
from backfold.study.spec import StudySpec
from backfold.sweep.executor import Executor

SHUFFLED = "shuffled k-fold"


def compare_schemes(study: StudySpec, data: Any = None, progress: Progress | None = None) -> pd.DataFrame:
    """A row for each scheme: `scheme`, `splits`, `value`, `low`, `high`, `note`, and the
    `start` and `end` of the rows that it tests.

    `attrs` has the `metric`, and the `model` and `params` of the study's best candidate.
    """
    planned = make_plan(load_inputs(study, data))
    records = []
    with Executor(planned, progress) as executor:
        several = len(planned.candidates) > 1
        candidate = executor.sweep("Sweep", planned.folds).run().selected() if several else 0
        schemes = comparable(planned.folds.scheme, planned.table.timeline)
        schemes[SHUFFLED] = {}
        for name, keys in schemes.items():
            try:
                row = _purged(executor, candidate, keys) if keys else _shuffled(executor, candidate)
            except ClusterLost:
                raise
            except BackfoldError as error:
                row = {"splits": 0, "value": np.nan, "low": np.nan, "high": np.nan, "note": str(error)}
            records.append({"scheme": name, **row})
    table, chosen = pd.DataFrame(records), planned.candidates[candidate]
    if not table["splits"].any():
        raise BackfoldError(table["note"][0])
    table.attrs = {
        "name": planned.study.name,
        "metric": planned.metrics[0],
        "model": chosen.model,
        "params": chosen.params,
    }
    return table


def _purged(executor: Executor, candidate: int, keys: dict[str, Any]) -> dict[str, Any]:
    planned = executor.plan
    own = planned.folds.scheme
    folds = cut(
        own if keys["scheme"] == own.scheme else Scheme.checked(keys),
        planned.table.timeline,
        planned.study.seed,
    )
    if trader := planned.context.scorer_of(candidate).trader:
        trader.check_trades_close(folds)
    (paths,) = executor.predict(folds, always(folds, candidate))
    return _row(paths, weigh(paths, planned.metrics[0]).interval(), "")


def _shuffled(executor: Executor, candidate: int) -> dict[str, Any]:
    """With the error bar that its users would draw: the spread of its folds."""
    paths, scorer = shuffled_paths(executor, candidate), executor.plan.context.scorer
    (outcomes, forecast), metric, splits = next(iter(paths)), scorer.metrics[0], len(paths.folds)
    member = paths.by_row(0, np.arange(splits))
    each = [
        metric.score(outcomes.take(member == split), forecast[None, :, member == split])[0]
        for split in range(splits)
    ]
    found = Estimate(
        float(metric.score(outcomes, forecast[None])[0]), np.std(each, ddof=1) / splits**0.5, splits - 1
    )
    note = "Leaks: only a baseline, to show how far shuffling inflates the score."
    return _row(paths, found.interval(*metric.bounds), note)


def _row(paths: Paths, score: dict[str, float], note: str) -> dict[str, Any]:
    timeline = paths.folds.timeline
    start, end = timeline.clock.times(timeline.time[[(index := paths.labelled.index).min(), index.max()]])
    return {"splits": len(paths.folds), **score, "note": note, "start": start, "end": end}
