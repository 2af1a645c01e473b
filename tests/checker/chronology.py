"""The selected candidate's score in each window of time, its baseline's, and the lead so far."""

from dataclasses import replace

import numpy as np
import pandas as pd

from checker.inference import Estimate, most_degrees
from checker.influence import scored
from checker.metrics import defined_mean, score
from checker.rows import ticks


def check(run, compare):
    if run.by_entity:
        return compare.summary("headline", {"periods": 0, "unscored_periods": 0})
    _check_skill(run, compare)
    for name, result in (("chronology", "selected"), ("walk_forward", "walk_forward_winner")):
        if name not in run.tables:
            continue
        said, predictions, returns = run.tables[name], run.predictions(result), run.returns(f"{name}_window")
        windows = pd.DataFrame(
            _window(
                run,
                predictions[predictions["time"].between(start, end)],
                None if returns is None else returns[returns["window"] == number],
            )
            for number, (start, end) in enumerate(zip(said["start"], said["end"], strict=True))
        )
        lead = run.against_strongest(result)[2]
        compare.value(f"{name}.parquet has a baseline", "baseline" in said, lead is not None)
        if lead:
            windows["baseline"] = list(_baseline_scores(run, name, lead.baseline.predictions))
        compare.table(name, said, windows)
        compare.value(f"{name}.parquet, all rows", said["rows"].sum(), (predictions["path"] == 0).sum())
        if name == "chronology":
            compare.summary(
                "headline", {"periods": len(windows), "unscored_periods": windows["value"].isna().sum()}
            )


def _baseline_scores(run, name, predictions):
    returns = run.returns(f"{name}_baseline_window")
    for number, window in run.tables[name].iterrows():
        rows = predictions[predictions["time"].between(window["start"], window["end"])]
        paths = run.paths(rows, None if returns is None else returns[returns["window"] == number])
        yield defined_mean([score(run.metric, one) for one in paths])


def _check_skill(run, compare):
    """Each period earns its share of the lead, and its influence on that."""
    model, baseline, _ = run.against_strongest("selected")
    lead, rows = model.scored - baseline, model.paths[0]
    ends = [rows.time[0], *pd.Series(rows.time).groupby(rows.period).max().to_numpy()]
    curves = [
        np.r_[0, np.cumsum(influence + (value - influence.sum()) * rows.shares)]
        for value, influence in zip(lead.scores, lead.influence, strict=True)
    ]
    said, skill = run.tables["skill"], np.concatenate(curves)
    compare.column("skill.parquet path", said["path"], np.repeat(range(len(curves)), len(ends)))
    compare.column("skill.parquet time", ticks(said["time"]), np.tile(ends, len(curves)))
    # A running sum is only as exact as its largest term.
    size = np.nanmax([1, *np.abs(skill)])
    compare.column("skill.parquet skill", said["skill"] / size, skill / size)


def _window(run, predictions, returns):
    paths = run.paths(predictions, returns)
    steps = paths[0].steps
    parts = min(20, len(steps))
    period = np.searchsorted(steps[np.arange(parts) * len(steps) // parts], paths[0].time, "right") - 1
    found = scored(run.metric, [replace(rows, period=period) for rows in paths])
    degrees = (
        max(2, most_degrees(parts, len(steps), run.label_steps("selected", run.metric))) if parts > 3 else 0
    )
    return {
        "rows": len(period),
        **Estimate.of(found.value, found.influence.mean(axis=0), degrees).interval(run.metric),
        "trained_on_later": predictions["trained_on_later"].mean(),
    }
