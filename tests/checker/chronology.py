"""The selected candidate's score in each window of time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from checker.inference import Estimate, most_degrees
from checker.influence import scored


def check(run, compare):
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
        compare.table(name, said, windows)
        compare.value(f"{name}.parquet, all rows", said["rows"].sum(), (predictions["path"] == 0).sum())
        if name == "chronology":
            compare.summary(
                "headline", {"periods": len(windows), "unscored_periods": windows["value"].isna().sum()}
            )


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
