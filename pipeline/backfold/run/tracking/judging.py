"""From live results to the summary and the tables of `track`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.report.track import track_notes
from backfold.run.tracking.live import Live, Results
from backfold.stats.tracking.drops import Windows
from backfold.stats.tracking.ranges import Expectation, Record, is_relative
from backfold.stats.tracking.reference import Measure
from backfold.store.run_folder import FORMAT, TRACK_FILES, Content, as_json, plain
from backfold.store.track_summary import TrackStatus, TrackSummary

# The first of these that any stretch has is the status of the whole.
_GRAVEST_FIRST: tuple[TrackStatus, ...] = ("below_range", "too_few", "within_range", "above_range")


@dataclass(frozen=True, repr=False, eq=False)
class Tracked:
    facts: TrackSummary
    predictions: pd.DataFrame
    """The rows behind the score, with the baseline's forecasts."""
    returns: pd.DataFrame | None
    """With `trading`, a row for each time step."""

    def files(self) -> dict[str, Content]:
        returns = pd.DataFrame() if self.returns is None else self.returns
        return dict(zip(TRACK_FILES, (self.predictions, returns, as_json(self.facts.as_dict())), strict=True))


def judge(live: Live) -> Tracked:
    facts, stretches, tables = live.reference.run.facts, [], {}
    correlation, unmatched = None, 0
    for measure, expected in live.reference.expectations():
        results = live.results(measure)
        tables[measure.kind], unmatched = results.table, unmatched + results.unmatched
        stretches += [_stretch(measure, expected, results, row) for row in expected.stretches(results.record)]
        if measure.kind == "score":
            correlation = _correlation(expected, results)
    status = min((one["status"] for one in stretches), key=_GRAVEST_FIRST.index)
    summary = {
        "format": FORMAT,
        "name": facts.name,
        "status": "below_range" if correlation and "dropped_at" in correlation else status,
        "verdict": facts.verdict,
        "cutoff": facts.model.label_cutoff if facts.model else str(live.new.model.cutoff),
        "waiting": live.waiting,
        "stretches": stretches,
        "correlation": correlation,
        "notes": list(
            track_notes(live.reference, live.new.lacks_history, live.lacks_earlier_labels, unmatched)
        ),
    }
    return Tracked(TrackSummary.model_validate(plain(summary)), tables["score"], tables.get("returns"))


def _stretch(measure: Measure, expected: Expectation, results: Results, first: int) -> dict[str, Any]:
    live, rows = results.record.take(slice(first, None)), results.table.iloc[first:]
    found = {
        "kind": measure.kind,
        "stretch": "recent" if first else "whole",
        "status": "too_few",
        "metric": measure.metric.name,
        "baseline": measure.baseline.key,
        "baseline_label": measure.baseline.label,
        "relative": is_relative(measure.metric),
        "start": str(rows["time"].iloc[0]) if len(rows) else None,
        "end": str(rows["time"].iloc[-1]) if len(rows) else None,
        "rows": len(rows),
        "live": _lead(live),
        "backtest": _lead(expected.backtest),
        "fewest_steps": expected.fewest_steps,
        "shortage": expected.shortage(live),
        **({"total_return": np.prod(1 + rows["net"].to_numpy()) - 1} if "net" in rows else {}),
    }
    if found["shortage"]:
        return found
    low, high = expected.limits(error := expected.live_error(live))
    parts = expected.backtest.leads_of_parts()
    return found | {
        **({"worst_part": parts.min(), "best_part": parts.max()} if len(parts) > 1 else {}),
        "status": "below_range" if live.lead < low else "above_range" if live.lead > high else "within_range",
        "low": low,
        "high": high,
        "critical_value": expected.critical_value,
        "live_error": error,
        "backtest_error": expected.error * expected.inflation**0.5,
    }


def _correlation(expected: Expectation, results: Results) -> dict[str, Any] | None:
    """None until there is a whole window."""
    live = results.record
    if not (windows := Windows.of(expected)) or live.steps < windows.steps:
        return None
    each = windows.correlations(live)
    found = {"steps": windows.steps, "latest": each[-1], "usual": windows.usual, "lowest": windows.lowest}
    if not (drop := windows.lasting_drop(each)):
        return found
    time = results.table["time"].iloc[live.rows_from(drop.step)]
    return found | {"dropped_at": str(time), "before": drop.before, "after": drop.after}


def _lead(record: Record) -> dict[str, Any]:
    score, baseline = record.scores
    return {"steps": record.steps, "score": score, "baseline_score": baseline, "lead": record.lead}
