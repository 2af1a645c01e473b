"""Outcomes, forecasts and the baseline's through time, in few enough rows to draw."""

import numpy as np
import pandas as pd

from backfold.data.arrays import run_starts
from backfold.metrics.outcomes import VALUE
from backfold.stats.baselines.comparing import Standing
from backfold.stats.paths import Paths

_MOST_POINTS = 150


def forecast_series(standing: Standing) -> dict[str, pd.DataFrame]:
    """Of a regression's first path, on the rows that it shares with its strongest baseline.

    `view` is `whole` for means over equal stretches of the record. If those are longer than a time step,
    `latest` has the last steps one by one.
    """
    # The baselines of a trading metric hold positions, and forecast nothing.
    traded = standing.evidence.metric.needs_trading
    rival = standing.constant if traded else standing.strongest
    paths = rival.model_paths.labelled
    if paths.scorer.table.classes is not None or paths.folds.scheme.by_entity or not paths.size:
        return {}
    outcomes = paths.outcomes(0)
    columns = {"outcome": outcomes.target, "forecast": paths.forecast(0)[VALUE]}
    if rival.paths is not None:
        columns["baseline"] = rival.paths.labelled.forecast(0)[VALUE]
    elif not traded and (best := standing.evidence.baselines.get("best_constant")) is not None:
        columns["baseline"] = np.broadcast_to(best[VALUE, 0], paths.size)
    steps = run_starts(outcomes.step)
    views = {"whole": steps[:: -(-len(steps) // _MOST_POINTS)]}
    if len(steps) > _MOST_POINTS:
        views["latest"] = steps[-_MOST_POINTS:]
    parts = [_means(paths, columns, view, starts) for view, starts in views.items()]
    return {"forecast_series": pd.concat(parts, ignore_index=True)}


def _means(paths: Paths, columns: dict[str, np.ndarray], view: str, starts: np.ndarray) -> pd.DataFrame:
    timeline, stops = paths.folds.timeline, np.r_[starts[1:], paths.size]
    first, last = (timeline.clock.times(timeline.time[paths.index[at]]) for at in (starts, stops - 1))
    means = {
        name: np.add.reduceat(one, starts, dtype=float) / (stops - starts) for name, one in columns.items()
    }
    return pd.DataFrame({"view": view, "start": first, "end": last, "rows": stops - starts, **means})
