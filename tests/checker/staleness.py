"""The score at each age, its loss against the newest models, and the interval between retrainings."""

from functools import partial

import numpy as np
import pandas as pd

from checker.inference import Estimate
from checker.reasons import p


def check(run, compare):
    if "staleness" not in run.summary:
        return
    evidence, fits = run.evidence("staleness"), run.tables["staleness_fits"]
    scores, influence = evidence.scored.scores, evidence.scored.influence
    lost, moved = scores[0] - scores, influence[0] - influence
    degrees = min(evidence.most_degrees, evidence.predictions["block"].nunique() // 2)
    estimate, records = partial(Estimate.of, degrees=degrees, wandering=evidence.wandering), []
    for age in range(len(scores)):
        own, loss = estimate(scores[age], influence[age]), estimate(lost[age], moved[age])
        mean = estimate(lost[: age + 1].mean(), moved[: age + 1].mean(axis=0))
        records.append(
            {"age": age, **own.interval(run.metric), **_ends("loss", loss)} | _ends("mean_loss", mean)
        )
    table, lead = pd.DataFrame(records), scores[0] - evidence.constant.value
    compare.table("staleness", run.tables["staleness"], table)
    found = None if np.isnan(mean.value + mean.error) else bool(mean.value - mean.margin > 0)
    too_costly = [*table["age"][~(table["mean_loss"] <= 0.05 * max(lead, 0))], len(table)]
    rows = evidence.predictions
    starts = rows.groupby("block")["time"].min()
    dated = not pd.api.types.is_numeric_dtype(starts)
    compare.summary(
        "staleness",
        {
            "found": found,
            "lead": lead,
            "retrain_every": too_costly[0] if found else None,
            "ages": len(scores),
            "window_steps": rows["time"].nunique() // len(starts),
            "window_days": starts.diff().mean() / pd.Timedelta(days=1) if dated else None,
            "training_rows": fits["rows"].max(),
        },
    )
    interval = dict(zip(("value", "low", "high"), _ends("", mean).values(), strict=True))
    compare.summary("staleness.loss", interval | {"p_value": mean._replace(sides=2).p_value})
    _check_design(compare, rows, fits, len(scores))


def _ends(name, found):
    low, high = found.value - found.margin, found.value + found.margin
    return {name: found.value, f"{name}_low": low, f"{name}_high": high}


def _check_design(compare, rows, fits, ages):
    learned_until = fits["label_end"].take(rows["split"]).set_axis(rows.index)
    facts = {
        "every age has every row": (rows.groupby("row")["path"].nunique() == ages).all(),
        "a path is an age": (rows["split"] + rows["path"] - rows["block"] == ages - 1).all(),
        "training labels end before the tests": (learned_until < rows["time"]).all(),
        "every model has as many rows": fits["rows"].nunique() == 1,
    }
    for name, holds in facts.items():
        compare.value(f"staleness: {name}", True, bool(holds))


def phrases(figures):
    """Those of the report's card."""
    units = {"year": 365.25, "month": 365.25 / 12, "day": 1, "hour": 1 / 24, "minute": 1 / 1440}
    window = {unit: (figures["staleness.window_days"] or 0) / days for unit, days in units.items()}
    window["time step"] = figures["staleness.window_steps"] or 0
    waits = {"Every": figures["staleness.retrain_every"], "Waiting": figures["staleness.ages"]}
    return {
        **{f"{word} # {unit}": [(waits[word] or 0) * window[unit]] for word in waits for unit in window},
        "cost up to #": [max(0, figures["staleness.loss.high"] or 0)],
        r"costs # \(p = #": [figures["staleness.loss.value"], p(figures["staleness.loss.p_value"])],
    }
