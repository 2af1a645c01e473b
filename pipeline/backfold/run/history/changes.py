"""What has changed between two runs of a study. Each run is given as its record in the ledger."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.table import Table
from backfold.data.timeline import Timeline
from backfold.report.shown_metric import ShownMetric
from backfold.report.wording import candidate_name, counted
from backfold.store.row_hashes import RowHashes

Record = Mapping[str, Any]
_RECENT_STEPS = 250


def outcome_of(summary: Record) -> dict[str, Any]:
    """The part of a run's summary that the ledger keeps."""
    leaks = [finding for finding in summary["audit"] if finding["severity"] == "leak"]
    return {
        **{key: summary[key] for key in ("verdict", "p_value", "metric", "decay", "fits")},
        "headline": {key: summary["headline"][key] for key in ("value", "low", "high")},
        "winner": {key: summary["winner"][key] for key in ("model", "params")},
        "alarm": bool(summary["decay_test"].get("alarm")),
        # By kind and features, as the figures in the text move from run to run.
        "leaks": {" ".join([leak["kind"], *leak["features"]]): leak["text"] for leak in leaks},
    }


def compare_rows(before: Record, old: RowHashes, new: RowHashes, table: Table) -> dict[str, Any]:
    """Counts of rows: `appended`, `dropped` from the start, and `revised`, with the times of those."""
    timeline, missing = table.timeline, old.absent_from(new)
    revised = missing[missing >= new.time[0]]
    dropped = len(missing) - len(revised)
    # A row that has gained its label is new among the labelled ones. Only those beyond were put in later.
    in_the_past = int(np.searchsorted(new.time, before["last_tick"], "right"))
    inserted = max(0, in_the_past + dropped - before["rows"])
    times = np.r_[revised, new.absent_from(old)[:inserted]]
    grown = len(table) + table.unlabelled - before["rows"] + dropped - inserted
    span = [timeline.describe(tick) for tick in (times.min(), times.max())] if len(times) else None
    return {
        "appended": max(0, grown) if timeline.steps[-1] > before["last_tick"] else 0,
        "dropped": dropped,
        "revised": len(times),
        "revised_span": span,
    }


def is_overdue(timeline: Timeline) -> bool:
    """Whether, by the clock, a later time step should have come. Weekends and holidays are allowed for."""
    if not timeline.clock.dated:
        return True
    times = pd.Series(timeline.clock.times(timeline.steps[-_RECENT_STEPS:]))
    last, gaps = times.iloc[-1], times.diff()
    return bool(pd.Timestamp.now(last.tz) - last > gaps.max() + gaps.median())


def describe_changes(before: Record, now: Record) -> list[str]:
    """Sentences, the most important first."""
    changes = list(alerts({**before, "stale": False}, now).values())
    if before["alarm"] and not now["alarm"]:
        changes.append("The decay alarm has ended.")
    if before["winner"] != now["winner"]:
        old, new = (winner_name(run["winner"]) for run in (before, now))
        changes.append(f"The winner changed from {old} to {new}.")
    was, metric = ShownMetric(before["metric"]), ShownMetric(now["metric"])
    old, new = (
        figure(was.values(before["headline"]["value"])),
        figure(metric.values(now["headline"]["value"])),
    )
    if was != metric:
        changes.append(f"The headline is now {metric.label} {new}; it was {was.label} {old}.")
    elif old != new:
        changes.append(f"The headline {metric.label} moved from {old} to {new}.")
    if now["appended"]:
        changes.append(f"The data has {counted(now['appended'], 'new row')}, and now ends at {now['end']}.")
    if now["dropped"]:
        changes.append(f"The data has lost {counted(now['dropped'], 'labelled row')} from its start.")
    if before.get("preparation") not in (None, now["preparation"]):
        changes.append("The features or labels are made in another way than in the last run.")
    if now["revised"] is None:
        changes.append(
            "The rows could not be compared with the last run's, so a revision would go unnoticed."
        )
    # An earlier release's record lacks the sections that it did not know.
    sections = now["sections"] | before["sections"]
    if edited := [f"`{key}`" for key, new in now["sections"].items() if sections[key] != new]:
        changes.append(f"The study's {', '.join(edited)} changed.")
    return changes


def alerts(before: Record | None, now: Record) -> dict[str, str]:
    """What someone should hear of, by kind. A state that lasts is reported once, when it begins."""
    found, earlier = {}, before or {}
    if before and before["verdict"] != now["verdict"]:
        found["verdict-changed"] = f"The verdict changed from {before['verdict']} to {now['verdict']}."
    if leaks := [text for key, text in now["leaks"].items() if key not in earlier.get("leaks", {})]:
        found["leak"] = f"A new leak is suspected. {leaks[0]}"
        found["leak"] += f" The report has {counted(len(leaks) - 1, 'more such finding')}." * (len(leaks) > 1)
    if now["alarm"] and not earlier.get("alarm"):
        found["decay"] = (
            f"The winner's {ShownMetric(now['metric']).label} has decayed enough to raise the alarm."
        )
    if now.get("stale") and not earlier.get("stale"):
        found["stale"] = f"No new rows have come, though some are due: the data still ends at {now['end']}."
    if now.get("revised"):
        first, last = now["revised_span"]
        when = f"at {first}" if first == last else f"from {first} to {last}"
        rows = counted(now["revised"], "row")
        found["revised"] = f"History was revised: {rows} changed, removed or inserted, {when}."
    return found


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3g}"


def winner_name(winner: Record) -> str:
    return candidate_name(winner["model"], winner["params"])
