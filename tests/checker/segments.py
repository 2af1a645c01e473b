"""The headline and its strongest baseline in each value of each segment."""

from dataclasses import replace

import numpy as np
import pandas as pd

from checker.inference import long_run_variance, most_degrees
from checker.influence import Scored, scored
from checker.kinds import has_zero_baseline, is_traded
from checker.metrics import score


def check(run, compare):
    named = run.summary["study"].get("segments") or []
    due = bool(named) and run.evidence("headline") is not None
    compare.value("segments.parquet exists", "segments" in run.tables, due)
    if not due:
        return
    said, by_row = run.tables["segments"], run.tables["segment_rows"].set_index("row")
    compare.column("segments.parquet segment", said["segment"].unique(), named)
    found = pd.concat(
        [_segment(run, compare, by_row[f"segment_{name}"], said[said["segment"] == name]) for name in named],
        ignore_index=True,
    )
    compare.table("segments", said, found.assign(finding=_holm(found)))


def _segment(run, compare, values, said):
    model, lead = run.evidence("headline"), None
    traded = is_traded(run.metric)
    if not traded:
        model, _, lead = run.against_strongest("headline")
    compare.column("segment_rows.parquet row", sorted(values.index), np.unique(model.predictions["row"]))
    compare.column("segments.parquet value", sorted(said["value"]), sorted(values.unique()))
    first = model.predictions[model.predictions["path"] == 0]
    alone = ~first.assign(value=values[first["row"]].to_numpy()).duplicated(["time", "value"], keep=False)
    stands_in = traded or (has_zero_baseline(run.metric) and alone.mean() > 0.5)
    metric, lead = ("correlation", None) if stands_in else (run.metric, lead)
    if lead:
        rival = lead.baseline.predictions
    elif not (stands_in or has_zero_baseline(metric)):
        rival = run.baseline("headline", "constant" if model.by_correlation else "best_constant")
    else:
        rival = None
    # Only the largest values of a metric that is slow to compute get an interval.
    largest = said["rows"].rank(method="first", ascending=False) <= 31
    records = [
        _value(run, metric, model, lead, rival, values.index[values == value], tested)
        for value, tested in zip(said["value"], largest | said["p_value"].notna(), strict=True)
    ]
    return pd.DataFrame(records).assign(metric=metric, against=lead.key if lead else "constant")


def _value(run, metric, model, lead, rival, members, tested):
    sides = [
        None if table is None else run.paths(table[table["row"].isin(members)])
        for table in (model.predictions, rival)
    ]
    first = sides[0][0]
    degrees = _degrees(run, metric, model, first) if tested else 0
    count = min(40, len(first.steps)) if degrees >= 2 else 1
    period = (
        np.searchsorted(first.steps[np.arange(count) * len(first.steps) // count], first.time, "right") - 1
    )
    period = first.period if run.by_entity and degrees >= 2 else period
    own, other = (_scored(metric, paths, period) for paths in sides)
    chance = has_zero_baseline(metric) or not (lead or model.by_correlation)
    if chance and np.isfinite(own.value):
        other = Scored(np.nan_to_num(other.scores), np.nan_to_num(other.influence))
    gap = model.estimate(own - other, bool(lead and lead.baseline.learns), degrees=degrees)
    if run.classes and gap.error > 0:
        moved = (own - other).influence.mean(axis=0)
        independent = len(moved) * moved.var(ddof=1)
        gap = gap.widened(np.sqrt(max(1, independent / long_run_variance(moved, gap.degrees))))
    found = {"rows": len(period), "score": own.value, "baseline": other.value, "lead": gap.value}
    if not (np.isfinite(gap.value) and gap.error > 1e-9 * max(abs(own.value), abs(other.value))):
        return found | dict.fromkeys(["low", "high", "p_value"], np.nan)
    p_value = gap._replace(value=abs(gap.value), sides=2).p_value
    return found | {"low": gap.value - gap.margin, "high": gap.value + gap.margin, "p_value": p_value}


def _scored(metric, paths, period):
    if paths is None:
        return Scored(np.zeros(1), np.zeros((1, period.max() + 1)))
    if period.any() or metric == "correlation":
        return scored(metric, [replace(rows, period=period) for rows in paths])
    return Scored(np.array([score(metric, rows) for rows in paths]), np.zeros((len(paths), 1)))


def _degrees(run, metric, model, rows):
    counted = rows.target[rows.weight > 0]
    cases = len(counted) - (np.bincount(counted, minlength=1).max() if run.classes else 0)
    if len(counted) < 30 or cases < 10:
        return 0
    if run.by_entity:
        effective = int(1 / np.sum(rows.shares**2) + 1e-6) if (rows.shares > 0).sum() >= 8 else 1
        return min(39, effective - 1, cases // 2)
    reach, places = run.label_steps("headline"), model.paths[0].steps.searchsorted(rows.steps)
    covered = len(np.unique(places[:, None] + np.arange(reach))) - (reach - 1)
    return min(most_degrees(min(40, len(places)), len(places), 1), covered // (2 * reach), cases // 2)


def _holm(found):
    findings = np.where(found["p_value"].isna(), "untested", "unclear").astype(object)
    ordered = found["p_value"].dropna().sort_values()
    for passed, (row, p_value) in enumerate(ordered.items()):
        if p_value >= 0.05 / (len(ordered) - passed):
            break
        findings[row] = "behind" if found["lead"][row] < 0 else "ahead"
    return findings
