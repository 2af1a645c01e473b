"""From live results to the summary and the tables of `track`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backfold.report.track import track_notes
from backfold.run.tracking.live import Live, Results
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
    for measure, expected in live.reference.expectations():
        results = live.results(measure)
        tables[measure.kind] = results.table
        stretches += [_stretch(measure, expected, results, row) for row in expected.stretches(results.record)]
    summary = {
        "format": FORMAT,
        "name": facts.name,
        "status": min((one["status"] for one in stretches), key=_GRAVEST_FIRST.index),
        "verdict": facts.verdict,
        "cutoff": facts.model.label_cutoff if facts.model else str(live.new.model.cutoff),
        "waiting": live.waiting,
        "stretches": stretches,
        "notes": list(track_notes(live.reference, live.lacks_earlier_labels)),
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
    return found | {
        "status": "below_range" if live.lead < low else "above_range" if live.lead > high else "within_range",
        "low": low,
        "high": high,
        "critical_value": expected.critical_value,
        "live_error": error,
        "backtest_error": expected.error * expected.inflation**0.5,
    }


def _lead(record: Record) -> dict[str, Any]:
    score, baseline = record.scores
    return {"steps": record.steps, "score": score, "baseline_score": baseline, "lead": record.lead}
